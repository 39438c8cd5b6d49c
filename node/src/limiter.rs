//! Admitting requests.

use std::sync::Once;

use harmony_budget::{Language, Payer, Peer, Plan, Policy, RateLimitFields, RequestHead};
use napi::{Env, Result};
use napi_derive::napi;

use crate::admission::{Outcome, outcome};
use crate::budget::Budget;
use crate::login::device_in;
use crate::testing::ManualClock;
use crate::{Eventually, address, error, headers, policy, run, subject};

/// The live counters of one policy.
#[napi]
#[derive(Debug)]
pub struct Limiter(pub(crate) harmony_budget::Limiter);

#[napi]
impl Limiter {
    /// `policy` is the path of a TOML file, or else JSON text.
    #[napi(constructor, catch_unwind, strict)]
    pub fn new(
        policy: String,
        is_file: bool,
        language: String,
        fields: String,
        clock: Option<&ManualClock>,
    ) -> Result<Self> {
        let policy = match is_file {
            true => Policy::from_file(policy).map_err(error)?,
            false => policy::from_json(&policy)?,
        };
        let language = Language::preferred(&language)
            .ok_or_else(|| error(format!("{language:?} is not a language: write 'en' or 'fr'")))?;
        let fields = match fields.as_str() {
            "separate" => RateLimitFields::Separate,
            "draft" => RateLimitFields::Draft,
            "off" => RateLimitFields::Off,
            _ => return Err(error("`rateLimitFields` is 'separate', 'draft' or 'off'")),
        };
        let builder =
            harmony_budget::Limiter::builder(policy).language(language).rate_limit_fields(fields);
        builder.clock(ManualClock::or_system(clock)).build().map(Self).map_err(error)
    }

    /// The budget of that name.
    #[napi(catch_unwind, strict)]
    pub fn budget(&self, name: String) -> Result<Budget> {
        Ok(Budget { budget: self.0.budget(&name).map_err(error)?, limiter: self.0.clone() })
    }

    /// The caller's address by the policy's `[address]` table. No peer is a Unix socket.
    #[napi(catch_unwind, strict)]
    pub fn address(&self, peer: Option<String>, raw_headers: Vec<String>) -> Option<String> {
        let peer = address::peer(peer.as_deref())?;
        self.0.address(peer, &headers::from_raw(&raw_headers)).map(|address| address.to_string())
    }

    /// The budgets of a request that goes by all these targets.
    #[napi(catch_unwind, strict)]
    pub fn budgets_of(&self, method: String, targets: Vec<String>) -> Vec<String> {
        let plan = Plan::new(&self.0, &RequestHead::new("", ""));
        names(&targets.iter().fold(plan, |plan, target| plan.and(&method, target)))
    }

    /// The budgets that name no route in particular.
    #[napi(catch_unwind, strict)]
    pub fn default_budgets(&self) -> Vec<String> {
        names(&Plan::new(&self.0, &RequestHead::new("", "")).and_defaults())
    }

    /// Charges every budget that the request matches, or none.
    #[napi(catch_unwind, strict)]
    pub fn admit<'env>(
        &self,
        env: &'env Env,
        method: String,
        target: String,
        address: Option<String>,
        account: Vec<String>,
        cookie: Option<String>,
    ) -> Result<Eventually<'env, Outcome>> {
        let account = subject::account(&account);
        let plan = self.0.plan(&RequestHead::new(&method, &target).account(account.as_ref()));
        self.apply(env, &plan, address, cookie)
    }

    /// Charges every budget of those names, or none, whatever the route.
    #[napi(catch_unwind, strict, ts_return_type = "Eventually<Admission | Refusal>")]
    pub fn admit_to<'env>(
        &self,
        env: &'env Env,
        budgets: Vec<String>,
        address: Option<String>,
        account: Vec<String>,
        cookie: Option<String>,
    ) -> Result<Eventually<'env, Outcome>> {
        let account = subject::account(&account);
        let mut plan = Plan::new(&self.0, &RequestHead::new("", "").account(account.as_ref()));
        for name in budgets {
            plan = plan.and_budget(&self.0.budget(&name).map_err(error)?);
        }
        self.apply(env, &plan, address, cookie)
    }
}

impl Limiter {
    fn apply<'env>(
        &self,
        env: &'env Env,
        plan: &Plan<'_>,
        address: Option<String>,
        cookie: Option<String>,
    ) -> Result<Eventually<'env, Outcome>> {
        let (admission, limiter) = (plan.apply(self.payer(address)), self.0.clone());
        run(env, async move {
            let admission = admission.get().await;
            let with_device = admission.map(|it| it.map(|it| it.with_device(device_in(cookie))));
            outcome(with_device, limiter)
        })
    }

    /// The address comes from a framework here, which may have been told nothing of the proxy.
    fn payer(&self, address: Option<String>) -> Payer {
        static WARNING: Once = Once::new();
        let address = address.as_deref().and_then(address::parse);
        if let Some(address) = address.filter(|&address| self.0.trusts(Peer::Ip(address))) {
            WARNING.call_once(|| {
                tracing::warn!(
                    "{address} was charged as a visitor but is a trusted proxy, so everyone behind \
                     it may share one budget: in SvelteKit set ADDRESS_HEADER, elsewhere use \
                     admitRequest"
                );
            });
        }
        address.into()
    }
}

fn names(plan: &Plan<'_>) -> Vec<String> {
    plan.budgets().map(|budget| budget.name().into()).collect()
}
