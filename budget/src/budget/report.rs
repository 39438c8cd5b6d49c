//! What operators are told of one budget.

use harmony_support::{Throttle, meter};

use crate::respond::{Refusal, RefusalKind};
use crate::rules::Rule;

pub(super) struct Report {
    admitted: meter::Counter,
    refused: [meter::Counter; Refusal::CODES.len()],
    full_warning: Throttle,
    tier_warning: std::sync::Once,
}

impl Report {
    pub(super) fn new(rule: &Rule) -> Self {
        let decisions = |outcome| {
            let shadow = if rule.shadow { "true" } else { "false" };
            let labels = [("budget", &*rule.name), ("outcome", outcome), ("shadow", shadow)];
            meter::Counter::new("harmony_budget_decisions_total", &labels)
        };
        Self {
            admitted: decisions("admitted"),
            refused: Refusal::CODES.map(decisions),
            full_warning: Throttle::new(),
            tier_warning: std::sync::Once::new(),
        }
    }

    #[inline]
    pub(super) fn admitted(&self) {
        self.admitted.increment();
    }

    pub(super) fn refused(&self, rule: &Rule, kind: RefusalKind, now: u64) {
        self.refused[kind as usize].increment();
        if kind == RefusalKind::OverCapacity && self.full_warning.allows(now) {
            tracing::warn!(
                budget = &*rule.name,
                "no slot for a new caller: the table is full, or the caller's IPv6 network has \
                 used its share; unless this is a flood, raise the budget's `capacity`"
            );
        }
    }

    pub(super) fn unknown_tier(&self, rule: &Rule, tier: &str) {
        let mut is_first = false;
        self.tier_warning.call_once(|| is_first = true);
        if is_first {
            tracing::warn!(
                budget = &*rule.name,
                "no tier is named {:?}, so such accounts get the budget's own numbers: add it to \
                 the budget's `tiers`",
                format!("{tier:.48}")
            );
        }
    }

    pub(super) fn table(rule: &Rule, table: &str, len: usize) {
        let labels = [("budget", &*rule.name), ("table", table)];
        meter::gauge("harmony_budget_counters", &labels, len as f64);
        meter::gauge("harmony_budget_capacity", &labels, rule.capacity as f64);
    }
}
