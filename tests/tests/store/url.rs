//! The forms of the store's URL.

use harmony_budget::{Limiter, Policy};
use harmony_tests::{free_port, repository};

use crate::support::{Cluster, Replica, Sentinels, Server, admitted, login, newcomer, strict};

#[test]
fn a_bad_url_stops_the_start_and_is_not_quoted() {
    let not_a_certificate =
        format!("rediss://127.0.0.1:1?ca_file={}", repository("Cargo.toml").display());
    for (url, cure) in [
        ("", "write redis://"),
        ("127.0.0.1:1", "write redis://"),
        ("redis://", "write redis://"),
        ("http://:hunter2@127.0.0.1:1", "write redis://"),
        ("unix:///nowhere/store.sock", "write redis://"),
        ("redis://:hunter2@127.0.0.1:70000", "write redis://"),
        ("redis://:hunter2@127.0.0.1:1/first", "write redis://"),
        ("redis://:hunter2/@127.0.0.1:1", "percent-encoded"),
        ("redis://user:1#hunter2@127.0.0.1:1", "percent-encoded"),
        ("rediss://:hunter2@127.0.0.1:1/#insecure", "write redis://"),
        ("redis://127.0.0.1:1?password=hunter2", "unknown option"),
        ("redis://127.0.0.1:1?sentinel", "without a value"),
        ("redis://127.0.0.1:1?sentinel_password=hunter2", "add `sentinel`"),
        ("redis://127.0.0.1:1?node=hunter2", "host:port"),
        ("redis://127.0.0.1:1?node=:2", "host:port"),
        ("redis://127.0.0.1:1?node=redis://:hunter2@127.0.0.1:2", "host:port"),
        ("redis://127.0.0.1:1?ca_file=ca.pem", "rediss://"),
        ("rediss://:hunter2@127.0.0.1:1?ca_file=/nowhere/ca.pem", "cannot read ca_file"),
        (&not_a_certificate, "no PEM certificate"),
    ] {
        let error = Limiter::new(Policy::new().store(strict(url))).unwrap_err();
        let shown = format!("{error}\n{error:?}");
        assert!(shown.contains("store.url") && shown.contains(cure), "{url}: {shown}");
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn a_policy_shows_its_hosts_and_no_credentials() {
    for (url, hosts) in [
        ("redis://app:hunter2@cache", "at cache:6379"),
        ("rediss://:hunter2@a:1/2?node=b:2", "at a:1, b:2 over TLS"),
        ("redis://a:1?sentinel=main&sentinel_password=hunter2", "\"main\" of the sentinels at a:1"),
    ] {
        let policy = Policy::new().store(strict(url));
        let shown = format!("{policy}\n{policy:?}");
        assert!(shown.contains(hosts) && !shown.contains("hunter2"), "{shown}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn any_named_node_leads_to_the_cluster() {
    let cluster = Cluster::start(1, "").await;
    let url = format!("redis://127.0.0.1:{}?node=127.0.0.1:{}", free_port(), cluster.nodes[0].port);
    assert_eq!(admitted(&login(strict(&url)), newcomer(), 10).await, 8);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn the_wrong_kind_of_server_is_reported() {
    let (one, other) = (Server::redis("").await, Server::redis("").await);
    let sentinels = Sentinels::watching(one.port, 1, "").await;
    for (url, cure) in [
        (format!("{}?node=127.0.0.1:{}", one.url(), other.port), "remove `node`"),
        (sentinels.0[0].url(), "add `sentinel`"),
        (sentinels.url().replace("main", "other"), "name not found"),
    ] {
        let replica = Replica::start(&Replica::strict(&url)).await;
        assert_eq!(replica.visit().await, 503);
        replica.logs(cure).await;
    }
}

#[test]
fn the_prefix_and_the_time_out_are_limited() {
    let check = |prefix: &str, timeout: &str| {
        let policy = format!("store = {{ prefix = '{prefix}', timeout = '{timeout}' }}");
        Policy::from_toml(&policy).map(drop).map_err(|error| error.to_string())
    };
    assert_eq!((check(&"p".repeat(100), "1m"), check("a-b_c.d:e/f", "1ms")), (Ok(()), Ok(())));
    for prefix in ["", "{p}", &"p".repeat(101), &"p".repeat(100_000)] {
        assert!(check(prefix, "1s").unwrap_err().contains("store.prefix"));
    }
    for timeout in ["0s", "60001ms", "100years"] {
        assert!(check("p", timeout).unwrap_err().contains("store.timeout"));
    }
}
