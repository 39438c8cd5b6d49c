//! Keeping a repeated warning from flooding the log.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const QUIET_MS: u64 = 60_000;

/// Lets one warning through a minute. Times are monotonic milliseconds.
#[derive(Debug, Default)]
pub struct Throttle {
    quiet_until: AtomicU64,
}

impl Throttle {
    /// One that has not warned yet.
    pub const fn new() -> Self {
        Self { quiet_until: AtomicU64::new(0) }
    }

    /// Whether [`Throttle::allows`] would say yes, without using it up.
    pub fn is_open(&self, now: u64) -> bool {
        now >= self.quiet_until.load(Relaxed)
    }

    /// Whether to warn now. Of several threads that ask at once, one is told yes.
    pub fn allows(&self, now: u64) -> bool {
        let renew = |until| (now >= until).then_some(now + QUIET_MS);
        self.quiet_until.fetch_update(Relaxed, Relaxed, renew).is_ok()
    }
}
