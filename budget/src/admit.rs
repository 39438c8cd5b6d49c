//! Admitting a request: find its budgets, then charge the caller to each.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;

use crate::budget::{Ledger, Name};
use crate::request::{full_path, peer};
use crate::route::Matches;
use crate::store::at_once;
use crate::subject::CounterId;
use crate::{Account, Budget, Limiter, PolicyError, Refusal, Standing, Subject, WhenUnknown};

impl Limiter {
    /// Charges a request to every budget that it matches. `Ok(None)` if it matches none.
    ///
    /// The [`Peer`](crate::Peer) and any [`Account`] come from the request's extensions.
    pub async fn admit(&self, request: &Parts) -> Result<Option<Admitted>, Refusal> {
        self.bill(request.method.as_str(), full_path(request)).charge_request(request).await
    }

    /// The budgets that a request with this method and path pays. The path is as sent,
    /// without the query.
    #[inline]
    pub fn bill(&self, method: &str, path: &str) -> Bill<'_> {
        self.empty_bill().and(method, path)
    }

    /// A bill for the budget of that name, whatever the route.
    #[doc(hidden)]
    pub fn bill_for(&self, budget: &str) -> Result<Bill<'_>, PolicyError> {
        let mut bill = self.empty_bill();
        bill.budgets.push(self.place_of(budget)?);
        Ok(bill)
    }

    pub(crate) fn empty_bill(&self) -> Bill<'_> {
        Bill { limiter: self, budgets: Matches::new() }
    }
}

/// The budgets that one request pays, in the order written.
#[derive(Debug)]
#[must_use]
pub struct Bill<'a> {
    pub(crate) limiter: &'a Limiter,
    pub(crate) budgets: Matches,
}

impl Bill<'_> {
    /// Adds the budgets of another name for the same request, as when a framework has
    /// rewritten its path. Each budget is still paid once.
    #[inline]
    pub fn and(mut self, method: &str, path: &str) -> Self {
        self.limiter.0.routes.add_matches(method, path, &mut self.budgets);
        self
    }

    /// Whether no budget applies.
    pub fn is_empty(&self) -> bool {
        self.budgets.is_empty()
    }

    /// The names of its budgets, in the order charged.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.each().map(Budget::name)
    }

    /// Charges each budget until one refuses; those before it stay charged. `Ok(None)` if
    /// there are none.
    pub async fn charge(self, caller: Caller<'_>) -> Result<Option<Admitted>, Refusal> {
        self.charge_in(caller, self.limiter.is_shared()).await
    }

    /// [`Bill::charge`] in this process's memory alone, without a runtime.
    pub fn charge_local(self, caller: Caller<'_>) -> Result<Option<Admitted>, Refusal> {
        at_once(self.charge_in(caller, false))
    }

    /// The refusal for a server that does not say who connected, if a budget needs to know.
    #[doc(hidden)]
    pub fn without_peer(self) -> Result<Option<Admitted>, Refusal> {
        let mut admitted = None;
        for Budget { ledger, .. } in self.each() {
            if !self.limiter.0.warned_of_no_peer.swap(true, Relaxed) {
                tracing::error!("{}", Refusal::NO_PEER);
            }
            ledger.refuse(Refusal::no_peer(ledger.terms.name))?;
            admitted = Some(Admitted { address: None, nearest: None });
        }
        Ok(admitted)
    }

    pub(crate) async fn charge_request(self, request: &Parts) -> Result<Option<Admitted>, Refusal> {
        if self.is_empty() {
            return Ok(None);
        }
        let Some(peer) = peer(request) else {
            return self.without_peer();
        };
        let address = self.limiter.address(peer, &request.headers);
        self.charge(Caller::new(address).account(request.extensions.get())).await
    }

    pub(crate) fn each(&self) -> impl Iterator<Item = &Budget> {
        let budgets = &self.limiter.0.budgets;
        self.budgets.iter().map(|&place| &budgets[usize::from(place)])
    }

    async fn charge_in(
        &self,
        caller: Caller<'_>,
        shared: bool,
    ) -> Result<Option<Admitted>, Refusal> {
        let mut admitted = Admitted { address: caller.address, nearest: None };
        for budget in self.each() {
            let Some(id) = self.payer(&budget.ledger, caller)? else { continue };
            let receipt = if shared {
                // Boxed, so that the common case moves a small future.
                Box::pin(budget.charge_id(id, 1)).await?
            } else {
                budget.local().charge_id(id, 1)?
            };
            if !budget.ledger.terms.shadow {
                admitted.note(budget.ledger.terms.name, receipt.standing());
            }
        }
        Ok((!self.is_empty()).then_some(admitted))
    }

    /// The counter that pays for `caller`, or `None` if the policy lets it pass uncounted.
    #[inline]
    fn payer(&self, ledger: &Ledger, caller: Caller<'_>) -> Result<Option<CounterId>, Refusal> {
        let account = caller.account.filter(|_| ledger.terms.account_quota.is_some());
        let subject = match (caller.address, account) {
            (Some(address), _) if caller.may_be_exempt && ledger.grouping.is_exempt(address) => {
                None
            }
            (_, Some(account)) => Some(Subject::Account(&account.0)),
            (Some(address), None) => Some(Subject::Address(address)),
            (None, None) => self.unknown_address(ledger).map(|()| None)?,
        };
        Ok(subject.map(|subject| ledger.id_of(subject)))
    }

    /// Never one counter for everyone behind the proxy: that is the lock-out again.
    #[cold]
    fn unknown_address(&self, ledger: &Ledger) -> Result<(), Refusal> {
        let (outcome, effect) = match self.limiter.0.when_unknown {
            WhenUnknown::Allow => (Ok(()), "are not limited by address"),
            WhenUnknown::Refuse => {
                (ledger.refuse(Refusal::address_unknown(ledger.terms.name)), "get 503")
            }
        };
        if !self.limiter.0.warned_of_unknown.swap(true, Relaxed) {
            tracing::warn!(
                "a caller's address is unknown, and such requests {effect}: check that the proxy \
                 sends the header that the policy names, and that `hops` counts your proxies"
            );
        }
        outcome
    }
}

/// Who pays a [`Bill`].
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    address: Option<IpAddr>,
    account: Option<&'a Account>,
    may_be_exempt: bool,
}

impl<'a> Caller<'a> {
    /// The caller at `address`; `None` if it is unknown.
    pub fn new(address: Option<IpAddr>) -> Self {
        Self {
            address: address.map(|address| address.to_canonical()),
            account: None,
            may_be_exempt: true,
        }
    }

    /// The caller's verified account, if there is one.
    pub fn account(mut self, account: Option<&'a Account>) -> Self {
        self.account = account;
        self
    }

    /// Whether `address.exempt` applies. It should not when the address stands in for others.
    #[doc(hidden)]
    pub fn may_be_exempt(mut self, yes: bool) -> Self {
        self.may_be_exempt = yes;
        self
    }
}

/// A request that a budget matched and let in. Signing a proof needs one.
///
/// The layer puts it in the request's extensions, and it is an axum extractor.
#[derive(Clone, Debug)]
pub struct Admitted {
    address: Option<IpAddr>,
    /// The budget nearest exhaustion.
    pub(crate) nearest: Option<(Name, Standing)>,
}

impl Admitted {
    /// For a BFF with a limiter of its own. The caller vouches that `address` is the visitor's
    /// real one, and that this request was counted against it and let in.
    pub fn vouched_for_by_own_limiter(address: IpAddr) -> Self {
        Self { address: Some(address.to_canonical()), nearest: None }
    }

    /// The visitor's address. `None` if it is unknown and the request was let in anyway, for
    /// its account or by `when_unknown = "allow"`; no proof is made then.
    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }

    /// Where the visitor stands with the budget nearest exhaustion, if any counted.
    pub fn standing(&self) -> Option<Standing> {
        self.nearest.map(|(_, standing)| standing)
    }

    pub(crate) fn note(&mut self, budget: Name, standing: Standing) {
        let nearness = |standing: Standing| (u32::MAX - standing.remaining(), standing.reset());
        if self.standing().is_none_or(|nearest| nearness(standing) > nearness(nearest)) {
            self.nearest = Some((budget, standing));
        }
    }
}
