//! Whether the store is up, and what operators are told about it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use harmony_support::meter;

use super::target::Target;
use crate::WhenDown;

pub(super) struct Health {
    /// While set, callers do not queue at all.
    down: AtomicBool,
    /// Outlasts `down`, so that a store that comes and goes earns one warning.
    in_outage: AtomicBool,
    evicts: AtomicBool,
    store: String,
    when_down: WhenDown,
    answered: meter::Counter,
    unanswered: meter::Counter,
    outages: meter::Counter,
}

impl Health {
    pub(super) fn new(target: &Target, when_down: WhenDown) -> Self {
        let calls =
            |outcome| meter::Counter::new("harmony_store_calls_total", &[("outcome", outcome)]);
        Self {
            down: AtomicBool::new(false),
            in_outage: AtomicBool::new(false),
            evicts: AtomicBool::new(false),
            store: target.to_string(),
            when_down,
            answered: calls("answered"),
            unanswered: calls("unanswered"),
            outages: meter::Counter::new("harmony_store_outages_total", &[]),
        }
    }

    pub(super) fn is_down(&self) -> bool {
        self.down.load(Relaxed)
    }

    pub(super) fn refuses_when_down(&self) -> bool {
        self.when_down == WhenDown::Refuse
    }

    pub(super) fn count_call(&self, answered: bool) {
        if answered { &self.answered } else { &self.unanswered }.increment();
    }

    pub(super) fn report_up(&self) {
        self.down.store(false, Relaxed);
        meter::gauge("harmony_store_up", &[], 1.0);
    }

    /// The store has stayed up for long enough to call an outage over.
    pub(super) fn report_steady(&self) {
        if self.in_outage.swap(false, Relaxed) {
            tracing::info!("the store is back, {}: counters and nonces are shared", self.store);
        }
    }

    pub(super) fn report_down(&self, cause: &str) {
        self.down.store(true, Relaxed);
        meter::gauge("harmony_store_up", &[], 0.0);
        if self.in_outage.swap(true, Relaxed) {
            tracing::debug!("the store is still down, {}: {cause:?}", self.store);
            return;
        }
        self.outages.increment();
        let effect = match self.when_down {
            WhenDown::Local => "this process counts in its own memory",
            WhenDown::Refuse => "budgets answer 503 and proofs fall back",
        };
        tracing::warn!("the store is down, {}: {cause:?}; until it is back, {effect}", self.store);
    }

    /// `policy` is one that may drop our keys, if any server has such a one.
    pub(super) fn report_eviction(&self, policy: Option<&str>) {
        let warned = self.evicts.swap(policy.is_some(), Relaxed);
        if let Some(policy) = policy.filter(|_| !warned) {
            tracing::warn!(
                "the store's maxmemory-policy is {}, so when full it silently drops counters \
                 and nonces: set it to noeviction",
                policy.escape_debug()
            );
        }
    }
}
