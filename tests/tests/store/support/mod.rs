//! What the store's tests have in common.

mod replica;
mod servers;
mod stand_in;

use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use harmony_budget::{Budget, BudgetRule, Limiter, Policy, StoreRule, Subject, WhenDown};
use harmony_tests::eventually;

pub(crate) use self::replica::Replica;
pub(crate) use self::servers::{Cluster, PROGRAMS, Sentinels, Server};
pub(crate) use self::stand_in::StandIn;

pub(crate) const HOUR: Duration = Duration::from_secs(3600);

/// For whatever is not being timed: long enough for a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// How long a replica repeats a refusal without asking the store.
pub(crate) const REMEMBERED: Duration = Duration::from_secs(1);

/// A store that never falls back on memory, where a test could pass without it.
pub(crate) fn strict(url: &str) -> StoreRule {
    StoreRule::new(url, "test").timeout(PATIENCE).when_down(WhenDown::Refuse)
}

/// A limiter whose `login` budget is 8 an hour.
pub(crate) fn limiter(store: StoreRule) -> Limiter {
    let login = BudgetRule::new(8, HOUR).routes(["POST /login"]);
    Limiter::new(Policy::new().budget("login", login).store(store)).unwrap()
}

/// The `login` budget of a new [`limiter`].
pub(crate) fn login(store: StoreRule) -> Budget {
    limiter(store).budget("login").unwrap()
}

/// An address that has not called before.
pub(crate) fn newcomer() -> IpAddr {
    static NEXT: AtomicU32 = AtomicU32::new(0x0a00_0000);
    NEXT.fetch_add(1, Relaxed).to_be_bytes().into()
}

/// How many of `attempts` pass. The others must be refused as over the limit.
pub(crate) async fn admitted<'a>(
    budget: &Budget,
    subject: impl Into<Subject<'a>>,
    attempts: u32,
) -> u32 {
    let (subject, mut admitted) = (subject.into(), 0);
    for _ in 0..attempts {
        match budget.charge(subject).await {
            Ok(_) => admitted += 1,
            Err(refusal) => assert_eq!(refusal.code(), "rate_limited"),
        }
    }
    admitted
}

pub(crate) async fn remaining<'a>(budget: &Budget, subject: impl Into<Subject<'a>>) -> u32 {
    budget.peek(subject).await.unwrap().remaining()
}

/// Waits until `there` sees what is charged `here`, for enough visitors to reach every shard.
pub(crate) async fn shared_within(within: Duration, here: &Budget, there: &Budget) {
    let is_shared = async || {
        for visitor in std::iter::repeat_with(newcomer).take(30) {
            let _ = here.charge(visitor).await;
            if !there.peek(visitor).await.is_ok_and(|seen| seen.remaining() < seen.limit()) {
                return false;
            }
        }
        true
    };
    eventually(within, "the replicas share their counts", is_shared).await;
}
