//! Each example, with its framework's own client or server.

mod actix;
mod grpc;
mod tower_http;

use std::time::Duration;

use harmony_verifier::testing::{ManualClock, TestBff};
use harmony_verifier::{BudgetRule, Limiter, Policy, Verifier};

const ADA: &str = "203.0.113.7";
const BOB: &str = "198.51.100.23";

fn per_minute(limit: u32) -> BudgetRule {
    BudgetRule::new(limit, Duration::from_secs(60))
}

/// A verifier that allows two calls of `route` a minute, and a BFF that it believes.
fn two_calls_of(route: &str) -> (Verifier, TestBff) {
    let clock = ManualClock::new().clock();
    let policy = Policy::new().budget("calls", per_minute(2).routes([route]));
    let limiter = Limiter::builder(policy).clock(clock.clone()).build().unwrap();
    let bff = TestBff::new(clock);
    (Verifier::new(bff.keys(), limiter), bff)
}
