//! Both algorithms against models that take the slow and obvious way.

use harmony_budget::Subject;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{budget, ms};

#[derive(Clone, Debug)]
enum Step {
    Charge(u32),
    Wait(u64),
    RefundLatest,
    Reset,
}

trait Model {
    fn remaining(&self) -> u64;
    fn add(&mut self, cost: u64);
    fn tick(&mut self);
    fn refund_latest(&mut self);
    fn reset(&mut self);
}

/// The cost of each attempt in the open window, and its age.
struct Window {
    limit: u64,
    per: u64,
    costs: Vec<u64>,
    age: u64,
}

impl Model for Window {
    fn remaining(&self) -> u64 {
        self.limit - self.costs.iter().sum::<u64>()
    }

    fn add(&mut self, cost: u64) {
        if self.costs.is_empty() {
            self.age = 0;
        }
        self.costs.push(cost);
    }

    fn tick(&mut self) {
        self.age += 1;
        if self.age >= self.per {
            self.costs.clear();
        }
    }

    fn refund_latest(&mut self) {
        self.costs.pop();
    }

    fn reset(&mut self) {
        self.costs.clear();
    }
}

/// A queue of attempts, each `per` units long, worked off from the front at `limit` a tick.
struct Bucket {
    limit: u64,
    per: u64,
    burst: u64,
    queue: Vec<u64>,
}

impl Model for Bucket {
    fn remaining(&self) -> u64 {
        self.burst + 1 - self.queue.iter().sum::<u64>().div_ceil(self.per)
    }

    fn add(&mut self, cost: u64) {
        self.queue.push(cost * self.per);
    }

    fn tick(&mut self) {
        for _ in 0..self.limit {
            if let Some(front) = self.queue.first_mut() {
                *front -= 1;
            }
            self.queue.retain(|&left| left > 0);
        }
    }

    fn refund_latest(&mut self) {
        self.queue.pop();
    }

    fn reset(&mut self) {
        self.queue.clear();
    }
}

fn compare(table: &str, mut model: impl Model, steps: Vec<Step>) {
    let ((budget, time), subject) = (budget(table), Subject::Other("a"));
    let mut latest = None;
    for step in steps {
        match step {
            Step::Charge(cost) => {
                let outcome = budget.local().charge_cost(subject, cost);
                assert_eq!(outcome.is_ok(), u64::from(cost) <= model.remaining());
                if let Ok(receipt) = outcome {
                    model.add(cost.into());
                    latest = Some(receipt);
                }
            }
            Step::Wait(span) => {
                time.advance(ms(span));
                (0..span).for_each(|_| model.tick());
            }
            Step::RefundLatest => {
                if let Some(receipt) = latest.take() {
                    budget.local().refund(receipt);
                    model.refund_latest();
                }
            }
            Step::Reset => {
                budget.local().reset(subject);
                model.reset();
                latest = None;
            }
        }
        assert_eq!(u64::from(budget.local().peek(subject).remaining()), model.remaining());
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        10 => prop_oneof![Just(1), 1..5_u32].prop_map(Step::Charge),
        5 => (0..30_u64).prop_map(Step::Wait),
        2 => Just(Step::RefundLatest),
        1 => Just(Step::Reset),
    ];
    prop::collection::vec(step, 1..120)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 150, failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_window_matches_its_model(limit in 1..9_u64, per in 1..100_u64, steps in steps()) {
        let table = format!("limit = {limit}; per = '{per}ms'; capacity = 1");
        compare(&table, Window { limit, per, costs: vec![], age: 0 }, steps);
    }

    #[test]
    fn a_bucket_matches_its_model(limit in 1..9_u64, per in 1..100_u64, burst in 0..9_u64, steps in steps()) {
        let table = format!("limit = {limit}; per = '{per}ms'; burst = {burst}; capacity = 1");
        compare(&table, Bucket { limit, per, burst, queue: vec![] }, steps);
    }
}
