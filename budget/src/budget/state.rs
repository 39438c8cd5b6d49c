//! A budget's rule joined to its counters: choosing a counter, and settling a charge of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use harmony_proof::Clock;
use harmony_support::upkeep;

use super::counters::Counters;
use super::outcome::{Held, Outcome, Receipt, Target};
use super::report::Report;
use super::watch::Watch;
use crate::count::Quota;
use crate::respond::{RateLimitFields, Refusal, RefusalKind};
use crate::rules::Rule;
use crate::store::Store;
use crate::subject::{CounterId, Subject};

const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// What the budgets of one limiter share.
pub(crate) struct Shared {
    pub(crate) clock: Clock,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) fields: RateLimitFields,
    pub(crate) watch: Watch,
}

pub(crate) struct State {
    /// Unique in the process.
    pub(crate) id: u64,
    pub(crate) rule: Arc<Rule>,
    pub(crate) shared: Arc<Shared>,
    pub(super) counters: Counters,
    report: Report,
}

impl State {
    pub(crate) fn new(rule: Arc<Rule>, shared: Arc<Shared>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (counters, report) = (Counters::new(rule.capacity), Report::new(&rule));
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let state = Arc::new(Self { id, rule, shared, counters, report });
        upkeep::every(SWEEP_EVERY, &state, |state| {
            state.counters.sweep(state.now(), |table, len| Report::table(&state.rule, table, len));
        });
        state
    }

    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.shared.clock.coarse_ms()
    }

    #[inline(always)]
    pub(crate) fn target(&self, subject: Subject<'_>) -> Target {
        let quota = match subject {
            Subject::Account(_) => self.account_quota(None),
            Subject::Verified(account) => self.account_quota(account.tier.as_deref()),
            _ => self.rule.quota,
        };
        self.target_at(subject.id(&self.rule.grouping), quota)
    }

    #[inline(always)]
    pub(crate) fn target_at(&self, id: CounterId, quota: Quota) -> Target {
        let block_ms = if id.may_be_blocked() { self.rule.block_ms } else { 0 };
        let rate_varies = id.may_have_a_tier() && quota.is_leaky() && !self.rule.tiers.is_empty();
        Target { id, quota, block_ms, rate_varies }
    }

    /// Every counter of `subject`: an email has a second, for its known devices.
    pub(super) fn targets(&self, subject: Subject<'_>) -> impl Iterator<Item = Target> + use<> {
        let known = match subject {
            Subject::Email(email) => Some(CounterId::known(email.into())),
            _ => None,
        };
        let known = known.map(|id| self.target_at(id, self.rule.quota));
        [self.target(subject)].into_iter().chain(known)
    }

    /// The counter that a handler's charge goes to, and the cost, which is 0 for an exempt address.
    #[inline(always)]
    pub(super) fn plan(&self, subject: Subject<'_>, cost: u32) -> (Target, u32) {
        let target = self.target(subject);
        let (Subject::Address(address), CounterId::Address(group)) = (subject, target.id) else {
            return (target, cost);
        };
        self.shared.watch.notice(group, address);
        (target, if self.rule.grouping.is_exempt(address) { 0 } else { cost })
    }

    /// Reports what became of a charge, and makes the caller's answer of it.
    #[inline(always)]
    pub(crate) fn settle(
        &self,
        id: CounterId,
        cost: u32,
        outcome: Outcome,
    ) -> Result<Receipt, Refusal> {
        let Outcome { standing, held, refusal } = outcome;
        match refusal {
            Some(kind @ RefusalKind::RateLimited) => {
                self.refuse(kind).map_err(|it| it.spent(standing, cost, id.shows_counts()))?;
            }
            Some(kind) => self.refuse(kind)?,
            None if held != Held::Nowhere => self.report.admitted(),
            None => {}
        }
        let fields = if self.rule.shadow { RateLimitFields::Off } else { self.shared.fields };
        let name = (fields == RateLimitFields::Draft).then(|| Arc::clone(&self.rule.name));
        Ok(Receipt { budget: self.id, id, cost, held, standing, fields, name })
    }

    /// Reports a refusal, and makes it unless this is a shadow budget.
    pub(crate) fn refuse(&self, kind: RefusalKind) -> Result<(), Refusal> {
        self.report.refused(&self.rule, kind, self.now());
        if self.rule.shadow { Ok(()) } else { Err(Refusal::new(&self.rule.name, kind)) }
    }

    fn account_quota(&self, tier: Option<&str>) -> Quota {
        let rule = &*self.rule;
        let Some(tier) = tier.filter(|_| !rule.tiers.is_empty()) else {
            return rule.account_quota.unwrap_or(rule.quota);
        };
        rule.tiers.get(tier).copied().unwrap_or_else(|| {
            self.report.unknown_tier(rule, tier);
            rule.quota
        })
    }
}
