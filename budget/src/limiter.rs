//! A policy at work.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use harmony_proof::Clock;
use http::{HeaderMap, HeaderValue, Response};

use crate::address::Resolver;
use crate::budget::Ledger;
use crate::policy::Checked;
use crate::respond::Responder;
use crate::route::RouteTable;
use crate::store::{self, Claim, Claimed, Operation, Reply, Store, Transaction};
use crate::{
    Admitted, Budget, Language, Peer, Policy, PolicyError, RateLimitFields, Refusal, WhenUnknown,
};

/// The live counters of one [`Policy`]. Clones share them.
#[derive(Clone)]
pub struct Limiter(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    resolver: Resolver,
    pub(crate) routes: RouteTable,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) when_unknown: WhenUnknown,
    pub(crate) warned_of_unknown: AtomicBool,
    pub(crate) warned_of_no_peer: AtomicBool,
    pub(crate) responder: Responder,
    store: Option<Arc<dyn Store>>,
    clock: Clock,
}

impl Limiter {
    /// Checks `policy` and starts counting. It does not wait for a store to come up.
    pub fn new(policy: Policy) -> Result<Self, PolicyError> {
        Self::builder(policy).build()
    }

    /// [`Limiter::new`], with a choice of clock and responses.
    pub fn builder(policy: Policy) -> LimiterBuilder {
        LimiterBuilder { policy, clock: Clock::system(), responder: Responder::default() }
    }

    /// The budget of that name, for handlers to charge. Look it up at start, so that a
    /// misspelt name stops the program there.
    pub fn budget(&self, name: &str) -> Result<Budget, PolicyError> {
        Ok(self.0.budgets[usize::from(self.place_of(name)?)].clone())
    }

    /// The caller's address by the policy's `[address]` table; `None` if it is unknown.
    pub fn address(&self, peer: Peer, headers: &HeaderMap) -> Option<IpAddr> {
        self.0.resolver.resolve(peer, headers)
    }

    /// Whether `peer` is one of the policy's trusted proxies.
    pub fn trusts(&self, peer: Peer) -> bool {
        self.0.resolver.trusts(peer)
    }

    /// The response to a refused request, given its `Accept-Language` header.
    pub fn respond(
        &self,
        refusal: &Refusal,
        accept_language: Option<&HeaderValue>,
    ) -> Response<String> {
        self.0.responder.respond(refusal, accept_language)
    }

    /// Adds the `RateLimit` fields of an admitted request to its response's headers.
    pub fn add_rate_limit_fields(&self, admitted: &Admitted, headers: &mut HeaderMap) {
        if let Some((name, standing)) = &admitted.nearest {
            self.0.responder.fields.write(headers, name, standing, standing.reset());
        }
    }

    /// Whether the policy has a store. If not, every future here is ready at once.
    #[doc(hidden)]
    pub fn is_shared(&self) -> bool {
        self.0.store.is_some()
    }

    /// The clock that this limiter, and any verifier built on it, reads.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    /// Claims `token` in the shared store, once among all replicas for `lifetime`.
    #[doc(hidden)]
    pub async fn claim_once(&self, token: &[u8], lifetime: Duration) -> Claimed {
        let Some(store) = &self.0.store else { return Claimed::First };
        let token = std::array::from_fn(|index| token.get(index).copied().unwrap_or(0));
        let (claim, operation) = (Some(Claim { token, lifetime }), Operation::Charge { cost: 1 });
        match store.send(Transaction { claim, operation, entries: Default::default() }).await {
            Reply::Replayed => Claimed::Again,
            Reply::Unavailable => Claimed::Unavailable,
            Reply::Answered(_) | Reply::Down => Claimed::First,
        }
    }

    pub(crate) fn place_of(&self, name: &str) -> Result<u16, PolicyError> {
        let names = || self.0.budgets.iter().map(Budget::name);
        let place = names().position(|known| known == name).ok_or_else(|| {
            let known: Vec<_> = names().collect();
            PolicyError::new(format!(
                "no budget is named {name:?}: add it, or use one of {known:?}"
            ))
        })?;
        Ok(place as u16)
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limiter").field(&self.0.budgets).finish()
    }
}

/// The settings of a [`Limiter`] that belong to the program and not to the policy.
#[derive(Debug)]
#[must_use]
pub struct LimiterBuilder {
    policy: Policy,
    clock: Clock,
    responder: Responder,
}

impl LimiterBuilder {
    /// Reads this clock instead of the system's.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Chooses which `RateLimit` fields responses carry.
    pub fn rate_limit_fields(mut self, fields: RateLimitFields) -> Self {
        self.responder.fields = fields;
        self
    }

    /// The language of refusals when `Accept-Language` names neither. The default is English.
    pub fn language(mut self, language: Language) -> Self {
        self.responder.language = language;
        self
    }

    /// Replaces the response to a refusal, one that a handler returns under a layer included.
    /// `replace` is given the built-in response, so that it can keep its status and headers.
    pub fn on_refusal(
        mut self,
        replace: impl Fn(&Refusal, Response<String>) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        self.responder.replace = Some(Box::new(replace));
        self
    }

    /// Checks the policy and starts counting.
    pub fn build(self) -> Result<Limiter, PolicyError> {
        let Self { policy, clock, responder } = self;
        let Checked { resolver, grouping, budgets, routes } = policy.check()?;
        policy.warnings().for_each(|warning| tracing::warn!("{warning}"));
        let store = store::open(policy.store.as_ref()).map_err(|error| error.under("store"))?;
        let grouping = Arc::new(grouping);
        let budgets = budgets.into_iter().map(|terms| Budget {
            ledger: Ledger::new(terms, clock.clone(), Arc::clone(&grouping)),
            store: store.clone(),
        });
        Ok(Limiter(Arc::new(Inner {
            resolver,
            routes,
            budgets: budgets.collect(),
            when_unknown: policy.address.when_unknown,
            warned_of_unknown: AtomicBool::new(false),
            warned_of_no_peer: AtomicBool::new(false),
            responder,
            store,
            clock,
        })))
    }
}
