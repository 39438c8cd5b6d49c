//! Why a request was not let in.

use std::fmt::{self, Display, Write};
use std::time::Duration;

use http::StatusCode;

use super::Language;
use crate::Standing;
use crate::budget::Name;

/// A budget's refusal. An axum handler can return it as it is.
///
/// The layers leave it in the extensions of the response that they make from it.
#[derive(Clone, Debug)]
pub struct Refusal {
    budget: Name,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    RateLimited { standing: Standing, cost: u32, shows_counts: bool },
    AddressUnknown,
    NoPeer,
    OverCapacity,
    StoreUnavailable,
}

impl Refusal {
    pub(crate) const CODES: [&'static str; 4] =
        ["rate_limited", "address_unknown", "over_capacity", "store_unavailable"];

    pub(crate) const NO_PEER: &'static str = "the server does not say who connected: serve the \
        router with into_make_service_with_connect_info::<SocketAddr>(), or put a Peer in the \
        request's extensions";

    /// `rate_limited`, `address_unknown`, `over_capacity` or `store_unavailable`.
    pub fn code(&self) -> &'static str {
        Self::CODES[self.index()]
    }

    /// 429 for `rate_limited`; 503 for the others, which are not the caller's fault.
    pub fn status(&self) -> StatusCode {
        match self.cause {
            Cause::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The name of the budget that refused.
    pub fn budget(&self) -> &str {
        &self.budget
    }

    /// For `rate_limited`, how long to wait, rounded up to whole seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        let Cause::RateLimited { standing, cost, .. } = self.cause else {
            return None;
        };
        let wait_ms = standing.quota.wait_ms(standing.counter, standing.now, cost);
        Some(Duration::from_secs(wait_ms.div_ceil(1000).max(1)))
    }

    /// A sentence or two for the visitor.
    pub fn message(&self, language: Language) -> impl Display + use<> {
        let wait = self.retry_after();
        fmt::from_fn(move |f| match wait {
            Some(wait) => {
                let opening = language.pick("Too many attempts", "Trop de tentatives");
                write!(f, "{opening}. {}.", language.try_again_in(wait))
            }
            None => f.write_str(language.pick(
                "The service is temporarily unavailable. Try again shortly.",
                "Le service est momentanément indisponible. Réessayez dans un instant.",
            )),
        })
    }

    #[inline]
    pub(crate) fn rate_limited(
        budget: Name,
        standing: Standing,
        cost: u32,
        shows_counts: bool,
    ) -> Self {
        Self { budget, cause: Cause::RateLimited { standing, cost, shows_counts } }
    }

    pub(crate) fn address_unknown(budget: Name) -> Self {
        Self { budget, cause: Cause::AddressUnknown }
    }

    pub(crate) fn no_peer(budget: Name) -> Self {
        Self { budget, cause: Cause::NoPeer }
    }

    pub(crate) fn over_capacity(budget: Name) -> Self {
        Self { budget, cause: Cause::OverCapacity }
    }

    pub(crate) fn store_unavailable(budget: Name) -> Self {
        Self { budget, cause: Cause::StoreUnavailable }
    }

    /// This refusal's place in [`Self::CODES`].
    #[inline]
    pub(crate) fn index(&self) -> usize {
        match self.cause {
            Cause::RateLimited { .. } => 0,
            Cause::AddressUnknown | Cause::NoPeer => 1,
            Cause::OverCapacity => 2,
            Cause::StoreUnavailable => 3,
        }
    }

    #[inline]
    pub(crate) fn standing(&self) -> Option<Standing> {
        match self.cause {
            Cause::RateLimited { standing, .. } => Some(standing),
            _ => None,
        }
    }

    pub(super) fn public_standing(&self) -> Option<Standing> {
        let shown = matches!(self.cause, Cause::RateLimited { shows_counts: true, .. });
        self.standing().filter(|_| shown)
    }

    /// Every piece is our own text and free of quotes, so nothing needs escaping.
    pub(super) fn json(&self, language: Language) -> String {
        let mut json = String::with_capacity(128);
        let (code, message) = (self.code(), self.message(language));
        let _ = write!(json, r#"{{"code":"{code}","message":"{message}""#);
        let _ = match (&self.cause, self.retry_after()) {
            (Cause::NoPeer, _) => write!(json, r#","detail":"{}"}}"#, Self::NO_PEER),
            (_, Some(wait)) => write!(json, r#","retry_after":{}}}"#, wait.as_secs()),
            (_, None) => write!(json, "}}"),
        };
        json
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by budget {}: ", self.code(), self.budget)?;
        match self.cause {
            Cause::NoPeer => f.write_str(Self::NO_PEER),
            _ => self.message(Language::English).fmt(f),
        }
    }
}

impl std::error::Error for Refusal {}
