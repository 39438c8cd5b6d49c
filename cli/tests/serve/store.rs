//! Several replicas, and a store that is down.

use harmony_proof::HEADER;
use serde_json::Value;
use tokio::net::TcpListener;

use crate::service::{A, B, KEY, POLICY, Redis, Service, proof, status, verdict};

fn policy_with_store(port: u16, settings: &str) -> String {
    format!("{POLICY}\n[store]\nurl = 'redis://127.0.0.1:{port}'\nprefix = 'test'\n{settings}")
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn replicas_share_counters_and_nonces() {
    let redis = Redis::start().await;
    let policy = POLICY.to_owned() + &redis.table("test");
    let (one, two) = (Service::backend(&policy, &[]).await, Service::backend(&policy, &[]).await);
    let login = |replica: &Service, proof: &str| replica.check(B, "/login").header(HEADER, proof);

    let first = proof(KEY, A, "/login");
    assert_eq!(verdict(login(&one, &first)).await, format!("{A} attested"));
    assert_eq!(verdict(login(&two, &first)).await, format!("{B} direct replayed"));
    assert_eq!(status(login(&two, &proof(KEY, A, "/login"))).await, 200);
    assert_eq!(status(login(&one, &proof(KEY, A, "/login"))).await, 429);

    let edge = Service::edge(&policy, &[]).await;
    assert_eq!(status(edge.check(A, "/login")).await, 429);
}

#[tokio::test]
async fn a_silent_store_is_handled_as_the_policy_says() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = silent.local_addr().unwrap().port();

    let carrying_on = Service::edge(&policy_with_store(port, ""), &[]).await;
    for expected in [200, 200, 429] {
        assert_eq!(status(carrying_on.check(A, "/login")).await, expected);
    }

    // Waiting for the store is not idleness.
    let policy = policy_with_store(port, "when_down = 'refuse'\ntimeout = '3s'");
    let refusing = Service::edge(&policy, &["--idle-timeout", "2s"]).await;
    let refused = refusing.check(A, "/login").send().await.unwrap();
    assert_eq!(refused.status(), 503);
    assert_eq!(refused.json::<Value>().await.unwrap()["code"], "store_unavailable");
    assert_eq!(status(refusing.get("/healthz")).await, 200);
}
