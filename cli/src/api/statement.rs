//! `peek` and `reset`: where one caller stands, for the API and the command line alike.

use std::collections::BTreeMap;

use harmony_support::seconds_up;
use harmony_verifier::{Limiter, Refusal, Standing, Subject};
use serde::{Deserialize, Serialize};

use super::call::{Selection, Who};
use super::failure::Failure;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Action {
    Peek,
    Reset,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Statement {
    /// As the log names the caller. Empty if the policy has no budget.
    pub(crate) subject: String,
    /// Whether these are the store's counts, and not one process's.
    pub(crate) shared: bool,
    pub(crate) budgets: BTreeMap<String, Balance>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Balance {
    pub(crate) limit: u32,
    pub(crate) remaining: u32,
    pub(crate) reset: u64,
    pub(crate) blocked: bool,
    /// An email's other counter, once something of it is spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) known_devices: Option<Box<Balance>>,
}

impl Action {
    /// Fails unless the policy's store, if it has one, has answered for every budget.
    pub(crate) async fn run(self, limiter: &Limiter, of: &Selection) -> Result<Statement, Failure> {
        let account = of.subject.on_tier(of.tier.as_deref())?;
        let subject = account.as_ref().map_or(of.subject.subject(), Subject::from);
        let chosen = match &of.budget {
            Some(name) => vec![limiter.budget(name)?],
            None => limiter.budgets(),
        };
        let label = chosen.first().map(|budget| budget.subject_label(subject)).unwrap_or_default();
        let mut budgets = BTreeMap::new();
        for budget in chosen {
            if self == Self::Reset {
                budget.reset(subject).await.map_err(|_| Failure::StoreNotReached)?;
            }
            let mut balance = confirmed(budget.peek(subject).await)?;
            if let Who::Email(email) = &of.subject {
                let known = confirmed(budget.peek_known_devices(email).await)?;
                balance.known_devices = (known.remaining < known.limit).then(|| known.into());
            }
            budgets.insert(budget.name().into(), balance);
        }
        if self == Self::Reset {
            tracing::info!(caller = label, budget = of.budget, "a caller was reset");
        }
        Ok(Statement { subject: label, shared: limiter.has_store(), budgets })
    }
}

/// What this process remembers while the store is down is no answer.
fn confirmed(peeked: Result<Standing, Refusal>) -> Result<Balance, Failure> {
    let standing = peeked.ok().filter(|standing| !standing.store_was_unavailable());
    let standing = standing.ok_or(Failure::StoreNotReached)?;
    Ok(Balance {
        limit: standing.limit(),
        remaining: standing.remaining(),
        reset: seconds_up(standing.reset()),
        blocked: standing.is_blocked(),
        known_devices: None,
    })
}
