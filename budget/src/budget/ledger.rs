//! What a budget keeps in memory, and how it reports its decisions.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ahash::RandomState;
use harmony_proof::Clock;
use harmony_support::{Throttle, meter, upkeep};

use super::{Held, Receipt, Terms};
use crate::address::{Group, Grouping};
use crate::count::{Counter, Full, Quota, Standing, Table};
use crate::subject::CounterId;
use crate::{Refusal, Subject};

const SWEEP_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Ledger {
    /// Unique in the process.
    pub(crate) id: u64,
    pub(crate) terms: Terms,
    pub(crate) clock: Clock,
    pub(crate) grouping: Arc<Grouping>,
    // Two tables, so that a flood of addresses does not keep signed-in accounts out. Each is
    // made at first use: most budgets need only one.
    addresses: OnceLock<Table>,
    keys: OnceLock<Table>,
    /// Keyed, so that nobody can search for a text that shares another's 64-bit table key.
    shortener: RandomState,
    admitted: meter::Counter,
    refused: [meter::Counter; Refusal::CODES.len()],
    full_warning: Throttle,
}

impl Ledger {
    pub(crate) fn new(terms: Terms, clock: Clock, grouping: Arc<Grouping>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let decisions = |outcome| {
            let shadow = if terms.shadow { "true" } else { "false" };
            let labels =
                [("budget", terms.name.as_str()), ("outcome", outcome), ("shadow", shadow)];
            meter::Counter::new("harmony_budget_decisions_total", &labels)
        };
        let ledger = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            admitted: decisions("admitted"),
            refused: Refusal::CODES.map(decisions),
            terms,
            clock,
            grouping,
            addresses: OnceLock::new(),
            keys: OnceLock::new(),
            shortener: RandomState::new(),
            full_warning: Throttle::default(),
        });
        upkeep::every(SWEEP_EVERY, &ledger, |ledger| ledger.sweep());
        ledger
    }

    #[inline(always)]
    pub(crate) fn id_of(&self, subject: Subject<'_>) -> CounterId {
        subject.id(|address| self.grouping.group(address))
    }

    #[inline]
    pub(super) fn quota_of(&self, id: CounterId) -> Quota {
        match id {
            CounterId::Account(_) => self.terms.account_quota.unwrap_or(self.terms.quota),
            _ => self.terms.quota,
        }
    }

    /// Whether there is nothing to count: no cost, or an exempt address.
    #[inline(always)]
    pub(super) fn is_free(&self, subject: Subject<'_>, cost: u32) -> bool {
        cost == 0
            || matches!(subject, Subject::Address(address) if self.grouping.is_exempt(address))
    }

    #[inline(always)]
    pub(super) fn update(
        &self,
        id: CounterId,
        now: u64,
        change: impl Fn(Counter) -> Option<Counter>,
    ) -> Result<(Counter, bool), Full> {
        let capacity = self.terms.capacity;
        let (table, key) = match id {
            CounterId::Address(group) => {
                let new = || Table::new(capacity, |key| Group(key).ipv6_network());
                (self.addresses.get_or_init(new), group.0)
            }
            CounterId::Account(digest) | CounterId::Key(digest) => {
                let new = || Table::new(capacity, |_| None);
                (self.keys.get_or_init(new), self.shortener.hash_one(digest))
            }
        };
        table.update(key, now, change)
    }

    /// Reports the outcome of a charge and turns it into the caller's answer.
    #[inline(always)]
    pub(super) fn conclude(
        &self,
        id: CounterId,
        cost: u32,
        outcome: Result<(Held, Standing), Refusal>,
    ) -> Result<Receipt, Refusal> {
        match outcome {
            Ok((held, standing)) => {
                self.admitted.increment();
                Ok(Receipt { ledger: self.id, id, cost, held, standing })
            }
            Err(refusal) => {
                let standing = refusal.standing();
                self.refuse(refusal)?;
                let (quota, counter) = (self.quota_of(id), Counter::default());
                Ok(self.free_receipt(id, standing.unwrap_or(Standing { quota, counter, now: 0 })))
            }
        }
    }

    /// Reports a refusal and passes it on, unless this is a shadow budget.
    #[inline]
    pub(crate) fn refuse(&self, refusal: Refusal) -> Result<(), Refusal> {
        self.refused[refusal.index()].increment();
        if self.terms.shadow { Ok(()) } else { Err(refusal) }
    }

    pub(super) fn free_receipt(&self, id: CounterId, standing: Standing) -> Receipt {
        Receipt { ledger: self.id, id, cost: 0, held: Held::Nowhere, standing }
    }

    #[inline]
    pub(super) fn rate_limited(&self, id: CounterId, standing: Standing, cost: u32) -> Refusal {
        // A handler key's counts would tell the caller about someone else's traffic.
        let shows_counts = !matches!(id, CounterId::Key(_));
        Refusal::rate_limited(self.terms.name, standing, cost, shows_counts)
    }

    #[cold]
    pub(super) fn over_capacity(&self) -> Refusal {
        if self.full_warning.allows(self.clock.coarse_ms()) {
            tracing::warn!(
                budget = self.terms.name.as_str(),
                "no slot for a new caller: the table is full, or the caller's IPv6 network has \
                 used its share; unless this is a flood, raise the budget's `capacity`"
            );
        }
        Refusal::over_capacity(self.terms.name)
    }

    fn sweep(&self) {
        for (kind, table) in [("addresses", &self.addresses), ("keys", &self.keys)] {
            let Some(table) = table.get() else { continue };
            table.sweep(self.clock.coarse_ms());
            let labels = [("budget", self.terms.name.as_str()), ("table", kind)];
            meter::gauge("harmony_budget_counters", &labels, table.len() as f64);
            meter::gauge("harmony_budget_capacity", &labels, self.terms.capacity as f64);
        }
    }
}
