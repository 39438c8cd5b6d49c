//! Calls that cannot be judged. They usually mean that the proxy is set up wrongly.

use std::net::IpAddr;

use harmony_proof::Clock;
use harmony_support::{Throttle, meter};
use http::{Response, StatusCode};

use crate::reply;

#[derive(Clone, Copy)]
pub(super) enum Rejection {
    UntrustedPeer,
    BadMethod,
    BadUri,
    WrongPath,
}

impl Rejection {
    const ALL: [Self; 4] = [Self::UntrustedPeer, Self::BadMethod, Self::BadUri, Self::WrongPath];

    fn code(self) -> &'static str {
        match self {
            Self::UntrustedPeer => "untrusted_peer",
            Self::BadMethod => "bad_forwarded_method",
            Self::BadUri => "bad_forwarded_uri",
            Self::WrongPath => "not_found",
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::UntrustedPeer => StatusCode::FORBIDDEN,
            Self::BadMethod | Self::BadUri => StatusCode::BAD_REQUEST,
            Self::WrongPath => StatusCode::NOT_FOUND,
        }
    }

    /// For the log alone, since the answer may reach the visitor. It repeats nothing of the request.
    fn cure(self) -> &'static str {
        match self {
            Self::UntrustedPeer => "only loopback and address.trusted_proxies may call /check",
            Self::BadMethod => "X-Forwarded-Method must be sent once, with the request's method",
            Self::BadUri => "X-Forwarded-Uri must be sent once, with the request's path and query",
            Self::WrongPath => "the paths are /check, /healthz and /metrics",
        }
    }
}

/// Answers rejected calls, counts them, and warns without flooding the log.
pub(super) struct Rejections {
    clock: Clock,
    by_kind: [(meter::Counter, Throttle); Rejection::ALL.len()],
}

impl Rejections {
    pub(super) fn new(clock: Clock) -> Self {
        let by_kind = Rejection::ALL.map(|kind| {
            let labels = [("reason", kind.code())];
            (meter::Counter::new("harmony_serve_rejected_total", &labels), Throttle::default())
        });
        Self { clock, by_kind }
    }

    #[cold]
    pub(super) fn answer(&self, rejection: Rejection, peer: IpAddr) -> Response<String> {
        let (code, cure) = (rejection.code(), rejection.cure());
        let (counter, warnings) = &self.by_kind[rejection as usize];
        counter.increment();
        if warnings.allows(self.clock.coarse_ms()) {
            tracing::warn!(reason = code, %peer, "a call was rejected: {cure}");
        }
        reply::error(rejection.status(), code, "This request cannot be handled.")
    }
}
