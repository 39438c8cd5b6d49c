//! Admitting requests.

use std::net::IpAddr;
use std::sync::Once;

use harmony_budget::{Account, Admission, Language, Peer, Policy, RequestHead};
use napi::bindgen_prelude::{Buffer, Either, Function};
use napi::{Env, Result};
use napi_derive::napi;

use crate::budget::Budget;
use crate::refusal::Refusal;
use crate::testing::ManualClock;
use crate::{Eventually, error, mailbox, policy, request, run, ticket};

/// A ticket, a refusal, or nothing if no budget matched.
pub type Outcome = Option<Either<Vec<i32>, Refusal>>;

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
        clock: Option<&ManualClock>,
    ) -> Result<Self> {
        let policy = match is_file {
            true => Policy::from_file(policy).map_err(error)?,
            false => policy::from_json(&policy)?,
        };
        let language = Language::preferred(&language)
            .ok_or_else(|| error(format!("{language:?} is not a language: write 'en' or 'fr'")))?;
        let builder = harmony_budget::Limiter::builder(policy).language(language);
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
        let peer = request::peer(peer.as_deref())?;
        self.0.address(peer, &request::headers(&raw_headers)).map(|address| address.to_string())
    }

    /// The budgets of a request that goes by all these paths, in the order charged.
    #[napi(catch_unwind, strict)]
    pub fn budgets_of(&self, method: String, path: String, aliases: Vec<String>) -> Vec<String> {
        let plan = self.0.plan(&RequestHead::new(&method, &path));
        let plan = aliases.iter().fold(plan, |plan, alias| plan.and(&method, alias));
        plan.budgets().map(|budget| budget.name().into()).collect()
    }

    /// The budgets of a request that no route names: the default one, or any for `* /{*rest}`.
    #[napi(catch_unwind, strict)]
    pub fn default_budgets(&self) -> Vec<String> {
        self.budgets_of("-".into(), "/-".repeat(64), Vec::new())
    }

    /// Charges every budget that the request matches.
    #[napi(catch_unwind, strict)]
    pub fn admit<'env>(
        &self,
        env: &'env Env,
        method: String,
        target: String,
        address: Option<String>,
        account: Option<String>,
    ) -> Result<Eventually<'env, Outcome>> {
        let (limiter, address, account) =
            (self.0.clone(), visitor(&self.0, address.as_deref()), verified(account.as_deref()));
        run(env, async move {
            let request = RequestHead::new(&method, &target).account(account.as_ref());
            outcome(limiter.plan(&request).apply(address.into()).get().await, &limiter)
        })
    }

    /// Charges the budget of that name, whatever the route.
    #[napi(catch_unwind, strict)]
    pub fn admit_to<'env>(
        &self,
        env: &'env Env,
        budget: String,
        address: Option<String>,
        account: Option<String>,
    ) -> Result<Eventually<'env, Outcome>> {
        let budget = self.0.budget(&budget).map_err(error)?;
        let (limiter, address, account) =
            (self.0.clone(), visitor(&self.0, address.as_deref()), verified(account.as_deref()));
        run(env, async move {
            let request = RequestHead::new("", "").account(account.as_ref());
            outcome(limiter.plan_for(&budget, &request).apply(address.into()).get().await, &limiter)
        })
    }

    /// [`Limiter::admit`] through a mailbox, unless the policy has a store. The function says
    /// whether a budget matched, and if so leaves the ticket in the mailbox.
    #[napi(catch_unwind, strict)]
    pub fn admit_from<'env>(
        &self,
        env: &'env Env,
        mailbox: Buffer,
    ) -> Result<Option<Function<'env, (), Either<bool, Refusal>>>> {
        if self.0.has_store() {
            return Ok(None);
        }
        let limiter = self.0.clone();
        let admit =
            mailbox::reader(env, mailbox, move |_, slot, [method, target, address, account]| {
                let account = verified(Some(account));
                let request = RequestHead::new(method, target).account(account.as_ref());
                match limiter.plan(&request).apply_local(visitor(&limiter, Some(address)).into()) {
                    Ok(Some(admitted)) => {
                        *slot = ticket::of(&admitted);
                        Either::A(true)
                    }
                    Ok(None) => Either::A(false),
                    Err(refusal) => Either::B(Refusal { refusal, limiter: limiter.clone() }),
                }
            });
        admit.map(Some)
    }
}

/// The address comes from a framework here, which may have been told nothing of the proxy.
#[inline]
fn visitor(limiter: &harmony_budget::Limiter, address: Option<&str>) -> Option<IpAddr> {
    static WARNING: Once = Once::new();
    let address = request::address(address?)?;
    if limiter.trusts(Peer::Ip(address)) {
        WARNING.call_once(|| {
            tracing::warn!(
                "{address} was charged as a visitor but is a trusted proxy, so everyone behind it \
                 may share one budget: in SvelteKit set ADDRESS_HEADER, elsewhere use admitRequest"
            );
        });
    }
    Some(address)
}

/// An empty id is nobody: as an account it would be one counter for all anonymous visitors.
pub(crate) fn verified(account: Option<&str>) -> Option<Account> {
    account.filter(|id| !id.is_empty()).map(Account::verified)
}

pub(crate) fn outcome(admission: Admission, limiter: &harmony_budget::Limiter) -> Outcome {
    match admission {
        Ok(admitted) => admitted.map(|admitted| Either::A(ticket::of(&admitted).into())),
        Err(refusal) => Some(Either::B(Refusal { refusal, limiter: limiter.clone() })),
    }
}
