//! What is stored, and how the script treats what it finds there.
//!
//! The server's clock cannot be set, so these tests move the stored times instead.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use futures_util::future::join_all;
use harmony_budget::testing::ManualClock;
use harmony_budget::{Budget, BudgetRule, Clock, Email, Limiter, Policy, StoreRule, Subject};
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};

use crate::support::{
    HOUR, PATIENCE, Server, admitted, limiter, login, newcomer, remaining, strict,
};

const VISITOR: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));
const WINDOW: &str = "test:v1:window:login:ip:203.0.113.7";
const BUCKET: &str = "test:v1:bucket:login:ip:203.0.113.7";
const RATE: &str = "test:v1:rate:{test:v1:bucket:login:ip:203.0.113.7}";

/// Replicas of two releases share a store during a roll-out. A change here needs a new version.
#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn version_1_is_pinned() {
    let server = Server::redis("").await;
    let limiter = limiter(strict(&server.url()));
    let window = limiter.budget("login").unwrap();
    let bucket = budget(&server, BudgetRule::new(7, HOUR).burst(3));
    let start = now(&server).await;
    window.charge_cost(VISITOR, 3).await.unwrap();
    window.charge(Subject::Address("2001:db8:0:1::7".parse().unwrap())).await.unwrap();
    window.charge(Email("Ada@example.org")).await.unwrap();
    window.charge(Subject::Account("ada")).await.unwrap();
    bucket.charge(VISITOR).await.unwrap();
    let end = now(&server).await;

    let bff = TestBff::new(Clock::system());
    let verifier = Verifier::new(bff.keys(), limiter);
    let proof = bff.valid("203.0.113.7", "POST", "/login");
    verifier.attest([&proof], "POST", "/login").await.unwrap();
    let once = format!("test:v1:once:{}", proof.to_str().unwrap().split(' ').nth(3).unwrap());

    // The digests are the first half of `printf account:ada | sha256sum`, and of the same for
    // `email:ada@example.org`.
    let keys = [
        BUCKET,
        &once,
        RATE,
        "test:v1:window:login:account:83f261bfda0ea889d87a4b6b78714236",
        "test:v1:window:login:ip:2001:db8:0:1::",
        WINDOW,
        "test:v1:window:login:key:6cb3f567e1c3cf302a56cae2a8efd209",
    ];
    assert_eq!(server.keys().await, keys);
    assert_eq!(server.ask::<String>(&format!("GET {RATE}")).await, "7/3600000");
    // A seventh of an hour is 514,286 ms, less 2 drops of 1/7 ms.
    for (key, lasts, amount) in [(WINDOW, 3_600_000, 3), (BUCKET, 514_286, 2)] {
        let stored = read(&server, key).await;
        assert!((start..=end).contains(&(stored.0 - lasts)), "{key}: {stored:?}");
        assert_eq!(stored.1, amount);
    }
    assert!((61..=90).contains(&server.ask::<u64>(&format!("TTL {once}")).await));
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn prefixes_and_databases_are_apart() {
    let server = Server::redis("").await;
    let other_prefix = StoreRule::new(&server.url(), "other").timeout(PATIENCE);
    for store in [strict(&server.url()), other_prefix, strict(&format!("{}/3", server.url()))] {
        assert_eq!(admitted(&login(store), VISITOR, 10).await, 8);
    }
    assert_eq!(server.keys().await, ["other:v1:window:login:ip:203.0.113.7", WINDOW]);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_lost_expiry_is_repaired() {
    let server = Server::redis("").await;
    let expires =
        async |key: &str| (1..=3600).contains(&server.ask::<i64>(&format!("TTL {key}")).await);
    let window = login(strict(&server.url()));
    window.charge(VISITOR).await.unwrap();
    // A peek, a charge and a refusal.
    for (cost, passes) in [(0, true), (7, true), (1, false)] {
        server.run(&format!("PERSIST {WINDOW}")).await;
        assert_eq!(window.charge_cost(VISITOR, cost).await.is_ok(), passes);
        assert!(expires(WINDOW).await, "at a cost of {cost}");
    }

    let bucket = budget(&server, BudgetRule::new(1, HOUR).burst(7));
    bucket.charge(VISITOR).await.unwrap();
    server.run(&format!("PERSIST {BUCKET}")).await;
    bucket.charge(VISITOR).await.unwrap();
    assert!(expires(BUCKET).await);
    server.run(&format!("PERSIST {BUCKET}")).await;
    assert_eq!(remaining(&bucket, VISITOR).await, 8);
    assert_eq!(server.keys().await, [RATE, WINDOW]);
    assert!((1..=7200).contains(&server.ask::<i64>(&format!("TTL {RATE}")).await));

    let bff = TestBff::new(Clock::system());
    let [here, there] = [(); 2].map(|()| Verifier::new(bff.keys(), limiter(strict(&server.url()))));
    let proof = bff.valid("203.0.113.7", "POST", "/login");
    let once = format!("test:v1:once:{}", proof.to_str().unwrap().split(' ').nth(3).unwrap());
    here.attest([&proof], "POST", "/login").await.unwrap();
    server.run(&format!("PERSIST {once}")).await;
    assert_eq!(there.attest([&proof], "POST", "/login").await, Err(Reason::Replayed));
    assert!(expires(&once).await);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn junk_under_a_key_is_no_counter() {
    let server = Server::redis("").await;
    for junk in [["SET", "junk"], ["SET", "-1"], ["SET", "1e40"], ["SET", "nan"], ["LPUSH", "1"]] {
        server.run("FLUSHALL").await;
        server.try_words::<()>(&[junk[0], WINDOW, junk[1]]).await.unwrap();
        assert_eq!(admitted(&login(strict(&server.url())), VISITOR, 10).await, 8, "{junk:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_changed_policy_applies_to_live_counters() {
    let server = Server::redis("").await;
    budget(&server, BudgetRule::new(8, 24 * HOUR)).charge_cost(VISITOR, 5).await.unwrap();
    let refusal = budget(&server, BudgetRule::new(2, HOUR)).charge(VISITOR).await.unwrap_err();
    assert_eq!(refusal.retry_after(), Some(HOUR));
    assert!(server.ask::<u64>(&format!("TTL {WINDOW}")).await <= 3600);
    assert_eq!(admitted(&budget(&server, BudgetRule::new(7, HOUR)), VISITOR, 10).await, 2);

    let tiered = |per| budget(&server, BudgetRule::new(1, per).burst(1).tier("pro", 1, Some(3)));
    let account = harmony_budget::Account::verified("ada");
    tiered(24 * HOUR).charge_cost(&account, 2).await.unwrap();
    let wait = tiered(HOUR).charge(&account).await.unwrap_err().retry_after().unwrap();
    assert!(wait <= 4 * HOUR, "no longer than the deepest tier takes to drain: {wait:?}");
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_flushed_script_loses_no_count() {
    let server = Server::redis("").await;
    let budget = login(strict(&server.url()));
    budget.charge(VISITOR).await.unwrap();
    server.run("SCRIPT FLUSH").await;
    budget.charge(VISITOR).await.unwrap();
    assert_eq!(read(&server, WINDOW).await.1, 2);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_slow_visitor_is_never_refused() {
    let server = Server::redis("").await;
    let budget = budget(&server, BudgetRule::new(5, Duration::from_secs(600)));
    for attempt in 0..12 {
        assert_eq!(budget.charge(VISITOR).await.unwrap().standing().remaining(), 4 - attempt % 3);
        let_pass(&server, WINDOW, 200).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_bucket_leaks_at_its_rate() {
    let server = Server::redis("").await;
    // A new replica each time, because one that has been refused does not see time being moved.
    let budget = || budget(&server, BudgetRule::new(7, HOUR).burst(7));
    assert_eq!(admitted(&budget(), VISITOR, 10).await, 8);
    for (seconds, leaked) in [(400, 0), (115, 1), (3600, 7), (36_000, 8)] {
        let_pass(&server, BUCKET, seconds).await;
        assert_eq!(admitted(&budget(), VISITOR, 10).await, leaked, "after {seconds} s");
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_refund_does_not_reach_another_window() {
    let server = Server::redis("").await;
    let budget = login(strict(&server.url()));
    let receipt = budget.charge(VISITOR).await.unwrap();
    let_pass(&server, WINDOW, 3600).await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    budget.charge_cost(VISITOR, 8).await.unwrap();
    assert!(!budget.refund(receipt).await);
    assert_eq!(remaining(&budget, VISITOR).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn the_replicas_clocks_do_not_matter() {
    let server = Server::redis("").await;
    let policy = Policy::new().budget("login", BudgetRule::new(8, HOUR));
    let [behind, ahead] = [0, 10].map(|seconds| {
        let time = ManualClock::new();
        time.advance(Duration::from_secs(seconds));
        let limiter = Limiter::builder(policy.clone().store(strict(&server.url())));
        limiter.clock(time.clock()).build().unwrap().budget("login").unwrap()
    });
    assert_eq!(admitted(&behind, VISITOR, 5).await + admitted(&ahead, VISITOR, 5).await, 8);
    // Time passes between the calls, but each replica's answer lies between the other's.
    let mut waits = Vec::new();
    for replica in [&behind, &ahead, &behind] {
        waits.push(replica.charge(VISITOR).await.unwrap_err().retry_after().unwrap());
    }
    assert!(HOUR >= waits[0] && waits[0] >= waits[1] && waits[1] >= waits[2], "{waits:?}");
    assert!(waits[2] > HOUR - PATIENCE);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn an_operation_takes_one_round_trip_at_most() {
    let server = Server::redis("").await;
    let budget = login(strict(&server.url()));
    budget.peek(VISITOR).await.unwrap();
    let calls = async || {
        let info: redis::InfoDict = server.ask("INFO commandstats").await;
        server.run("CONFIG RESETSTAT").await;
        let line: String = info.get("cmdstat_evalsha").unwrap();
        line.split(['=', ',']).nth(1).unwrap().parse::<u32>().unwrap()
    };
    calls().await;
    for _ in 0..50 {
        let receipt = budget.charge(VISITOR).await.unwrap();
        budget.peek(VISITOR).await.unwrap();
        assert!(budget.refund(receipt).await);
        budget.reset(VISITOR).await.unwrap();
    }
    // The health probe may add some.
    assert!((200..230).contains(&calls().await));

    server.freeze();
    let rush = join_all((0..1000).map(|_| budget.charge(newcomer())));
    let (outcomes, ()) = tokio::join!(rush, async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        server.thaw();
    });
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(calls().await < 50, "operations that wait together go together");
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn operations_in_one_batch_see_each_other() {
    let server = Server::redis("").await;
    let budget = login(strict(&server.url()));
    budget.peek(VISITOR).await.unwrap();
    let spend_and_reset = async |visitor| {
        let (charge, reset) = (budget.charge_cost(visitor, 8), budget.reset(visitor));
        tokio::join!(biased; charge, reset, budget.charge(visitor), budget.peek(visitor))
    };
    for (charge, reset, again, peek) in join_all((0..50).map(|_| spend_and_reset(newcomer()))).await
    {
        assert!(charge.is_ok() && reset.is_ok() && again.is_ok());
        assert_eq!(peek.unwrap().remaining(), 7);
    }
}

fn budget(server: &Server, rule: BudgetRule) -> Budget {
    let policy = Policy::new().budget("login", rule).store(strict(&server.url()));
    Limiter::new(policy).unwrap().budget("login").unwrap()
}

async fn now(server: &Server) -> u64 {
    let (seconds, microseconds): (u64, u64) = server.ask("TIME").await;
    seconds * 1000 + microseconds / 1000
}

/// A counter's end and amount.
async fn read(server: &Server, key: &str) -> (u64, u64) {
    (server.ask(&format!("PEXPIRETIME {key}")).await, server.ask(&format!("GET {key}")).await)
}

async fn let_pass(server: &Server, key: &str, seconds: u64) {
    let ends = read(server, key).await.0 - seconds * 1000;
    server.run(&format!("PEXPIREAT {key} {ends}")).await;
}
