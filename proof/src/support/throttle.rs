//! Keeping a repeated warning from flooding the log.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Clock;

const QUIET_MS: u64 = 60_000;

/// Lets one warning through a minute.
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
    pub fn is_open(&self, clock: &Clock) -> bool {
        clock.coarse_ms() >= self.quiet_until.load(Relaxed)
    }

    /// Whether to warn now. Of several threads that ask at once, one is told yes.
    pub fn allows(&self, clock: &Clock) -> bool {
        let now = clock.coarse_ms();
        let renew = |until| (now >= until).then_some(now + QUIET_MS);
        self.quiet_until.fetch_update(Relaxed, Relaxed, renew).is_ok()
    }
}
