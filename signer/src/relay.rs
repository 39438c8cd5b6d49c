//! Passing the backend's response on to the visitor.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use harmony_proof::{Clock, HEADER};
use harmony_support::Throttle;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONNECTION};

use crate::{Call, SendError};

/// Fields that describe one connection (RFC 9110 §7.6.1).
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

impl Call<'_> {
    /// Sends, and makes the answer the BFF's own response: status, headers and a streamed body.
    /// So a 429 keeps its `Retry-After`. No answer becomes 502, or 504 after a time-out.
    pub async fn relay(self) -> Response {
        let answer = match self.send().await {
            Ok(answer) => http::Response::from(answer),
            Err(error) => return error.into_response(),
        };
        let (mut parts, body) = answer.into_parts();
        let options = parts.headers.get_all(CONNECTION).iter().flat_map(|line| line.to_str());
        let named: Vec<_> =
            options.flat_map(|line| line.split(',')).map(|name| name.trim().to_owned()).collect();
        for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
            parts.headers.remove(name);
        }
        // In case the backend echoes request headers.
        parts.headers.remove(HEADER);
        (parts.status, parts.headers, Body::new(body)).into_response()
    }
}

impl IntoResponse for SendError {
    fn into_response(self) -> Response {
        static WARNING: Throttle = Throttle::new();
        if WARNING.allows(Clock::system().coarse_ms()) {
            tracing::warn!(error = &self as &dyn std::error::Error, "a visitor gets 502 or 504");
        }
        let status =
            if self.is_timeout() { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
        (status, [(CACHE_CONTROL, "no-store")], self.to_string()).into_response()
    }
}
