//! Floods, distance and pauses. None of them is an outage, or a way past a limit.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use harmony_budget::{BudgetRule, Clock, Limiter, Policy, StoreRule};
use harmony_tests::eventually;
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};
use tokio::time::sleep;

use crate::support::{
    HOUR, PATIENCE, REMEMBERED, Replica, Server, StandIn, admitted, limiter, login, newcomer,
    shared_within, strict,
};

/// Ten times the default, for a busy machine. Latencies and pauses are scaled with it.
const TIMEOUT: Duration = Duration::from_secs(1);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_refused_flood_costs_an_operation_a_second_and_lets_nobody_past() {
    for server in Server::both("").await {
        let store = StandIn::distant(&server, TIMEOUT / 10).await;
        let bff = TestBff::new(Clock::system());
        let [here, there] =
            [StoreRule::new(&store.url(), "test").timeout(TIMEOUT), strict(&server.url())]
                .map(|rule| Verifier::new(bff.keys(), limiter(rule)));
        let [budget, elsewhere] = [&here, &there].map(|it| it.limiter().budget("login").unwrap());
        shared_within(PATIENCE, &elsewhere, &elsewhere).await;
        let flooder = newcomer();
        budget.charge_cost(flooder, 8).await.unwrap();
        assert_eq!(admitted(&budget, flooder, 1).await, 0);
        store.take_commands();

        let start = Instant::now();
        let goes_on = move || start.elapsed() < Duration::from_secs(3);
        let flood = (0..2000).map(|_| {
            let budget = budget.clone();
            tokio::spawn(async move {
                while goes_on() {
                    assert_eq!(admitted(&budget, flooder, 1).await, 0);
                }
            })
        });
        // This replica has seen neither the proof nor the spender, so only the store can refuse.
        let others = async {
            while goes_on() {
                let (proof, spender) = (bff.valid("203.0.113.7", "POST", "/login"), newcomer());
                there.attest([&proof], "POST", "/login").await.unwrap();
                elsewhere.charge_cost(spender, 8).await.unwrap();
                assert_eq!(here.attest([&proof], "POST", "/login").await, Err(Reason::Replayed));
                assert_eq!(admitted(&budget, spender, 1).await, 0);
            }
        };
        let (flood, ()) = tokio::join!(join_all(flood), others);
        flood.into_iter().for_each(Result::unwrap);
        let (asked, seconds) = (store.mentions(flooder), start.elapsed().as_secs() as usize);
        assert!((1..=seconds + 1).contains(&asked), "{asked} in {seconds} s");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_rush_sends_little_more_than_could_pass() {
    for server in Server::both("").await {
        let store = StandIn::distant(&server, TIMEOUT / 10).await;
        let (budget, visitor) = (login(strict(&store.url())), newcomer());
        let outcomes = join_all((0..2000).map(|_| budget.charge(visitor))).await;
        let count = |status| {
            let status_of = |outcome: &Result<_, harmony_budget::Refusal>| {
                outcome.as_ref().map_or_else(|refusal| refusal.status().as_u16(), |_| 200)
            };
            outcomes.iter().filter(|outcome| status_of(outcome) == status).count()
        };
        assert_eq!((count(200), count(429)), (8, 1992));
        // Nine, and nine more if the refusal comes in a later reply than the rest.
        assert!((9..=20).contains(&store.mentions(visitor)), "{}", store.mentions(visitor));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_caller_with_room_waits_for_no_earlier_answer() {
    let server = Server::redis("").await;
    let store = StandIn::distant(&server, Duration::ZERO).await;
    let policy =
        Policy::new().budget("api", BudgetRule::new(500, HOUR)).store(strict(&store.url()));
    let (budget, visitor) = (Limiter::new(policy).unwrap().budget("api").unwrap(), newcomer());
    budget.peek(newcomer()).await.unwrap();
    server.freeze();
    let all_are_sent = async {
        eventually(PATIENCE / 2, "all are sent", async || store.mentions(visitor) == 500).await;
        server.thaw();
    };
    let (outcomes, ()) =
        tokio::join!(join_all((0..500).map(|_| budget.charge(visitor))), all_are_sent);
    assert!(outcomes.iter().all(Result::is_ok));
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_remembered_refusal_gives_way() {
    for server in Server::both("").await {
        let (here, there) = (login(strict(&server.url())), login(strict(&server.url())));
        let visitor = newcomer();
        let receipt = here.charge_cost(visitor, 6).await.unwrap();
        here.charge_cost(visitor, 3).await.unwrap_err();
        assert_eq!(admitted(&here, visitor, 10).await, 2, "to a smaller cost");
        assert!(here.refund(receipt).await);
        assert_eq!(admitted(&here, visitor, 10).await, 6, "to a refund");
        here.reset(visitor).await.unwrap();
        assert_eq!(admitted(&here, visitor, 10).await, 8, "to a reset");

        there.reset(visitor).await.unwrap();
        sleep(REMEMBERED).await;
        let rush = join_all((0..10).map(|_| here.charge(visitor))).await;
        assert_eq!(rush.iter().flatten().count(), 8, "to a reset elsewhere, after a second");
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_refusal_is_not_remembered_beyond_its_wait() {
    let (server, period) = (Server::redis("").await, Duration::from_millis(200));
    for rule in [BudgetRule::new(1, period), BudgetRule::new(1, period).burst(0)] {
        let policy = Policy::new().budget("brief", rule).store(strict(&server.url()));
        let (budget, visitor) =
            (Limiter::new(policy).unwrap().budget("brief").unwrap(), newcomer());
        while budget.charge(visitor).await.is_ok() {}
        sleep(period).await;
        budget.charge(visitor).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_distant_store_refuses_nobody() {
    let visit = async |server: Server| {
        let store = StandIn::distant(&server, TIMEOUT * 55 / 100).await;
        // From the start, although connecting takes several times the timeout.
        let budget = login(strict(&store.url()).timeout(TIMEOUT));
        let visitor = async |place: u32| {
            for _ in 0..3 {
                sleep(TIMEOUT / 20 * place).await;
                budget.charge(newcomer()).await.unwrap();
            }
        };
        join_all((0..8).map(visitor)).await;
    };
    join_all(Server::both("").await.map(visit)).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn a_paused_replica_does_not_blame_the_store() {
    let pause = async |server: Server| {
        let store = StandIn::distant(&server, TIMEOUT / 4).await;
        let table = format!("[store]\nurl = '{}'\nprefix = 'test'\ntimeout = '1s'", store.url());
        let (replica, visitor) = (Replica::start(&table).await, newcomer());
        assert_eq!(replica.visit().await, 200);
        login(strict(&server.url())).charge_cost(visitor, 8).await.unwrap();

        let attempts = join_all((0..8).map(|_| replica.login(Replica::proof(visitor))));
        let stop = async {
            eventually(PATIENCE, "a call is in flight", async || store.mentions(visitor) > 0).await;
            replica.process.signal("STOP");
            sleep(3 * TIMEOUT).await;
            replica.process.signal("CONT");
        };
        let (answers, ()) = tokio::join!(attempts, stop);
        assert!(answers.iter().all(|(status, _)| *status == 429), "{answers:?}");
        assert_eq!(replica.metric("harmony_store_outages_total").await, 0);
    };
    join_all(Server::both("").await.map(pause)).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_full_queue_refuses_even_when_an_outage_would_not() {
    let (server, bff) = (Server::redis("").await, TestBff::new(Clock::system()));
    let store = StoreRule::new(&server.url(), "test").timeout(PATIENCE);
    let verifier = Verifier::new(bff.keys(), limiter(store));
    let budget = verifier.limiter().budget("login").unwrap();
    budget.peek(newcomer()).await.unwrap();
    server.freeze();

    let mut waiting = Vec::new();
    let refusal = loop {
        let mut charge = Box::pin(budget.charge(newcomer()));
        match tokio::task::unconstrained(&mut charge).now_or_never() {
            None => waiting.push(charge),
            Some(outcome) => break outcome.unwrap_err(),
        }
        assert!(waiting.len() <= 16_384);
    };
    assert_eq!(refusal.code(), "store_unavailable");
    assert!(waiting.len() > 16_000);
    let proof = bff.valid("203.0.113.7", "POST", "/login");
    assert_eq!(verifier.attest([&proof], "POST", "/login").await, Err(Reason::StoreUnavailable));

    server.thaw();
    assert!(join_all(waiting).await.iter().all(Result::is_ok));
    assert_eq!(admitted(&budget, newcomer(), 10).await, 8);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn one_caller_can_take_only_part_of_the_queue() {
    let server = Server::redis("").await;
    let (budget, flooder) = (login(strict(&server.url())), newcomer());
    budget.peek(flooder).await.unwrap();
    server.freeze();
    let mut flood: FuturesUnordered<_> = (0..5000).map(|_| budget.charge(flooder)).collect();
    // Nine are with the server, and 4,096 wait for them.
    for _ in 0..5000 - 9 - 4096 {
        assert_eq!(flood.next().await.unwrap().unwrap_err().code(), "store_unavailable");
    }
    server.thaw();
    let rest: Vec<_> = flood.collect().await;
    let mut refusals = rest.iter().filter_map(|outcome| outcome.as_ref().err());
    assert!(refusals.all(|refusal| refusal.code() == "rate_limited"));
    assert_eq!(rest.iter().flatten().count(), 8);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_store_that_falls_far_behind_is_not_down() {
    let server = Server::redis("").await;
    let store = StandIn::distant(&server, Duration::ZERO).await;
    let (budget, spender) =
        (login(StoreRule::new(&store.url(), "test").timeout(TIMEOUT)), newcomer());
    login(strict(&server.url())).charge_cost(spender, 8).await.unwrap();
    shared_within(PATIENCE, &budget, &login(strict(&server.url()))).await;
    store.trickles.store(true, Relaxed);
    assert_eq!(budget.charge(newcomer()).await.unwrap_err().code(), "store_unavailable");
    store.trickles.store(false, Relaxed);
    assert_eq!(admitted(&budget, spender, 1).await, 0);
}
