//! Passing the backend's response on to the visitor.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use harmony_proof::Clock;
use harmony_support::Throttle;
use http::StatusCode;
use http::header::{CACHE_CONTROL, CONNECTION};

use crate::headers::hop_by_hop;
use crate::{Call, SendError};

impl Call<'_> {
    /// Sends, and makes the answer the BFF's own response: status, headers and a streamed body.
    /// So a 429 keeps its `Retry-After`. No answer becomes 502, or 504 after a time-out.
    pub async fn relay(self) -> Response {
        let answer = match self.send().await {
            Ok(answer) => http::Response::from(answer),
            Err(error) => return error.into_response(),
        };
        let (mut parts, body) = answer.into_parts();
        for name in hop_by_hop(parts.headers.get_all(CONNECTION)) {
            parts.headers.remove(name);
        }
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
