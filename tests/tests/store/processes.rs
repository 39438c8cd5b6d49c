//! Whole backends: several at once, their environment, and what their operators see.

use futures_util::future::join_all;
use harmony_tests::eventually;

use crate::support::{PATIENCE, Replica, Server, newcomer};

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn three_backends_act_as_one() {
    let server = Server::redis("").await;
    let store = Replica::strict(&server.url());
    let replicas = join_all((0..3).map(|_| Replica::start(&store))).await;

    let rush = async |visitor| {
        join_all((0..45).map(|n| replicas[n % 3].login(Replica::proof(visitor)))).await
    };
    for mut answers in join_all([newcomer(), newcomer(), newcomer()].map(rush)).await {
        answers.retain(|(status, _)| *status != 429);
        assert_eq!(answers, vec![(200, "attested".into()); 8]);
    }

    let proof = Replica::proof(newcomer());
    let mut answers = join_all((0..99).map(|n| replicas[n % 3].login(proof.clone()))).await;
    // The replays draw on the budget of the address that connected.
    answers.retain(|(status, _)| *status != 429);
    answers.sort();
    assert_eq!(answers[0], (200, "attested".into()));
    assert_eq!(answers[1..], vec![(200, "replayed".into()); 8]);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn the_environment_overrides_the_url() {
    let (written, overriding) = (Server::redis("").await, Server::redis("").await);
    let without_url = "[store]\nprefix = 'test'\ntimeout = '30s'";
    for store in [&Replica::strict(&written.url()), without_url] {
        let replica = Replica::with_variable(store, &format!("{}\n", overriding.url())).await;
        assert_eq!(replica.visit().await, 200);
    }
    assert_eq!((written.keys().await.len(), overriding.keys().await.len()), (0, 4));
}

#[tokio::test]
async fn half_a_configuration_is_reported() {
    let no_url = Replica::failure("[store]\nprefix = 'test'", "").await;
    assert!(no_url.contains("there is no URL"), "{no_url}");

    let no_table = Replica::with_variable("", "redis://127.0.0.1:1").await;
    assert_eq!(no_table.visit().await, 200);
    assert!(no_table.warnings()[0].contains("counters stay in memory"));
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn each_outage_earns_one_warning_and_shows_in_metrics() {
    let mut server = Server::redis("").await;
    let store = Replica::strict(&server.url()).replace("refuse", "local");
    let replica = Replica::start(&store).await;
    let shows = async |line: &str| {
        let is_there = async || replica.metrics().await.lines().any(|shown| shown == line);
        eventually(PATIENCE, line, is_there).await;
    };
    assert_eq!(replica.visit().await, 200);
    shows("harmony_store_up 1").await;
    shows(r#"harmony_store_calls_total{outcome="answered"} 1"#).await;
    assert_eq!(replica.warnings(), [""; 0]);

    // With no traffic to reveal it.
    server.kill();
    shows("harmony_store_up 0").await;
    for _ in 0..10 {
        assert_eq!(replica.visit().await, 200);
    }
    shows(r#"harmony_store_calls_total{outcome="unanswered"} 10"#).await;
    server.restart().await;
    replica.logs("the store is back").await;
    shows("harmony_store_up 1").await;
    shows("harmony_store_outages_total 1").await;
    let [warning] = &replica.warnings()[..] else { panic!("{:?}", replica.warnings()) };
    assert!(warning.contains(&format!("127.0.0.1:{}", server.port)), "{warning}");
    assert!(warning.contains("counts in its own memory"), "{warning}");

    // A store that comes and goes is one outage.
    for _ in 0..3 {
        server.kill();
        assert_eq!(replica.visit().await, 200);
        shows("harmony_store_up 0").await;
        server.restart().await;
        shows("harmony_store_up 1").await;
    }
    shows("harmony_store_outages_total 2").await;
    eventually(PATIENCE, "the second warning", async || replica.warnings().len() >= 2).await;
    assert_eq!(replica.warnings().len(), 2);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn an_eviction_policy_earns_one_warning() {
    let server = Server::redis("maxmemory-policy volatile-lru").await;
    let replica = Replica::start(&Replica::strict(&server.url())).await;
    replica.logs("maxmemory-policy is volatile-lru").await;

    // It looks again at each new connection.
    server.run("CLIENT KILL TYPE normal").await;
    let has_looked = async || server.ask::<String>("CLIENT LIST").await.contains("cmd=info");
    eventually(PATIENCE, "another look", has_looked).await;
    assert_eq!(replica.visit().await, 200);
    assert_eq!(replica.warnings().len(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_log_that_is_full_or_closed_changes_nothing() {
    for is_closed in [false, true] {
        let mut server = Server::redis("").await;
        let (reader, mut writer) = std::io::pipe().unwrap();
        let replica = Replica::logging_to(&Replica::strict(&server.url()), &writer).await;
        assert_eq!(replica.visit().await, 200);
        let _unread = (!is_closed).then_some(reader);
        // It ends when the reader is dropped.
        std::thread::spawn(move || std::io::copy(&mut std::io::repeat(b'.'), &mut writer));

        let shows = async |up| {
            let is_so = async || replica.metric("harmony_store_up").await == up;
            eventually(PATIENCE, "the gauge follows", is_so).await;
        };
        for _ in 0..2 {
            server.kill();
            shows(0).await;
            server.restart().await;
            shows(1).await;
        }
        assert_eq!(replica.visit().await, 200);
    }
}
