//! A budget in this process's memory: synchronous, with no runtime.

use std::fmt;

use harmony_proof::Clock;

use super::{Held, Ledger, Receipt};
use crate::count::{Counter, Standing};
use crate::subject::CounterId;
use crate::{Refusal, Subject};

/// The synchronous twin of [`Budget`](super::Budget). It never consults the shared store.
#[derive(Clone, Copy)]
pub struct LocalBudget<'a>(pub(super) &'a Ledger);

impl LocalBudget<'_> {
    /// Counts one attempt, or refuses it.
    #[inline]
    pub fn charge<'a>(self, subject: impl Into<Subject<'a>>) -> Result<Receipt, Refusal> {
        self.charge_cost(subject, 1)
    }

    /// Counts `cost` attempts, all or none.
    #[inline]
    pub fn charge_cost<'a>(
        self,
        subject: impl Into<Subject<'a>>,
        cost: u32,
    ) -> Result<Receipt, Refusal> {
        let subject = subject.into();
        let id = self.0.id_of(subject);
        if self.0.is_free(subject, cost) {
            return Ok(self.0.free_receipt(id, self.peek(subject)));
        }
        self.charge_id(id, cost)
    }

    /// Where `subject` stands, without counting.
    pub fn peek<'a>(self, subject: impl Into<Subject<'a>>) -> Standing {
        let (id, now) = (self.0.id_of(subject.into()), self.0.clock.coarse_ms());
        let (counter, _) = self.0.update(id, now, |_| None).unwrap_or_default();
        Standing { quota: self.0.quota_of(id), counter, now }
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

    #[inline]
    pub(crate) fn charge_id(self, id: CounterId, cost: u32) -> Result<Receipt, Refusal> {
        let quota = self.0.quota_of(id);
        let mut now = self.0.clock.coarse_ms();
        let mut exact = false;
        let outcome = loop {
            let Ok((counter, charged)) = self.0.update(id, now, |c| quota.charge(c, now, cost))
            else {
                break Err(self.0.over_capacity());
            };
            let standing = Standing { quota, counter, now };
            if charged {
                break Ok((Held::InMemory, standing));
            }
            // The coarse clock trails. Someone who waited as told must not be refused for
            // that, so a near miss is tried again at the exact time.
            if exact || quota.wait_ms(counter, now, cost) > Clock::COARSE_LAG_MS {
                break Err(self.0.rate_limited(id, standing, cost));
            }
            (now, exact) = (self.0.clock.monotonic_ms(), true);
        };
        self.0.conclude(id, cost, outcome)
    }
}

impl fmt::Debug for LocalBudget<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalBudget").field(&self.0.terms.name).finish()
    }
}
