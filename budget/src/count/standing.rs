//! A counter as read at one moment.

use std::time::Duration;

use super::quota::{Counter, Quota};

/// Where one caller stands with one budget.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub(crate) quota: Quota,
    pub(crate) counter: Counter,
    pub(crate) now: u64,
    pub(crate) blocked_until: u64,
    pub(crate) store_was_unavailable: bool,
}

impl Standing {
    /// How many attempts pass at once when nothing is spent: the limit, or `burst + 1`.
    pub fn limit(&self) -> u32 {
        self.quota.room
    }

    /// How many attempts would pass now.
    pub fn remaining(&self) -> u32 {
        if self.is_blocked() { 0 } else { self.quota.remaining(self.counter, self.now) }
    }

    /// How long until the whole budget is back.
    pub fn reset(&self) -> Duration {
        Duration::from_millis(self.counter.ends().max(self.blocked_until).saturating_sub(self.now))
    }

    /// Whether the budget's `block` holds the caller.
    #[inline]
    pub fn is_blocked(&self) -> bool {
        self.blocked_until > self.now
    }

    /// Whether the policy's store could not be reached, so that this is only what this process
    /// remembers. The store may hold a higher count.
    pub fn store_was_unavailable(&self) -> bool {
        self.store_was_unavailable
    }

    #[inline]
    pub(crate) fn new(quota: Quota, counter: Counter, now: u64) -> Self {
        Self { quota, counter, now, blocked_until: 0, store_was_unavailable: false }
    }

    /// The counter after `cost` more attempts, or `None` if they are refused.
    #[inline(always)]
    pub(crate) fn charge(&self, cost: u32) -> Option<Counter> {
        self.quota.charge(self.counter, self.now, cost).filter(|_| !self.is_blocked())
    }

    /// Milliseconds until a refused `cost` passes.
    pub(crate) fn wait_ms(&self, cost: u32) -> u64 {
        let for_room = self.quota.wait_ms(self.counter, self.now, cost);
        for_room.max(self.blocked_until.saturating_sub(self.now))
    }
}
