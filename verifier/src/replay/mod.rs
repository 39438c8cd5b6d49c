//! The replay cache and its horizon.
//!
//! A bounded cache must forget. This one refuses whatever is stamped at or before the newest
//! proof that it has forgotten, so forgetting never lets a replay in. Overload only shortens
//! the window, and fresh proofs, which are milliseconds old, still pass.

use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use ahash::RandomState;
use harmony_proof::{MAX_AGE_MS, MAX_LEAD_MS, Nonce, Reason, Timestamp};
use harmony_support::Lock;
use lru::LruCache;

/// Growing or emptying a shard of this size takes well under a millisecond.
const SHARD_SIZE: usize = 2048;

/// No stamp that was accepted is further ahead than this, unless the clock has since stepped
/// back by more than a proof's whole life. A smaller bound would let replays through after a
/// small step, or when a thread acts on a time that it read a moment ago.
const BEYOND_BELIEF_MS: i64 = MAX_AGE_MS + MAX_LEAD_MS;

/// Nonces and their stamps, in order of arrival.
type Claims = LruCache<(u64, u32), Timestamp, RandomState>;

#[derive(Debug)]
pub(crate) struct ReplayCache {
    shards: Box<[Shard]>,
    sharder: RandomState,
    /// Raised under the lock of the shard that forgets, and read under the lock of the shard
    /// that claims. A replay meets the same shard, so it finds the nonce or the new horizon.
    horizon: AtomicI64,
    /// How far after a start the first horizon lies.
    start_margin_ms: i64,
}

#[derive(Debug)]
#[repr(align(64))]
struct Shard(Lock<Claims>);

impl ReplayCache {
    pub(crate) fn new(capacity: NonZeroUsize, strict_start: bool, now: Timestamp) -> Self {
        let count = capacity.get().div_ceil(SHARD_SIZE).next_power_of_two();
        let each = NonZeroUsize::new(capacity.get() / count).unwrap_or(NonZeroUsize::MIN);
        // An earlier process may have accepted anything stamped before this one began, and
        // anything up to the tolerated lead after that.
        let start_margin_ms = if strict_start { MAX_LEAD_MS } else { -1 };
        Self {
            shards: (0..count).map(|_| Shard(Lock::new(empty_lru(each)))).collect(),
            sharder: RandomState::new(),
            horizon: AtomicI64::new(now.0 + start_margin_ms),
            start_margin_ms,
        }
    }

    /// Checks 10 and 11. Only for a proof whose MAC has passed.
    #[inline]
    pub(crate) fn claim(
        &self,
        nonce: Nonce,
        issued: Timestamp,
        now: Timestamp,
    ) -> Result<(), Reason> {
        let [a, b, c, d, rest @ ..] = nonce.to_bytes();
        let key = (u64::from_ne_bytes(rest), u32::from_ne_bytes([a, b, c, d]));
        let shard = self.sharder.hash_one(key) as usize & (self.shards.len() - 1);
        let mut claims = self.shards[shard].0.lock();

        let horizon = self.horizon(now);
        if issued <= horizon {
            return Err(Reason::BeforeHorizon { issued, horizon });
        }
        if claims.contains(&key) {
            return Err(Reason::Replayed);
        }
        if let Some((_, evicted)) = claims.push(key, issued) {
            self.forget(evicted, now);
        }
        Ok(())
    }

    /// Drops what has expired, and returns how many nonces are left.
    pub(crate) fn sweep(&self, now: impl Fn() -> Timestamp) -> usize {
        let sweep = |Shard(claims): &Shard| {
            let (mut claims, now) = (claims.lock(), now());
            let is_over =
                |stamp: Timestamp| now.since(stamp) > MAX_AGE_MS || is_beyond_belief(stamp, now);
            while let Some((_, &oldest)) = claims.peek_lru()
                && is_over(oldest)
            {
                claims.pop_lru();
                self.forget(oldest, now);
                if claims.is_empty() {
                    *claims = empty_lru(claims.cap());
                }
            }
            claims.len()
        };
        // Now, while a horizon left by a wrong clock is still far enough ahead to be told.
        self.horizon(now());
        self.shards.iter().map(sweep).sum()
    }

    /// The horizon. One left far ahead by a clock that has been corrected starts afresh.
    #[inline]
    fn horizon(&self, now: Timestamp) -> Timestamp {
        let as_at_start = |horizon| {
            is_beyond_belief(Timestamp(horizon), now).then_some(now.0 + self.start_margin_ms)
        };
        Timestamp(match self.horizon.fetch_update(SeqCst, SeqCst, as_at_start) {
            Ok(_) => now.0 + self.start_margin_ms,
            Err(unchanged) => unchanged,
        })
    }

    #[inline]
    fn forget(&self, stamp: Timestamp, now: Timestamp) {
        // Reading first spares the other cores: the horizon moves once a millisecond at most.
        if stamp.0 > self.horizon.load(SeqCst) && !is_beyond_belief(stamp, now) {
            self.horizon.fetch_max(stamp.0, SeqCst);
        }
    }
}

#[inline]
fn is_beyond_belief(stamp: Timestamp, now: Timestamp) -> bool {
    stamp.since(now) > BEYOND_BELIEF_MS
}

/// A cache that takes memory as it fills, where `LruCache::new` would take it all at once.
pub(crate) fn empty_lru<K: Hash + Eq, V>(capacity: NonZeroUsize) -> LruCache<K, V, RandomState> {
    let mut cache = LruCache::unbounded_with_hasher(RandomState::new());
    cache.resize(capacity);
    cache
}

#[cfg(test)]
mod tests;
