//! All of one caller's budgets at once, for whoever must explain or lift a refusal.

use crate::budget::Budget;
use crate::count::Standing;
use crate::limiter::Limiter;
use crate::respond::{Refusal, RefusalKind};
use crate::subject::Subject;

/// Where one caller stands with one budget, on every counter that can refuse them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Balance {
    /// The caller's counter. For an email, that is the one that strangers can spend.
    pub standing: Standing,
    /// An email's counter for the devices that have logged in with it, once some of it is spent.
    pub known_devices: Option<Standing>,
}

impl Limiter {
    /// Where `subject` stands with each budget, by name and in the order of the policy. Nothing
    /// is counted.
    ///
    /// ```
    /// use std::time::Duration;
    /// use harmony_budget::{BudgetRule, Email, Limiter, Policy};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let hourly = BudgetRule::new(3, Duration::from_secs(3600));
    /// let limiter = Limiter::new(Policy::new().budget("contact-email", hourly))?;
    /// let ada = Email("ada@example.org");
    /// limiter.budget("contact-email")?.charge(ada).await?;
    ///
    /// for (budget, balance) in limiter.peek(ada).await? {
    ///     assert_eq!((&*budget, balance.standing.remaining()), ("contact-email", 2));
    /// }
    /// limiter.reset(ada).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `store_unavailable` if the store was not reached, whatever `when_down` says.
    pub async fn peek<'a>(
        &self,
        subject: impl Into<Subject<'a>>,
    ) -> Result<Vec<(String, Balance)>, Refusal> {
        let (subject, mut balances) = (subject.into(), Vec::new());
        for budget in self.budgets() {
            balances.push((budget.name().into(), budget.balance(subject).await?));
        }
        Ok(balances)
    }

    /// Gives `subject` all of every budget back, and lifts its blocks. Without a store, that is
    /// in this process alone.
    ///
    /// # Errors
    ///
    /// `store_unavailable` for the first budget that the store did not reset. The others are
    /// still tried.
    pub async fn reset<'a>(&self, subject: impl Into<Subject<'a>>) -> Result<(), Refusal> {
        let (subject, mut outcome) = (subject.into(), Ok(()));
        for budget in self.budgets() {
            outcome = outcome.and(budget.reset(subject).await);
        }
        outcome
    }
}

impl Budget {
    /// [`Limiter::peek`] for this budget alone.
    ///
    /// # Errors
    ///
    /// `store_unavailable` if the store was not reached, whatever `when_down` says.
    pub async fn balance<'a>(&self, subject: impl Into<Subject<'a>>) -> Result<Balance, Refusal> {
        // What this process remembers while the store is down is no answer.
        let confirmed = |standing: Standing| match standing.store_was_unavailable() {
            true => Err(Refusal::new(&self.name().into(), RefusalKind::StoreUnavailable)),
            false => Ok(standing),
        };
        let subject = subject.into();
        let standing = confirmed(self.peek(subject).await?)?;
        let known = match subject {
            Subject::Email(email) => Some(confirmed(self.peek_known_devices(email).await?)?),
            _ => None,
        };
        Ok(Balance { standing, known_devices: known.filter(|it| it.remaining() < it.limit()) })
    }
}
