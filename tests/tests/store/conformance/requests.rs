//! Requests that pay several budgets, blocks, and tiers.

use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::join_all;
use harmony_budget::{Account, BudgetRule, Clock, Email, Policy, Refusal};
use harmony_verifier::testing::{TestBff, request_from};
use harmony_verifier::{HEADER, Reason, Verifier};
use tokio::time::sleep;

use super::{Atomic, MOMENT, Replicas};
use crate::support::{HOUR, PATIENCE, admitted, newcomer, remaining};

const DAY: Duration = Duration::from_secs(86_400);

/// The model's budgets: a name, the room, and the routes that pay it. The last is a shadow.
const MODEL: [(&str, u32, &[&str]); 4] = [
    ("a", 12, &["/a", "/ab", "/ac", "/abc"]),
    ("b", 7, &["/b", "/ab", "/abc"]),
    ("c", 4, &["/ac", "/abc"]),
    ("s", 3, &["/a", "/abc"]),
];
const ROUTES: [&str; 5] = ["/a", "/b", "/ab", "/ac", "/abc"];

pub(super) fn with_budgets(policy: Policy) -> Policy {
    let on = |rule: BudgetRule, routes: &[&str]| {
        rule.routes(routes.iter().map(|route| format!("POST {route}")))
    };
    let plans = |pro_limit| BudgetRule::new(1, DAY).burst(3).tier("pro", pro_limit, Some(9));
    let [a, b, c, s] = MODEL;
    policy
        .budget(a.0, on(BudgetRule::new(a.1, HOUR), a.2))
        .budget(b.0, on(BudgetRule::new(1, HOUR).burst(b.1 - 1), b.2))
        .budget(c.0, on(BudgetRule::new(c.1, HOUR), c.2))
        .budget(s.0, on(BudgetRule::new(s.1, HOUR).shadow(), s.2))
        // An hour stands for the second, so that it does not pass while the test runs.
        .budget("day", on(BudgetRule::new(1000, DAY), &["/api"]))
        .budget("hour", on(BudgetRule::new(10, HOUR), &["/api"]))
        .budget("last-day", on(BudgetRule::new(10, DAY), &["/api-too"]))
        .budget("first-hour", on(BudgetRule::new(10, HOUR), &["/api-too"]))
        .budget("blocking", on(BudgetRule::new(2, HOUR).block(DAY), &["/guarded"]))
        .budget("beside", on(BudgetRule::new(3, HOUR).block(2 * DAY), &["/guarded"]))
        .budget("would-block", on(BudgetRule::new(1, HOUR).block(DAY).shadow(), &["/guarded"]))
        .budget("brief-block", BudgetRule::new(1, MOMENT).block(5 * MOMENT))
        .budget("window-plans", BudgetRule::new(4, DAY).tier("pro", 10, None))
        .budget("bucket-plans", plans(20))
        .budget("same-rate-plans", plans(1))
        .budget("blocking-plans", plans(20).block(HOUR))
}

pub(super) async fn suite(replicas: &Replicas, atomic: Atomic) {
    for seed in 1..=6 {
        requests_in_turn_follow_the_model(replicas, seed).await;
        requests_at_once_pay_all_or_nothing(replicas, seed, atomic).await;
    }
    refused_calls_spend_nothing_of_the_day(replicas).await;
    a_refusal_names_the_longest_wait(replicas).await;
    the_first_refusal_blocks(replicas).await;
    a_block_outlasts_the_window_and_is_not_extended(replicas).await;
    a_replay_neither_charges_nor_blocks_its_visitor(replicas).await;
    a_change_of_plan_keeps_the_count(replicas).await;
    a_change_of_plan_keeps_a_block(replicas).await;
}

impl Replicas {
    async fn post(&self, replica: usize, visitor: IpAddr, route: &str) -> Result<(), Refusal> {
        let request = request_from(&visitor.to_string(), "POST", route).body(()).unwrap();
        self.0[replica % 2].admit(&request.into_parts().0).await.map(drop)
    }

    async fn left_in_the_model(&self, visitor: IpAddr) -> Vec<u32> {
        join_all(MODEL.map(async |(name, ..)| remaining(&self.budget(name)[0], visitor).await))
            .await
    }
}

/// What each budget of the model has left.
struct Model([u32; 4]);

impl Model {
    fn new() -> Self {
        Self(MODEL.map(|(_, room, _)| room))
    }

    fn post(&mut self, route: &str) -> bool {
        let pays = |place: &usize| MODEL[*place].2.contains(&route);
        let passes = (0..3).filter(pays).all(|place| self.0[place] > 0);
        for place in (0..4).filter(pays) {
            self.0[place] = self.0[place].saturating_sub(passes.into());
        }
        passes
    }
}

fn routes(mut seed: u64) -> impl Iterator<Item = &'static str> {
    let next = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ROUTES[(seed >> 33) as usize % ROUTES.len()]
    };
    std::iter::repeat_with(next).take(30)
}

async fn requests_in_turn_follow_the_model(replicas: &Replicas, seed: u64) {
    let (mut model, visitor) = (Model::new(), newcomer());
    for (step, route) in routes(seed).enumerate() {
        let passed = replicas.post(step, visitor, route).await.is_ok();
        assert_eq!(passed, model.post(route), "seed {seed}, step {step}");
        assert_eq!(replicas.left_in_the_model(visitor).await, model.0, "seed {seed}, step {step}");
    }
}

/// Whichever pass, the model must pass them too, and end as the counters do.
async fn requests_at_once_pay_all_or_nothing(replicas: &Replicas, seed: u64, atomic: Atomic) {
    let (mut model, visitor) = (Model::new(), newcomer());
    let post = |(step, route)| {
        let replicas = replicas.clone();
        tokio::spawn(async move { (route, replicas.post(step, visitor, route).await) })
    };
    let mut refused = Vec::new();
    for outcome in join_all(routes(seed).enumerate().map(post)).await {
        match outcome.unwrap() {
            (route, Ok(())) => assert!(model.post(route), "seed {seed}"),
            (route, Err(refusal)) => refused.push((route, refusal.code())),
        }
    }
    assert!(refused.len() < 30 && refused.iter().all(|(_, code)| *code == "rate_limited"));
    let left = replicas.left_in_the_model(visitor).await;
    assert_eq!(left[..3], model.0[..3], "seed {seed}");
    // Across slots, a charge that is later given back can keep another out.
    if atomic == Atomic::Yes {
        assert_eq!(left[3], model.0[3], "seed {seed}");
        assert!(refused.iter().all(|(route, _)| !model.post(route)), "seed {seed}");
    }
}

async fn refused_calls_spend_nothing_of_the_day(replicas: &Replicas) {
    let visitor = newcomer();
    let calls = join_all((0..100).map(|n| replicas.post(n, visitor, "/api"))).await;
    assert_eq!(calls.iter().flatten().count(), 10);
    assert_eq!(remaining(&replicas.budget("day")[0], visitor).await, 990);
}

async fn a_refusal_names_the_longest_wait(replicas: &Replicas) {
    for (route, day, spent_before) in [("/api", "day", 990), ("/api-too", "last-day", 0)] {
        let visitor = newcomer();
        replicas.budget(day)[0].charge_cost(visitor, spent_before).await.unwrap();
        for n in 0..10 {
            replicas.post(n, visitor, route).await.unwrap();
        }
        // The second refusal comes from memory.
        for _ in 0..2 {
            let refusal = replicas.post(0, visitor, route).await.unwrap_err();
            assert_eq!(refusal.budget(), day);
            assert!(is_nearly(&refusal, DAY), "{refusal:?}");
        }
    }
}

async fn the_first_refusal_blocks(replicas: &Replicas) {
    let ([here, there], visitor) = (replicas.budget("blocking"), newcomer());
    let is_blocked =
        async |name| replicas.budget(name)[1].peek(visitor).await.unwrap().is_blocked();
    let receipt = here.charge(visitor).await.unwrap();
    replicas.budget("would-block")[0].charge(visitor).await.unwrap();
    replicas.post(0, visitor, "/guarded").await.unwrap();
    assert!(is_blocked("would-block").await && !is_blocked("blocking").await);

    for replica in [0, 0, 1] {
        assert!(is_nearly(&replicas.post(replica, visitor, "/guarded").await.unwrap_err(), DAY));
    }
    assert!(is_blocked("blocking").await && !is_blocked("beside").await);
    assert_eq!(remaining(&replicas.budget("beside")[0], visitor).await, 2);

    assert!(here.refund(receipt).await);
    assert_eq!(admitted(&here, visitor, 2).await, 1, "a refund lifts the block");
    assert!(is_blocked("blocking").await);
    there.reset(visitor).await.unwrap();
    assert!(!is_blocked("blocking").await);
    assert_eq!(admitted(&there, visitor, 5).await, 2);

    let email = Email("ada@example.org");
    assert_eq!(admitted(&here, email, 5).await, 2);
    assert!(!there.peek(email).await.unwrap().is_blocked());
}

async fn a_block_outlasts_the_window_and_is_not_extended(replicas: &Replicas) {
    let ([here, there], visitor) = (replicas.budget("brief-block"), newcomer());
    let before = loop {
        let before = std::time::Instant::now();
        if here.charge(visitor).await.is_err() {
            break before;
        }
    };
    while there.charge(visitor).await.is_err() {
        assert!(before.elapsed() < PATIENCE);
        sleep(MOMENT / 3).await;
    }
    // The clocks of memory and of the store count whole milliseconds.
    assert!(before.elapsed() >= 5 * MOMENT - Duration::from_millis(20));
}

async fn a_replay_neither_charges_nor_blocks_its_visitor(replicas: &Replicas) {
    let (bff, [here, there]) = (TestBff::new(Clock::system()), &replicas.0);
    let here = Verifier::new(bff.keys(), here.clone());
    let there =
        if there.has_store() { Verifier::new(bff.keys(), there.clone()) } else { here.clone() };
    let (visitor, blocking) = (newcomer(), &replicas.budget("blocking")[0]);
    for left in [1, 0] {
        let proof = bff.valid(&visitor.to_string(), "POST", "/guarded");
        for (backend, reason) in [(&here, None), (&there, Some(Reason::Replayed))] {
            let request = request_from(&newcomer().to_string(), "POST", "/guarded");
            let mut request = request.header(HEADER, &proof).body(()).unwrap().into_parts().0;
            let verdict = backend.verify(&mut request).await;
            assert_eq!(verdict.visitor.unwrap().reason(), reason.as_ref());
            verdict.admission.unwrap();
        }
        let standing = blocking.peek(visitor).await.unwrap();
        assert_eq!((standing.remaining(), standing.is_blocked()), (left, false));
    }
}

async fn a_change_of_plan_keeps_the_count(replicas: &Replicas) {
    for name in ["window-plans", "bucket-plans", "same-rate-plans"] {
        let [here, there] = replicas.budget(name);
        let (free, pro) = (Account::verified("ada"), Account::verified("ada").tier("pro"));
        assert_eq!(admitted(&here, &free, 5).await, 4, "{name}");
        assert_eq!(remaining(&there, &pro).await, 6, "{name}");
        assert_eq!(admitted(&here, &pro, 10).await, 6, "{name}");
        assert_eq!(admitted(&there, &free, 1).await, 0, "{name}");
        assert_eq!(remaining(&there, &free).await, 0, "{name}");
        assert_eq!(remaining(&here, &pro).await, 0, "{name}: a smaller plan forgives nothing");

        let (free, pro) = (Account::verified("bob"), Account::verified("bob").tier("pro"));
        let receipt = here.charge(&pro).await.unwrap();
        here.charge_cost(&pro, 3).await.unwrap();
        assert!(here.refund(receipt).await);
        assert_eq!(admitted(&there, &free, 5).await, 1, "{name}");
    }
}

async fn a_change_of_plan_keeps_a_block(replicas: &Replicas) {
    let [here, there] = replicas.budget("blocking-plans");
    assert_eq!(admitted(&here, &Account::verified("ada"), 5).await, 4);
    let refusal = there.charge(&Account::verified("ada").tier("pro")).await.unwrap_err();
    assert!(is_nearly(&refusal, DAY), "{refusal:?}");
}

fn is_nearly(refusal: &Refusal, wait: Duration) -> bool {
    (wait - PATIENCE..=wait).contains(&refusal.retry_after().unwrap())
}
