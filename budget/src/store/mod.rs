//! The shared store, as the rest of the crate sees it.

// Without the feature, transactions are still planned but nothing reads them.
#![cfg_attr(not(feature = "redis"), allow(dead_code, unused_variables))]

#[cfg(feature = "redis")]
mod redis;

use std::env;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use crate::count::Quota;
use crate::subject::CounterId;
use crate::{PolicyError, STORE_URL_VARIABLE, StoreRule};

/// Where replicas keep their counters and nonces.
pub(crate) trait Store: Send + Sync {
    /// Queues at once; the future only waits for the reply, on any executor.
    fn send(&self, transaction: Transaction) -> Pin<Box<dyn Future<Output = Reply> + Send>>;
}

/// All that one request asks of the store. A first claim stands even if the charge is refused.
#[derive(Clone, Debug)]
pub(crate) struct Transaction {
    pub(crate) claim: Option<Claim>,
    pub(crate) operation: Operation,
    /// Different counters. A charge has any number, and every other operation has one.
    pub(crate) entries: SmallVec<[Entry; 2]>,
}

/// A nonce, to be taken once among all replicas.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    pub(crate) token: [u8; 12],
    pub(crate) lifetime: Duration,
}

/// One caller's counter in one budget.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) budget: Arc<str>,
    pub(crate) id: CounterId,
    pub(crate) quota: Quota,
    /// How long the first charge that finds no room blocks the caller, or 0. A block lasts at
    /// least until there is room.
    pub(crate) block_ms: u64,
    /// For a bucket, the longest that it takes to drain on any tier that it may be on. Else 0.
    pub(crate) longest_ms: u64,
    /// Whether the other entries are charged even if this one has no room.
    pub(crate) shadow: bool,
}

/// What to do to the entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Peek,
    /// Charges every entry that is `done`, provided that all but the shadows are. Else none.
    Charge {
        cost: u32,
    },
    /// If it goes through, it lifts a block.
    Refund {
        cost: u32,
        ends: u64,
    },
    /// Lifts a block too.
    Reset,
}

/// How an entry stands after an operation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Answer {
    /// For a charge, whether this entry had room and was not blocked. For a refund or a reset,
    /// whether it went through.
    pub(crate) done: bool,
    /// When the counter ends, by the store's clock.
    pub(crate) ends: u64,
    pub(crate) left_ms: u64,
    pub(crate) amount: u64,
    /// What is left of a block, or 0.
    pub(crate) blocked_ms: u64,
}

impl Answer {
    /// For an entry that was not looked at, because another refuses.
    const UNTOUCHED: Self = Self { done: true, ends: 0, left_ms: 0, amount: 0, blocked_ms: 0 };
}

/// What became of a transaction.
#[derive(Clone, Debug)]
pub(crate) enum Reply {
    /// One answer for each entry, in order.
    Answered(SmallVec<[Answer; 2]>),
    /// The claim was taken before. Nothing was charged and no block was set.
    Replayed,
    /// The store is not answering, and the policy says to carry on in memory.
    Down,
    /// The store is not answering and the policy says to refuse, or too many calls are waiting.
    Unavailable,
}

/// Starts the store that `rule` names, without waiting for it to come up. Its metrics belong to
/// the limiter with that id.
pub(crate) fn open(
    rule: Option<&StoreRule>,
    limiter: u64,
) -> Result<Option<Arc<dyn Store>>, PolicyError> {
    match rule {
        #[cfg(feature = "redis")]
        Some(rule) => redis::start(rule, limiter).map(Some),
        #[cfg(not(feature = "redis"))]
        Some(rule) => check(rule).map(|()| None),
        None => {
            if url_from_env().is_some() {
                tracing::warn!(
                    "{STORE_URL_VARIABLE} is set, but counters stay in memory: to share them, add \
                     a [store] table with a prefix to the policy"
                );
            }
            Ok(None)
        }
    }
}

#[cfg(feature = "redis")]
pub(crate) use self::redis::{check, describe};

#[cfg(not(feature = "redis"))]
pub(crate) fn check(_: &StoreRule) -> Result<(), PolicyError> {
    Err(PolicyError::new(
        "this build has no shared store: enable the `redis` feature, or remove the table",
    ))
}

#[cfg(not(feature = "redis"))]
pub(crate) fn describe(_: &StoreRule) -> String {
    "Redis or Valkey".into()
}

fn url_from_env() -> Option<String> {
    let url = env::var_os(STORE_URL_VARIABLE)?.to_string_lossy().trim().to_owned();
    (!url.is_empty()).then_some(url)
}
