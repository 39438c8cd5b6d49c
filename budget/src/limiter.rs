//! A policy at work.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use harmony_proof::Clock;
use http::{HeaderMap, HeaderValue, Response};
use indexmap::IndexMap;

use crate::address::Peer;
use crate::admitted::Admitted;
use crate::budget::{Budget, Shared, State, Watch};
use crate::error::PolicyError;
use crate::policy::Policy;
use crate::respond::{Language, RateLimitFields, Refusal, Responder};
use crate::rules::Rules;
use crate::store::{self, Store};
use crate::warnings::Warnings;

/// The live counters of one [`Policy`]. Clones share them.
#[derive(Clone)]
pub struct Limiter(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) rules: Rules,
    /// In the order of the rules' budgets.
    pub(crate) budgets: IndexMap<Arc<str>, Budget>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) responder: Responder,
    pub(crate) warnings: Warnings,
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
        self.0.budgets.get(name).cloned().ok_or_else(|| {
            let known: Vec<_> = self.0.budgets.keys().collect();
            PolicyError::new(format!(
                "no budget is named {name:?}: add it, or use one of {known:?}"
            ))
        })
    }

    /// Every budget, in the order of the policy.
    pub fn budgets(&self) -> Vec<Budget> {
        self.0.budgets.values().cloned().collect()
    }

    /// The caller's address by the policy's `[address]` table; `None` if it is unknown.
    pub fn address(&self, peer: Peer, headers: &HeaderMap) -> Option<IpAddr> {
        self.0.rules.resolver.resolve(peer, headers)
    }

    /// Whether `peer` is one of the policy's trusted proxies.
    pub fn trusts(&self, peer: Peer) -> bool {
        self.0.rules.resolver.trusts(peer)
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
        let fields = self.0.responder.fields;
        let write = |(id, standing): (u64, crate::count::Standing)| {
            let budget = || self.0.budgets.values().find(|budget| budget.0.id == id);
            fields.write(
                headers,
                || budget().map_or("", Budget::name),
                &standing,
                standing.reset(),
            );
        };
        match fields {
            RateLimitFields::Draft => admitted.standings().for_each(write),
            _ => admitted.nearest().into_iter().for_each(write),
        }
    }

    /// Whether the policy has a store, so that replicas share this limiter's counters.
    pub fn has_store(&self) -> bool {
        self.0.shared.store.is_some()
    }

    /// The clock that this limiter, and any verifier built on it, reads.
    #[inline]
    pub fn clock(&self) -> &Clock {
        &self.0.shared.clock
    }

    /// Calls an observer when a handler next charges `address` to one of this limiter's budgets.
    /// A verifier learns in this way that a request without a proof did need one.
    ///
    /// A limiter keeps the first observer that it is given, and a few dozen addresses.
    pub fn watch<O>(&self, address: IpAddr, observer: impl FnOnce() -> O)
    where
        O: Fn(IpAddr) + Send + Sync + 'static,
    {
        if let Some(rule) = self.0.rules.budgets.first() {
            self.0.shared.watch.add(rule.grouping.group(address), || Box::new(observer()));
        }
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Limiter").field(&self.0.budgets.keys()).finish()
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
        let rules = Rules::new(&self.policy)?;
        self.policy.warnings().for_each(|warning| tracing::warn!("{warning}"));
        let store =
            store::open(self.policy.store.as_ref()).map_err(|error| error.under("store"))?;
        Ok(self.start(rules, store))
    }

    pub(crate) fn start(self, rules: Rules, store: Option<Arc<dyn Store>>) -> Limiter {
        let Self { clock, responder, .. } = self;
        let shared =
            Arc::new(Shared { clock, store, fields: responder.fields, watch: Watch::new() });
        let budgets = rules.budgets.iter().map(|rule| {
            (Arc::clone(&rule.name), Budget(State::new(Arc::clone(rule), Arc::clone(&shared))))
        });
        let (budgets, warnings) = (budgets.collect(), Warnings::default());
        Limiter(Arc::new(Inner { rules, budgets, shared, responder, warnings }))
    }
}
