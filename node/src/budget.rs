//! One budget, as handlers charge it.

use std::net::IpAddr;

use harmony_budget::{Limiter, Subject};
use napi::bindgen_prelude::Either;
use napi::{Env, Result};
use napi_derive::napi;

use crate::refusal::Refusal;
use crate::{Eventually, error, request, run, whole_number};

/// One budget's counters.
#[napi]
#[derive(Clone, Debug)]
pub struct Budget {
    pub(crate) budget: harmony_budget::Budget,
    pub(crate) limiter: Limiter,
}

#[napi]
impl Budget {
    /// Counts `cost` attempts, all or none.
    #[napi(catch_unwind, strict)]
    pub fn charge<'env>(
        &self,
        env: &'env Env,
        kind: String,
        text: String,
        cost: f64,
    ) -> Result<Eventually<'env, Either<Receipt, Refusal>>> {
        let (this, key, cost) = (self.clone(), Key::new(&kind, text)?, whole_number("cost", cost)?);
        run(env, async move {
            match this.budget.charge_cost(key.subject(), cost).await {
                Ok(receipt) => Either::A(Receipt {
                    standing: receipt.standing(),
                    unspent: Some(receipt),
                    from: this,
                }),
                Err(refusal) => Either::B(Refusal { refusal, limiter: this.limiter }),
            }
        })
    }

    /// Where a subject stands, without counting.
    #[napi(catch_unwind, strict)]
    pub fn peek<'env>(
        &self,
        env: &'env Env,
        kind: String,
        text: String,
    ) -> Result<Eventually<'env, Either<Standing, Refusal>>> {
        let (Self { budget, limiter }, key) = (self.clone(), Key::new(&kind, text)?);
        run(env, async move {
            match budget.peek(key.subject()).await {
                Ok(standing) => Either::A(standing.into()),
                Err(refusal) => Either::B(Refusal { refusal, limiter }),
            }
        })
    }

    /// Gives a subject its whole budget back.
    #[napi(catch_unwind, strict)]
    pub fn reset<'env>(
        &self,
        env: &'env Env,
        kind: String,
        text: String,
    ) -> Result<Eventually<'env, Option<Refusal>>> {
        let (Self { budget, limiter }, key) = (self.clone(), Key::new(&kind, text)?);
        run(env, async move {
            budget.reset(key.subject()).await.err().map(|refusal| Refusal { refusal, limiter })
        })
    }
}

/// A charge, good for one refund.
#[napi]
#[derive(Debug)]
pub struct Receipt {
    standing: harmony_budget::Standing,
    unspent: Option<harmony_budget::Receipt>,
    from: Budget,
}

#[napi]
impl Receipt {
    /// Where the subject stood just after the charge.
    #[napi(catch_unwind, strict)]
    pub fn standing(&self) -> Standing {
        self.standing.into()
    }

    /// Undoes the charge, and says whether it did.
    #[napi(catch_unwind, strict)]
    pub fn refund<'env>(&mut self, env: &'env Env) -> Result<Eventually<'env, bool>> {
        let Some(receipt) = self.unspent.take() else {
            return Ok(Either::A(false));
        };
        let budget = self.from.budget.clone();
        run(env, async move { budget.refund(receipt).await })
    }
}

/// Where a subject stands.
#[napi(object, object_from_js = false)]
#[derive(Debug)]
pub struct Standing {
    /// How many attempts pass at once when nothing is spent.
    pub limit: u32,
    /// How many would pass now.
    pub remaining: u32,
    /// Whole seconds until the whole budget is back.
    pub reset: f64,
}

impl From<harmony_budget::Standing> for Standing {
    fn from(standing: harmony_budget::Standing) -> Self {
        let reset = standing.reset().as_secs_f64().ceil();
        Self { limit: standing.limit(), remaining: standing.remaining(), reset }
    }
}

/// A [`Subject`] that owns its text, and so can wait for the store.
enum Key {
    Address(IpAddr),
    Text(for<'a> fn(&'a str) -> Subject<'a>, String),
}

impl Key {
    fn new(kind: &str, text: String) -> Result<Self> {
        Ok(match kind {
            "address" => Self::Address(
                request::address(&text).ok_or_else(|| error("`address` is not an IP address"))?,
            ),
            "account" => Self::Text(|text| Subject::Account(text), text),
            "email" => Self::Text(|text| Subject::Email(text), text),
            "apiKey" => Self::Text(|text| Subject::ApiKey(text), text),
            "tenant" => Self::Text(|text| Subject::Tenant(text), text),
            "challenge" => Self::Text(|text| Subject::Challenge(text), text),
            "other" => Self::Text(|text| Subject::Other(text), text),
            _ => {
                return Err(error(
                    "a subject is one of address, account, email, apiKey, tenant, challenge or other",
                ));
            }
        })
    }

    fn subject(&self) -> Subject<'_> {
        match self {
            Self::Address(address) => Subject::Address(*address),
            Self::Text(kind, text) => kind(text),
        }
    }
}
