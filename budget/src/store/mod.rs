//! The shared store, as the rest of the crate sees it.

#[cfg(not(feature = "redis"))]
mod absent;
#[cfg(feature = "redis")]
mod redis;

use std::env;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

#[cfg(not(feature = "redis"))]
pub(crate) use self::absent::{Store, check, describe};
#[cfg(feature = "redis")]
pub(crate) use self::redis::{Store, check, describe};
use crate::{PolicyError, STORE_URL_VARIABLE, StoreRule};

/// Something to do to one counter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Peek,
    Charge { cost: u32 },
    Refund { cost: u32, ends: u64 },
    Reset,
}

/// How a counter stands after an operation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Answer {
    /// Whether the charge, refund or claim went through.
    pub(crate) done: bool,
    /// When the counter ends, by the store's clock.
    pub(crate) ends: u64,
    pub(crate) left_ms: u64,
    pub(crate) amount: u64,
}

/// The outcome of claiming a token once among all replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// Nobody is known to have claimed it: the store says so, or it is down and the policy
    /// says to carry on.
    First,
    /// It was claimed before.
    Again,
    /// The store is down and the policy says to refuse.
    Unavailable,
}

impl Store {
    pub(crate) fn open(rule: Option<&StoreRule>) -> Result<Option<Self>, PolicyError> {
        if rule.is_none() && url_from_env().is_some() {
            tracing::warn!(
                "{STORE_URL_VARIABLE} is set, but counters stay in memory: to share them, add a \
                 [store] table with a prefix to the policy"
            );
        }
        rule.map(Self::start).transpose()
    }
}

fn url_from_env() -> Option<String> {
    let url = env::var_os(STORE_URL_VARIABLE)?.to_string_lossy().trim().to_owned();
    (!url.is_empty()).then_some(url)
}

/// Runs a future that does not reach the store, and so has nothing to wait for. This lets the
/// synchronous and asynchronous interfaces share their logic.
#[inline]
pub fn at_once<F: Future>(future: F) -> F::Output {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("only the store waits"),
    }
}
