//! All of one caller's budgets at once, for whoever must explain or lift a refusal.

use crate::count::Standing;
use crate::limiter::Limiter;
use crate::respond::{Refusal, RefusalKind};
use crate::subject::Subject;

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
    /// for (budget, standing) in limiter.peek(ada).await? {
    ///     assert_eq!((&*budget, standing.remaining()), ("contact-email", 2));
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
    ) -> Result<Vec<(String, Standing)>, Refusal> {
        let (subject, mut standings) = (subject.into(), Vec::new());
        for budget in self.budgets() {
            let standing = budget.peek(subject).await?;
            if standing.store_was_unavailable() {
                return Err(Refusal::new(&budget.name().into(), RefusalKind::StoreUnavailable));
            }
            standings.push((budget.name().into(), standing));
        }
        Ok(standings)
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
