//! A budget in this process's memory: synchronous, with no runtime.

use std::fmt;

use harmony_proof::Clock;

use super::{Held, Ledger, Receipt};
use crate::count::{Counter, Full, Standing};
use crate::subject::CounterId;
use crate::{Refusal, Subject};

/// The synchronous twin of [`Budget`](super::Budget). It never consults the shared store.
#[derive(Clone, Copy)]
pub struct LocalBudget<'a>(pub(super) &'a Ledger);

impl LocalBudget<'_> {
    /// Counts one attempt, or refuses it.
    #[inline(always)]
    pub fn charge<'a>(self, subject: impl Into<Subject<'a>>) -> Result<Receipt, Refusal> {
        self.charge_cost(subject, 1)
    }

    /// Counts `cost` attempts, all or none.
    #[inline(always)]
    pub fn charge_cost<'a>(
        self,
        subject: impl Into<Subject<'a>>,
        cost: u32,
    ) -> Result<Receipt, Refusal> {
        let subject = subject.into();
        let id = self.0.id_of(subject);
        if self.0.is_free(subject, cost) {
            return Ok(self.0.free_receipt(id, self.peek_id(id)));
        }
        self.charge_id(id, cost)
    }

    /// Where `subject` stands, without counting.
    pub fn peek<'a>(self, subject: impl Into<Subject<'a>>) -> Standing {
        self.peek_id(self.0.id_of(subject.into()))
    }

    /// Gives `subject` its whole budget back.
    pub fn reset<'a>(self, subject: impl Into<Subject<'a>>) {
        let (id, now) = (self.0.id_of(subject.into()), self.0.clock.coarse_ms());
        // An ended counter needs no slot, so this cannot find the table full.
        let _ = self.0.update(id, now, |_| Some(Counter::default()));
    }

    /// Undoes a charge that was counted in memory, and says whether it did.
    pub fn refund(self, receipt: Receipt) -> bool {
        let Receipt { ledger, id, cost, held, standing } = receipt;
        let now = self.0.clock.coarse_ms();
        let refund = |counter| standing.quota.refund(counter, now, cost, standing.counter.ends());
        ledger == self.0.id
            && held == Held::InMemory
            && matches!(self.0.update(id, now, refund), Ok((_, true)))
    }

    #[inline(always)]
    pub(crate) fn charge_id(self, id: CounterId, cost: u32) -> Result<Receipt, Refusal> {
        match self.try_charge(id, cost, self.0.clock.coarse_ms()) {
            Ok((standing, true)) => self.0.conclude(id, cost, Ok((Held::InMemory, standing))),
            refused => self.reconsider(id, cost, refused),
        }
    }

    fn peek_id(self, id: CounterId) -> Standing {
        let now = self.0.clock.coarse_ms();
        let (counter, _) = self.0.update(id, now, |_| None).unwrap_or_default();
        Standing { quota: self.0.quota_of(id), counter, now }
    }

    #[inline(always)]
    fn try_charge(self, id: CounterId, cost: u32, now: u64) -> Result<(Standing, bool), Full> {
        let quota = self.0.quota_of(id);
        let (counter, charged) = self.0.update(id, now, |old| quota.charge(old, now, cost))?;
        Ok((Standing { quota, counter, now }, charged))
    }

    /// The coarse clock trails. Someone who waited as told must not be refused for that, so a
    /// near miss is tried again at the exact time.
    fn reconsider(
        self,
        id: CounterId,
        cost: u32,
        mut attempt: Result<(Standing, bool), Full>,
    ) -> Result<Receipt, Refusal> {
        if let Ok((Standing { quota, counter, now }, _)) = attempt
            && quota.wait_ms(counter, now, cost) <= Clock::COARSE_LAG_MS
        {
            attempt = self.try_charge(id, cost, self.0.clock.monotonic_ms());
        }
        let outcome = match attempt {
            Ok((standing, true)) => Ok((Held::InMemory, standing)),
            Ok((standing, false)) => Err(self.0.rate_limited(id, standing, cost)),
            Err(Full) => Err(self.0.over_capacity()),
        };
        self.0.conclude(id, cost, outcome)
    }
}

impl fmt::Debug for LocalBudget<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalBudget").field(&self.0.terms.name).finish()
    }
}
