//! Calls to `/check` that cannot be judged. They usually mean that the proxy is set up wrongly.

use std::net::IpAddr;

use harmony_proof::Clock;
use harmony_support::{Throttle, meter};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Response, StatusCode};

#[derive(Clone, Copy)]
pub(super) enum Rejection {
    UntrustedPeer,
    BadMethod,
    BadUri,
}

impl Rejection {
    const ALL: [Self; 3] = [Self::UntrustedPeer, Self::BadMethod, Self::BadUri];

    fn code(self) -> &'static str {
        match self {
            Self::UntrustedPeer => "untrusted_peer",
            Self::BadMethod => "bad_forwarded_method",
            Self::BadUri => "bad_forwarded_uri",
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::UntrustedPeer => StatusCode::FORBIDDEN,
            Self::BadMethod | Self::BadUri => StatusCode::BAD_REQUEST,
        }
    }

    /// Repeats nothing of the request, since it goes to the log and may reach the visitor.
    fn message(self) -> &'static str {
        match self {
            Self::UntrustedPeer => "only loopback and address.trusted_proxies may call /check",
            Self::BadMethod => "X-Forwarded-Method must be sent once, with the request's method",
            Self::BadUri => "X-Forwarded-Uri must be sent once, with the request's path and query",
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
        let (code, message) = (rejection.code(), rejection.message());
        let (counter, warnings) = &self.by_kind[rejection as usize];
        counter.increment();
        if warnings.allows(self.clock.coarse_ms()) {
            tracing::warn!(reason = code, %peer, "a call was rejected: {message}");
        }
        let body = serde_json::json!({ "code": code, "message": message });
        let mut response = Response::new(body.to_string());
        *response.status_mut() = rejection.status();
        response.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (CACHE_CONTROL, HeaderValue::from_static("no-store")),
        ]);
        response
    }
}
