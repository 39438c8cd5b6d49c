//! What a replica knows beside the store: after a restart, a reload, or with no way in.

use std::time::Duration;

use harmony_budget::{BudgetRule, Email, Limiter, Policy, StoreRule};
use harmony_verifier::testing::{ManualClock, TestBff, request_from};
use harmony_verifier::{HEADER, Verifier, VerifierBuilder};
use http::HeaderValue;

use crate::support::{HOUR, PATIENCE, Server, admitted, login, newcomer, strict};

fn replica(store: StoreRule, bff: &TestBff, time: &ManualClock) -> VerifierBuilder {
    let policy = Policy::new().budget("login", BudgetRule::new(8, HOUR).routes(["POST /login"]));
    let limiter = Limiter::builder(policy.store(store)).clock(time.clock()).build().unwrap();
    Verifier::builder(bff.keys(), limiter)
}

/// Why it was not attested, if it was not, and whether it was admitted.
async fn present(verifier: &Verifier, proof: &HeaderValue) -> (Option<&'static str>, bool) {
    let request = request_from("10.0.0.2", "POST", "/login").header(HEADER, proof);
    let verdict = verifier.verify(&mut request.body(()).unwrap().into_parts().0).await;
    (verdict.visitor.unwrap().reason().map(|reason| reason.code()), verdict.admission.is_ok())
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn after_a_restart_the_store_decides_and_nobody_is_locked_out() {
    let (mut server, time) = (Server::redis("").await, ManualClock::new());
    let bff = TestBff::new(time.clock());
    let lagging = || bff.skewed(&newcomer().to_string(), "POST", "/login", -2_000);
    let used = lagging();
    let earlier = replica(strict(&server.url()), &bff, &time).build();
    assert_eq!(present(&earlier, &used).await, (None, true));

    let restarted = || replica(strict(&server.url()), &bff, &time);
    for verifier in [restarted().build(), restarted().strict_start().build()] {
        assert_eq!(present(&verifier, &used).await, (Some("replayed"), true));
        for _ in 0..50 {
            assert_eq!(present(&verifier, &lagging()).await, (None, true));
        }
        assert!(verifier.attest([lagging()], "POST", "/login").await.is_ok());
    }

    server.kill();
    let alone = replica(StoreRule::new(&server.url(), "test"), &bff, &time).build();
    for _ in 0..50 {
        assert_eq!(present(&alone, &lagging()).await, (Some("before_horizon"), true));
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn with_a_wrong_password_reset_and_peek_say_that_the_store_was_not_reached() {
    let (server, ada) = (Server::redis("requirepass right").await, Email("ada@example.org"));
    let url = |password| format!("redis://:{password}@127.0.0.1:{}", server.port);
    let (right, wrong) = (
        login(strict(&url("right"))),
        login(StoreRule::new(&url("wrong"), "test").timeout(PATIENCE)),
    );
    assert_eq!(admitted(&right, ada, 9).await, 8);

    assert_eq!(wrong.reset(ada).await.unwrap_err().code(), "store_unavailable");
    assert!(wrong.peek(ada).await.unwrap().store_was_unavailable());
    let real = right.peek(ada).await.unwrap();
    assert_eq!((real.remaining(), real.store_was_unavailable()), (0, false));
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_spent_caller_stays_spent_when_a_reload_changes_the_algorithm() {
    let (server, window) = (Server::redis("").await, BudgetRule::new(8, HOUR));
    let policy = |rule| Policy::new().budget("login", rule).store(strict(&server.url()));
    let limiter = Limiter::new(policy(window.clone())).unwrap();
    let (budget, spent) = (limiter.budget("login").unwrap(), newcomer());
    assert_eq!(admitted(&budget, spent, 9).await, 8);

    limiter.reload(policy(window.burst(7))).unwrap();
    assert_eq!((admitted(&budget, spent, 9).await, admitted(&budget, newcomer(), 9).await), (0, 8));
    budget.reset(spent).await.unwrap();
    assert_eq!(admitted(&budget, spent, 9).await, 8);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_bucket_keeps_its_count_when_a_new_policy_changes_its_rate() {
    let server = Server::redis("").await;
    let replica = |limit, per| {
        let policy = Policy::new().budget("login", BudgetRule::new(limit, per).burst(9));
        Limiter::new(policy.store(strict(&server.url()))).unwrap().budget("login").unwrap()
    };
    let before = replica(10, HOUR);
    for after in
        [replica(1, HOUR), replica(10, 24 * HOUR), replica(40, HOUR), replica(10, HOUR / 4)]
    {
        let caller = newcomer();
        assert_eq!(admitted(&before, caller, 7).await, 7);
        assert_eq!(admitted(&after, caller, 9).await, 3);
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_peek_by_another_policy_changes_nothing() {
    let (server, caller) = (Server::redis("").await, newcomer());
    let replica = |per| {
        let policy = Policy::new().budget("login", BudgetRule::new(1, per));
        Limiter::new(policy.store(strict(&server.url()))).unwrap().budget("login").unwrap()
    };
    assert_eq!(admitted(&replica(24 * HOUR), caller, 1).await, 1);
    assert!(replica(HOUR).peek(caller).await.unwrap().reset() <= HOUR);
    assert!(replica(24 * HOUR).peek(caller).await.unwrap().reset() > 23 * HOUR);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_short_block_lasts_until_there_is_room_again() {
    let server = Server::redis("").await;
    for rule in [BudgetRule::new(1, HOUR), BudgetRule::new(1, HOUR).burst(0)] {
        let policy = Policy::new().budget("login", rule.block(Duration::from_millis(1)));
        let limiter = Limiter::new(policy.store(strict(&server.url()))).unwrap();
        let (budget, caller) = (limiter.budget("login").unwrap(), newcomer());
        assert_eq!(admitted(&budget, caller, 2).await, 1);
        assert!(budget.peek(caller).await.unwrap().is_blocked());
    }
    for key in server.keys().await.iter().filter(|key| key.contains(":block:")) {
        assert!(server.ask::<u64>(&format!("PTTL {key}")).await > 3_500_000);
    }
}
