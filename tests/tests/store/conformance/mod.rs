//! One suite for every place that counters can live.
//!
//! Each case acts through two replicas. In memory those are clones of one limiter.

mod requests;

use std::time::Duration;

use futures_util::future::join_all;
use harmony_budget::{Budget, BudgetRule, Clock, Email, Limiter, Policy, StoreRule, Subject};
use harmony_tests::eventually;
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};
use tokio::time::sleep;

use crate::support::{
    Cluster, HOUR, PATIENCE, Server, StandIn, admitted, newcomer, remaining, strict,
};

const MOMENT: Duration = Duration::from_millis(300);
const YEAR: Duration = Duration::from_secs(366 * 86_400);

#[tokio::test(flavor = "multi_thread")]
async fn in_memory() {
    suite(None, Atomic::Yes).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn on_redis() {
    let server = Server::redis("").await;
    suite(Some(strict(&server.url())), Atomic::Yes).await;
    every_key_expires(&server).await;
}

#[tokio::test]
#[ignore = "needs valkey-server: run scripts/test"]
async fn on_valkey() {
    let server = Server::valkey("").await;
    suite(Some(strict(&server.url())), Atomic::Yes).await;
    every_key_expires(&server).await;
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn on_a_cluster_of_three() {
    let cluster = Cluster::start(3, "").await;
    suite(Some(strict(&cluster.url())), Atomic::No).await;
    for node in &cluster.nodes {
        every_key_expires(node).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn on_a_cluster_of_one() {
    let cluster = Cluster::start(1, "").await;
    suite(Some(strict(&cluster.url())), Atomic::No).await;
}

#[tokio::test]
#[ignore = "needs valkey-server: run scripts/test"]
async fn on_one_endpoint_with_slots() {
    let cluster = Cluster::of("valkey-server", 1, "").await;
    let endpoint = StandIn::with(&cluster.nodes[0], StandIn::hide_the_cluster).await;
    suite(Some(strict(&endpoint.url())), Atomic::No).await;
}

#[tokio::test]
#[ignore = "needs redis-server and valkey-server: run scripts/test"]
async fn where_scripts_may_not_ask_the_time() {
    for server in Server::both("user default on nopass ~* &* +@all -time").await {
        suite(Some(strict(&server.url())), Atomic::Yes).await;
        every_key_expires(&server).await;
    }
}

async fn every_key_expires(server: &Server) {
    let keys = server.keys().await;
    assert!(!keys.is_empty());
    for key in keys {
        assert_ne!(server.ask::<i64>(&format!("PTTL {key}")).await, -1, "{key}");
    }
}

/// Whether a request pays its budgets in one step, or slot by slot.
#[derive(Clone, Copy, PartialEq)]
enum Atomic {
    Yes,
    No,
}

async fn suite(store: Option<StoreRule>, atomic: Atomic) {
    let replicas = Replicas::new(store);
    // Both hold 8 and give nothing back while the test runs.
    for name in ["window", "bucket"] {
        let budget = &replicas.budget(name);
        a_rush_admits_exactly_the_limit(budget).await;
        peeking_counts_nothing(budget).await;
        a_cost_is_all_or_nothing(budget).await;
        a_reset_gives_everything_back(budget).await;
        a_refund_gives_its_cost_back(budget).await;
        a_refusal_changes_nothing(budget).await;
        subjects_are_apart(budget).await;
    }
    accounts_get_the_multiplied_budget(&replicas).await;
    budgets_are_apart(&replicas).await;
    a_shadow_counts_and_never_refuses(&replicas.budget("shadow")).await;
    a_bucket_makes_room_sooner_than_a_window(&replicas).await;
    the_largest_budgets_are_exact(&replicas).await;
    a_nonce_is_claimed_once(&replicas).await;
    requests::suite(&replicas, atomic).await;
    let brief = ["brief-window", "brief-bucket"].map(|name| replicas.budget(name));
    tokio::join!(
        join_all(brief.iter().map(waiting_as_told_succeeds)),
        join_all(brief.iter().map(a_late_refund_does_nothing)),
    );
}

#[derive(Clone)]
struct Replicas([Limiter; 2]);

impl Replicas {
    fn new(store: Option<StoreRule>) -> Self {
        let policy = requests::with_budgets(Policy::new())
            .budget("window", BudgetRule::new(8, HOUR).account_multiplier(3))
            .budget("bucket", BudgetRule::new(1, HOUR).burst(7).account_multiplier(3))
            .budget("shadow", BudgetRule::new(8, HOUR).shadow())
            .budget("brief-window", BudgetRule::new(1, MOMENT))
            .budget("brief-bucket", BudgetRule::new(1, MOMENT).burst(0))
            .budget("wide-window", BudgetRule::new(10_000_000, YEAR))
            .budget("deep-bucket", BudgetRule::new(997, 24 * HOUR).burst(300_000));
        let start = |policy| Limiter::new(policy).unwrap();
        Self(match store {
            Some(store) => [store.clone(), store].map(|store| start(policy.clone().store(store))),
            None => {
                let limiter = start(policy);
                [limiter.clone(), limiter]
            }
        })
    }

    fn budget(&self, name: &str) -> [Budget; 2] {
        self.0.each_ref().map(|limiter| limiter.budget(name).unwrap())
    }
}

async fn a_rush_admits_exactly_the_limit(replicas: &[Budget; 2]) {
    let visitors = [newcomer(), newcomer(), newcomer()];
    let rush = |visitor| join_all((0..200).map(move |n| replicas[n % 2].charge(visitor)));
    for outcomes in join_all(visitors.map(rush)).await {
        let mut left: Vec<_> =
            outcomes.iter().flatten().map(|receipt| receipt.standing().remaining()).collect();
        left.sort();
        assert_eq!(left, [0, 1, 2, 3, 4, 5, 6, 7]);
        let mut refusals = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        assert!(refusals.all(|refusal| refusal.code() == "rate_limited"));
    }
}

async fn peeking_counts_nothing([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    let fresh = there.peek(visitor).await.unwrap();
    assert_eq!((fresh.limit(), fresh.remaining(), fresh.reset()), (8, 8, Duration::ZERO));
    here.charge(visitor).await.unwrap();
    for _ in 0..10 {
        let standing = there.peek(visitor).await.unwrap();
        assert_eq!(standing.remaining(), 7);
        assert!((HOUR - PATIENCE..=HOUR).contains(&standing.reset()), "{standing:?}");
    }
}

async fn a_cost_is_all_or_nothing([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    for too_much in [9, u32::MAX] {
        assert_eq!(here.charge_cost(visitor, too_much).await.unwrap_err().code(), "rate_limited");
    }
    assert_eq!(here.charge_cost(visitor, 5).await.unwrap().standing().remaining(), 3);
    assert_eq!(there.charge_cost(visitor, 4).await.unwrap_err().code(), "rate_limited");
    assert_eq!(there.charge_cost(visitor, 3).await.unwrap().standing().remaining(), 0);
    assert_eq!(here.charge_cost(visitor, 0).await.unwrap().standing().remaining(), 0);
}

async fn a_reset_gives_everything_back([here, there]: &[Budget; 2]) {
    let (visitor, bystander) = (newcomer(), newcomer());
    here.charge_cost(visitor, 8).await.unwrap();
    here.charge_cost(bystander, 8).await.unwrap();
    there.reset(visitor).await.unwrap();
    assert_eq!(admitted(here, visitor, 10).await, 8);
    assert_eq!(admitted(here, bystander, 1).await, 0);
}

async fn a_refund_gives_its_cost_back([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    here.charge_cost(visitor, 2).await.unwrap();
    let receipt = here.charge_cost(visitor, 3).await.unwrap();
    there.charge_cost(visitor, 3).await.unwrap();
    assert!(here.refund(receipt).await);
    assert_eq!(admitted(there, visitor, 10).await, 3);

    let visitor = newcomer();
    assert!(here.refund(here.charge(visitor).await.unwrap()).await);
    assert_eq!(there.peek(visitor).await.unwrap().reset(), Duration::ZERO);

    let receipt = here.charge(visitor).await.unwrap();
    there.reset(visitor).await.unwrap();
    assert!(!here.refund(receipt).await);
    assert_eq!(admitted(there, visitor, 10).await, 8);
}

async fn a_refusal_changes_nothing([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    let spent = here.charge_cost(visitor, 8).await.unwrap().standing();
    sleep(Duration::from_millis(100)).await;
    assert_eq!(admitted(there, visitor, 20).await, 0);
    assert!(here.peek(visitor).await.unwrap().reset() < spent.reset());
}

async fn subjects_are_apart([here, there]: &[Budget; 2]) {
    let long = "a".repeat(1 << 20);
    let text = "{ada}@example.org";
    let subjects = [
        Email(text),
        Email(&long),
        Subject::ApiKey(text),
        Subject::Tenant(text),
        Subject::Challenge(text),
        Subject::Other(text),
        Subject::Other(""),
        Subject::Address("2001:db8:0:1::1".parse().unwrap()),
        Subject::Address("2001:db8:0:2::1".parse().unwrap()),
    ];
    for subject in subjects {
        here.charge_cost(subject, 8).await.unwrap();
        assert_eq!(admitted(there, subject, 1).await, 0);
    }
    assert_eq!(remaining(there, Email(" {Ada}@Example.org ")).await, 0);
    assert_eq!(remaining(there, Subject::Address("2001:db8:0:1::2".parse().unwrap())).await, 0);
}

async fn accounts_get_the_multiplied_budget(replicas: &Replicas) {
    for (name, multiplied) in [("window", 24), ("bucket", 22)] {
        let [here, there] = replicas.budget(name);
        assert_eq!(admitted(&here, Subject::Account("ada"), 10).await, 10);
        assert_eq!(admitted(&there, Subject::Account("ada"), 30).await, multiplied - 10);
        assert_eq!(remaining(&there, Subject::Account("bob")).await, multiplied);
    }
}

async fn budgets_are_apart(replicas: &Replicas) {
    let ([window, _], [other, _]) = (replicas.budget("window"), replicas.budget("shadow"));
    let visitor = newcomer();
    let receipt = window.charge_cost(visitor, 8).await.unwrap();
    assert_eq!(other.charge(visitor).await.unwrap().standing().remaining(), 7);
    assert!(!other.refund(receipt).await);
    assert_eq!((remaining(&window, visitor).await, remaining(&other, visitor).await), (0, 7));
}

async fn a_shadow_counts_and_never_refuses([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    assert_eq!(admitted(here, visitor, 20).await, 20);
    let uncounted = there.charge(visitor).await.unwrap();
    assert!(!there.refund(uncounted).await);
    assert_eq!(remaining(there, visitor).await, 0);
}

async fn a_bucket_makes_room_sooner_than_a_window(replicas: &Replicas) {
    for (name, whole) in [("window", HOUR), ("bucket", 8 * HOUR)] {
        let ([here, there], visitor) = (replicas.budget(name), newcomer());
        assert_eq!(here.charge_cost(visitor, 8).await.unwrap().standing().reset(), whole);
        let wait = there.charge(visitor).await.unwrap_err().retry_after().unwrap();
        assert!((HOUR - PATIENCE..=HOUR).contains(&wait), "{name}: {wait:?}");
    }
}

async fn the_largest_budgets_are_exact(replicas: &Replicas) {
    for (name, room) in [("wide-window", 10_000_000), ("deep-bucket", 300_001)] {
        let ([here, there], visitor) = (replicas.budget(name), newcomer());
        assert_eq!(here.charge_cost(visitor, room - 2).await.unwrap().standing().remaining(), 2);
        assert_eq!(admitted(&there, visitor, 5).await, 2, "{name}");
    }
}

async fn a_nonce_is_claimed_once(Replicas([here, there]): &Replicas) {
    let bff = TestBff::new(Clock::system());
    let here = Verifier::new(bff.keys(), here.clone());
    let there =
        if there.has_store() { Verifier::new(bff.keys(), there.clone()) } else { here.clone() };
    for _ in 0..20 {
        let proof = bff.valid("203.0.113.7", "POST", "/login");
        let attest = |n: usize| [&here, &there][n % 2].attest([&proof], "POST", "/login");
        let mut outcomes = join_all((0..10).map(attest)).await;
        outcomes.retain(|outcome| *outcome != Err(Reason::Replayed));
        assert_eq!(outcomes, [Ok("203.0.113.7".parse().unwrap())]);
    }
}

async fn waiting_as_told_succeeds([here, there]: &[Budget; 2]) {
    let (visitor, mut wait) = (newcomer(), None);
    let is_refused = async || {
        wait = here.charge(visitor).await.err().and_then(|refusal| refusal.retry_after());
        wait.is_some()
    };
    eventually(PATIENCE, "a refusal", is_refused).await;
    assert_eq!(wait, Some(Duration::from_secs(1)));
    sleep(wait.unwrap()).await;
    there.charge(visitor).await.unwrap();
}

async fn a_late_refund_does_nothing([here, there]: &[Budget; 2]) {
    let visitor = newcomer();
    let receipt = here.charge(visitor).await.unwrap();
    sleep(2 * MOMENT).await;
    there.charge(visitor).await.unwrap();
    assert!(!here.refund(receipt).await);
}
