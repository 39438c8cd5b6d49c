//! A store that fails, and comes back.

mod failover;
mod load;

use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::join_all;
use harmony_budget::{BudgetRule, Clock, Limiter, Policy, StoreRule};
use harmony_tests::{eventually, free_port};
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};

use self::load::{DEADLINE, Load, NO_HANG, RESUMES_WITHIN};
use crate::support::{
    HOUR, PATIENCE, Server, admitted, limiter, login, newcomer, remaining, shared_within, strict,
};

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn killed_under_load() {
    let mut server = Server::redis("").await;
    let load = Load::start(&server.url()).await;
    server.kill();
    load.carries_on_alone().await;
    server.restart().await;
    assert_eq!(load.recovers().await, 8, "an empty store gives one fresh budget");
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn frozen_under_load() {
    let server = Server::redis("").await;
    let load = Load::start(&server.url()).await;
    server.freeze();
    load.carries_on_alone().await;
    server.thaw();
    assert_eq!(load.recovers().await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn flushed_under_load() {
    let server = Server::redis("").await;
    let load = Load::start(&server.url()).await;
    server.run("FLUSHALL").await;
    server.run("SCRIPT FLUSH").await;
    assert_eq!(load.recovers().await, 8, "an empty store gives one fresh budget");
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn read_only_or_out_of_memory_under_load() {
    let read_only = format!("REPLICAOF 127.0.0.1 {}", free_port());
    let faults = [
        (read_only.as_str(), "REPLICAOF NO ONE"),
        ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0"),
    ];
    for server in [Server::redis("").await, Server::valkey("").await] {
        for (fault, cure) in faults {
            let load = Load::start(&server.url()).await;
            server.run(fault).await;
            load.carries_on_alone().await;
            server.run(cure).await;
            assert_eq!(load.recovers().await, 0, "{fault}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_process_starts_while_the_store_is_down() {
    let mut server = Server::stopped().await;
    let store = || StoreRule::new(&server.url(), "test").timeout(PATIENCE);
    let (here, there) = (login(store()), login(store()));
    assert_eq!(admitted(&here, newcomer(), 10).await, 8);
    server.restart().await;
    shared_within(RESUMES_WITHIN, &here, &there).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_silent_server_costs_one_deadline() {
    let server = Server::redis("").await;
    let store = || strict(&server.url()).timeout(DEADLINE);
    let connected = login(store());
    shared_within(PATIENCE, &connected, &connected).await;
    server.freeze();
    let connecting = login(store());

    let suffer = async |budget: &harmony_budget::Budget| {
        let start = Instant::now();
        // More than can be in flight, so that some wait in the queue.
        let mut outcomes = join_all((0..1000).map(|_| budget.charge(newcomer()))).await;
        let waited = start.elapsed();
        for _ in 0..100 {
            outcomes.push(budget.charge(newcomer()).await);
        }
        assert!(waited < DEADLINE * 5 / 2, "{waited:?}");
        assert!(start.elapsed() - waited < DEADLINE);
        assert!(outcomes.into_iter().all(|outcome| outcome.unwrap_err().status() == 503));
    };
    tokio::time::timeout(NO_HANG, join_all([&connected, &connecting].map(suffer))).await.unwrap();
    server.thaw();
    shared_within(RESUMES_WITHIN, &connected, &connecting).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn local_carries_on_from_the_last_count_seen() {
    let mut server = Server::redis("").await;
    let store = || StoreRule::new(&server.url(), "test").timeout(PATIENCE);
    let (here, there, visitor) = (login(store()), login(store()), newcomer());
    there.charge_cost(visitor, 4).await.unwrap();
    let in_the_store = here.charge(visitor).await.unwrap();
    server.kill();

    assert!(!here.refund(in_the_store).await);
    assert_eq!(remaining(&here, visitor).await, 3);
    assert!(here.refund(here.charge(visitor).await.unwrap()).await);
    assert_eq!(admitted(&here, visitor, 10).await, 3);
    assert!(here.peek(visitor).await.unwrap().store_was_unavailable());
    assert_eq!(here.reset(visitor).await.unwrap_err().code(), "store_unavailable");
    assert_eq!(admitted(&here, visitor, 10).await, 8);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn refuse_answers_503_and_attests_nothing() {
    let mut server = Server::redis("").await;
    let policy = Policy::new()
        .budget("login", BudgetRule::new(8, HOUR))
        .budget("shadow", BudgetRule::new(8, HOUR).shadow());
    let limiter = Limiter::new(policy.store(strict(&server.url()))).unwrap();
    let [budget, shadow] = ["login", "shadow"].map(|name| limiter.budget(name).unwrap());
    let (bff, visitor) = (TestBff::new(Clock::system()), newcomer());
    let verifier = Verifier::new(bff.keys(), limiter);
    budget.charge_cost(visitor, 8).await.unwrap();
    server.kill();

    for refusal in [
        budget.charge(visitor).await.unwrap_err(),
        budget.charge(newcomer()).await.unwrap_err(),
        budget.peek(visitor).await.unwrap_err(),
        budget.reset(visitor).await.unwrap_err(),
    ] {
        assert_eq!((refusal.code(), refusal.retry_after()), ("store_unavailable", None));
    }
    assert_eq!(admitted(&shadow, visitor, 10).await, 10);
    assert_eq!(remaining(&shadow, visitor).await, 0);
    shadow.reset(visitor).await.unwrap_err();

    let proof = bff.valid("203.0.113.7", "POST", "/login");
    assert_eq!(verifier.attest([&proof], "POST", "/login").await, Err(Reason::StoreUnavailable));
    server.restart().await;
    shared_within(RESUMES_WITHIN, &budget, &budget).await;
    assert_eq!(verifier.attest([&proof], "POST", "/login").await, Err(Reason::Replayed));
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn the_last_handle_closes_the_connection() {
    let server = Server::redis("").await;
    let limiter = limiter(strict(&server.url()));
    let budget = limiter.budget("login").unwrap();
    drop(limiter);
    budget.charge(newcomer()).await.unwrap();
    let is_connected = async || server.ask::<String>("CLIENT LIST").await.lines().count() > 1;
    assert!(is_connected().await);
    drop(budget);
    eventually(PATIENCE, "it hangs up", async || !is_connected().await).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn answers_taken_in_any_order_leave_a_spent_budget_spent() {
    let mut server = Server::redis("").await;
    let budget = login(StoreRule::new(&server.url(), "test").timeout(PATIENCE));
    let visitor = newcomer();
    // Frozen, so that all eight are sent before any is answered.
    shared_within(PATIENCE, &budget, &budget).await;
    server.freeze();
    let mut charges = [(); 8].map(|()| Box::pin(budget.charge(visitor)));
    assert!(charges.iter_mut().all(|charge| charge.now_or_never().is_none()));
    server.thaw();
    for charge in charges.into_iter().rev() {
        charge.await.unwrap();
    }
    server.kill();
    assert_eq!(admitted(&budget, visitor, 8).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_store_that_comes_and_goes_refills_no_budget_in_memory() {
    let server = Server::redis("").await;
    let store = || StoreRule::new(&server.url(), "test").timeout(PATIENCE);
    let (here, there, visitor) = (login(store()), login(store()), newcomer());
    for (in_memory, in_the_store) in [(8, 1), (0, 1)] {
        server.run("CONFIG SET maxmemory 1").await;
        assert_eq!(admitted(&here, visitor, 10).await, in_memory);
        server.run("CONFIG SET maxmemory 0").await;
        shared_within(PATIENCE, &here, &there).await;
        assert_eq!(admitted(&here, visitor, 1).await, in_the_store);
    }
}
