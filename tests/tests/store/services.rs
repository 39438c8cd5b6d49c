//! The quirks of rented servers, and of old ones. `conformance` and `secrets` have some too.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use harmony_tests::eventually;
use tokio::time::sleep;

use crate::support::{
    Cluster, PATIENCE, PROGRAMS, Replica, Sentinels, Server, StandIn, admitted, login, newcomer,
    strict,
};

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn one_endpoint_with_slots_serves_concurrent_callers() {
    for program in PROGRAMS {
        let cluster = Cluster::of(program, 1, "").await;
        let endpoint = StandIn::with(&cluster.nodes[0], StandIn::hide_the_cluster).await;
        let budget = login(strict(&endpoint.url()));
        let caller = async |_| {
            for _ in 0..125 {
                budget.charge(newcomer()).await.unwrap();
            }
        };
        join_all((0..8).map(caller)).await;
        assert_eq!(cluster.nodes[0].keys().await.len(), 1000);
        let errors: String = cluster.nodes[0].ask("INFO errorstats").await;
        assert!(errors.contains("CROSSSLOT"), "{errors}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_32_bit_server_counts() {
    /// There, `%d` goes through a C `long`.
    fn saturate(command: &mut [String]) {
        if command[0] == "EVAL" {
            let narrow = "local string = setmetatable({ format = function(form, number) \
                return string.format(form, form == '%d' and math.min(number, 2^31 - 1) or number) \
                end }, { __index = string })\n";
            command[1].insert_str(0, narrow);
        }
    }
    for server in Server::both("").await {
        let store = StandIn::with(&server, saturate).await;
        assert_eq!(admitted(&login(strict(&store.url())), newcomer(), 10).await, 8);
    }
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_server_whose_keys_are_born_expired_is_down() {
    fn expire_at_once(command: &mut [String]) {
        if command[0] == "EVAL" {
            command[1] = command[1].replace("'PXAT', digits(ends)", "'PXAT', '2147483647'");
        }
    }
    for server in Server::both("").await {
        let store = StandIn::with(&server, expire_at_once).await;
        is_down_with_one_warning(&store.url(), "does not keep what is written").await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_missing_right_is_named() {
    for server in Server::both("").await {
        for command in ["PEXPIRETIME", "PEXPIRE", "INCRBY", "MGET", "SET", "DEL"] {
            server.run(&format!("ACL SETUSER app reset on >word ~* +@all -{command}")).await;
            let url = server.url().replace("//", "//app:word@");
            is_down_with_one_warning(&url, &format!("({command})")).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn redis_6_behind_sentinels_is_named() {
    fn say_6(command: &mut [String]) {
        if command[0] == "HELLO" {
            command[0] = "EVAL return{'version','6.2.14'} 0".into();
        }
    }
    for program in PROGRAMS {
        let server = Server::of(program, "rename-command PEXPIRETIME \"\"").await;
        let primary = StandIn::with(&server, say_6).await;
        let sentinels = Sentinels::of(program, primary.port, 1, "").await;
        is_down_with_one_warning(&sentinels.url(), "this is Redis 6: upgrade to 7").await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn an_idle_replica_sends_nothing_and_a_busy_one_keeps_its_connections() {
    let watch = async |program| {
        let server = Server::of(program, "").await;
        let sentinels = Sentinels::of(program, server.port, 1, "").await;
        let direct = StandIn::with(&server, |_| {}).await;
        let sentinel = StandIn::with(&sentinels.0[0], |_| {}).await;
        let budgets =
            [direct.url(), sentinel.url() + "?sentinel=main"].map(|url| login(strict(&url)));

        let is_asked_again = async || {
            join_all(budgets.iter().map(|budget| admitted(budget, newcomer(), 1))).await;
            sentinel.mentions("main") >= 3
        };
        eventually(PATIENCE, "the sentinel is asked while there is traffic", is_asked_again).await;
        sleep(Duration::from_secs(2)).await;
        let _ = (direct.take_commands(), sentinel.take_commands());
        sleep(Duration::from_secs(3)).await;
        // On a very slow machine, the check that comes every 30 s may fall in here.
        assert!(direct.take_commands().len() <= 2 && sentinel.take_commands().len() <= 1);
        // One connection finds out what the server is.
        assert_eq!([direct, sentinel].map(|it| it.connections.load(Relaxed)), [2, 1]);
    };
    join_all(PROGRAMS.map(watch)).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn closing_an_idle_connection_is_no_outage() {
    let server = Server::redis("").await;
    let replica = Replica::start(&Replica::strict(&server.url())).await;
    for idle in [1, 4] {
        assert_eq!(replica.visit().await, 200);
        sleep(Duration::from_secs(idle)).await;
        assert_ne!(server.ask::<u32>("CLIENT KILL TYPE normal").await, 0);
        let is_back = async || server.ask::<String>("CLIENT LIST").await.contains("cmd=info");
        eventually(PATIENCE, "it connects again", is_back).await;
    }
    assert_eq!(replica.metric("harmony_store_outages_total").await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_cause_that_follows_silence_is_logged() {
    let server = Server::redis("requirepass word").await;
    server.freeze();
    let replica = Replica::start(&Replica::strict(&server.url()).replace("30s", "100ms")).await;
    assert_eq!(replica.visit().await, 503);
    replica.logs("no answer within the timeout").await;
    server.thaw();
    replica.logs("NOAUTH").await;
    assert!(replica.warnings()[1].contains("NOAUTH"));
}

async fn is_down_with_one_warning(url: &str, cause: &str) {
    let replica = Replica::start(&Replica::strict(url)).await;
    for _ in 0..4 {
        assert_eq!(replica.visit().await, 503);
    }
    replica.logs("the store is still down").await;
    let [warning] = &replica.warnings()[..] else { panic!("{:?}", replica.warnings()) };
    assert!(warning.contains(cause), "{warning}");
}
