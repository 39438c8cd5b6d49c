//! One budget's live counters, as handlers use them.

mod ledger;
mod local;

use std::fmt;
use std::sync::Arc;

use arrayvec::ArrayString;

pub(crate) use ledger::Ledger;
pub use local::LocalBudget;

use crate::count::{Counter, Quota, Standing};
use crate::store::{Answer, Entry, Operation, Reply, Store, Transaction};
use crate::subject::CounterId;
use crate::{Refusal, Subject};

/// A budget's name. Inline, so that a refusal allocates nothing.
pub(crate) type Name = ArrayString<48>;

/// A budget as the policy defines it.
#[derive(Debug)]
pub(crate) struct Terms {
    pub(crate) name: Name,
    pub(crate) quota: Quota,
    pub(crate) account_quota: Option<Quota>,
    pub(crate) capacity: usize,
    pub(crate) shadow: bool,
}

/// One budget, from [`Limiter::budget`](crate::Limiter::budget). Clones share its counters.
///
/// These methods use the policy's store, or memory if it has none, so moving to Redis changes
/// no handler. They work on any executor. [`Budget::local`] has synchronous twins.
#[derive(Clone)]
pub struct Budget {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) store: Option<Arc<dyn Store>>,
}

impl Budget {
    /// The name in the policy.
    pub fn name(&self) -> &str {
        &self.ledger.terms.name
    }

    /// This budget in this process's memory alone, whether or not the policy has a store.
    #[inline]
    pub fn local(&self) -> LocalBudget<'_> {
        LocalBudget(&self.ledger)
    }

    /// Counts one attempt, or refuses it. A refused attempt is not counted.
    #[inline]
    pub fn charge<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
    ) -> impl Future<Output = Result<Receipt, Refusal>> {
        self.charge_cost(subject, 1)
    }

    /// Counts `cost` attempts, all or none. More than ever passes at once is always refused.
    #[inline]
    pub async fn charge_cost<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
        cost: u32,
    ) -> Result<Receipt, Refusal> {
        match self.store {
            None => self.local().charge_cost(subject, cost),
            // Boxed, so that the common case moves a small future.
            Some(_) => Box::pin(self.charge_in_store(subject.into(), cost)).await,
        }
    }

    /// Where `subject` stands, without counting.
    pub async fn peek<'a>(&self, subject: impl Into<Subject<'a>>) -> Result<Standing, Refusal> {
        let subject = subject.into();
        Ok(match self.ask(self.ledger.id_of(subject), Operation::Peek).await? {
            Some((_, standing)) => standing,
            None => self.local().peek(subject),
        })
    }

    /// Gives `subject` its whole budget back.
    pub async fn reset<'a>(&self, subject: impl Into<Subject<'a>>) -> Result<(), Refusal> {
        let subject = subject.into();
        self.ask(self.ledger.id_of(subject), Operation::Reset).await?;
        self.local().reset(subject);
        Ok(())
    }

    /// Undoes a charge, and says whether it did. It does not if the charge's window has closed
    /// or its attempts have leaked out, if the receipt is another budget's, or if the store
    /// that holds the charge is down.
    pub async fn refund(&self, receipt: Receipt) -> bool {
        match receipt.held {
            Held::InStore { ends } if receipt.ledger == self.ledger.id => {
                let refund = Operation::Refund { cost: receipt.cost, ends };
                matches!(self.ask(receipt.id, refund).await, Ok(Some((answer, _))) if answer.done)
            }
            _ => self.local().refund(receipt),
        }
    }

    async fn charge_in_store(&self, subject: Subject<'_>, cost: u32) -> Result<Receipt, Refusal> {
        if self.ledger.is_free(subject, cost) {
            // A free charge never fails.
            let standing = self.peek(subject).await.unwrap_or_else(|_| self.local().peek(subject));
            return Ok(self.ledger.free_receipt(self.ledger.id_of(subject), standing));
        }
        self.charge_id(self.ledger.id_of(subject), cost).await
    }

    pub(crate) async fn charge_id(&self, id: CounterId, cost: u32) -> Result<Receipt, Refusal> {
        let outcome = match self.ask(id, Operation::Charge { cost }).await {
            Ok(None) => return self.local().charge_id(id, cost),
            Ok(Some((answer, standing))) if answer.done => {
                Ok((Held::InStore { ends: answer.ends }, standing))
            }
            Ok(Some((_, standing))) => Err(self.ledger.rate_limited(id, standing, cost)),
            Err(refusal) => Err(refusal),
        };
        self.ledger.conclude(id, cost, outcome)
    }

    /// The store's answer, or `None` if memory is to answer instead.
    async fn ask(
        &self,
        id: CounterId,
        operation: Operation,
    ) -> Result<Option<(Answer, Standing)>, Refusal> {
        let Some(store) = &self.store else {
            return Ok(None);
        };
        let quota = self.ledger.quota_of(id);
        let Terms { name, shadow, .. } = self.ledger.terms;
        let entry = Entry { budget: name.as_str().into(), id, quota, block_ms: 0, shadow };
        let entries = [entry].into_iter().collect();
        let answer = match store.send(Transaction { claim: None, operation, entries }).await {
            Reply::Answered(answers) => answers[0],
            Reply::Unavailable if !shadow => return Err(Refusal::store_unavailable(name)),
            _ => return Ok(None),
        };
        // Memory follows the store, so that an outage does not hand everyone a fresh budget.
        // Only giving back may lower it: answers arrive in any order, and memory may have
        // counted on alone. If the table is full the store's answer stands all the same.
        let now = self.ledger.clock.coarse_ms();
        let counter = Counter::new(now + answer.left_ms, answer.amount);
        let gives_back = matches!(operation, Operation::Refund { .. } | Operation::Reset);
        let _ = self.ledger.update(id, now, |known| {
            (gives_back || quota.level(counter, now) >= quota.level(known, now)).then_some(counter)
        });
        Ok(Some((answer, Standing { quota, counter, now })))
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Budget").field(&self.name()).finish()
    }
}

/// Proof of a charge, good for one [`Budget::refund`]. Drop it to let the charge stand.
pub struct Receipt {
    ledger: u64,
    id: CounterId,
    cost: u32,
    held: Held,
    standing: Standing,
}

/// Where a charge was counted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Held {
    Nowhere,
    InMemory,
    /// With the counter's end by the store's clock, which identifies the window.
    InStore {
        ends: u64,
    },
}

impl Receipt {
    /// Where the subject stood just after the charge.
    pub fn standing(&self) -> Standing {
        self.standing
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("cost", &self.cost).finish_non_exhaustive()
    }
}
