//! Extractors and responses for axum.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, IntoResponseParts, Response, ResponseParts};
use harmony_proof::Clock;
use harmony_support::Throttle;
use http::StatusCode;
use http::request::Parts;

use crate::admitted::Admitted;
use crate::budget::Receipt;
use crate::device::DeviceCookie;
use crate::layer::response::Provisional;
use crate::login::LoginRequest;
use crate::request::RequestHead;
use crate::respond::{Refusal, Responder};

/// Without one the program is at fault, so the answer is 500, and the log has the cure.
impl<S: Sync> FromRequestParts<S> for Admitted {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        request.extensions.get().cloned().ok_or_else(|| {
            static LOGGED: Throttle = Throttle::new();
            if LOGGED.allows(Clock::system().coarse_ms()) {
                tracing::error!(
                    "no budget admitted {} {:?}: add AdmitLayer or VerifyLayer after the routes, \
                     and list this route in a budget of the policy",
                    request.method,
                    format!("{:.200}", RequestHead::from(&*request).path())
                );
            }
            (StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error")
        })
    }
}

impl<S: Sync> FromRequestParts<S> for LoginRequest {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::from(&*request))
    }
}

impl IntoResponseParts for DeviceCookie {
    type Error = Infallible;

    fn into_response_parts(self, mut response: ResponseParts) -> Result<ResponseParts, Infallible> {
        self.add_to_response(response.headers_mut());
        Ok(response)
    }
}

impl IntoResponseParts for Receipt {
    type Error = Infallible;

    fn into_response_parts(self, mut response: ResponseParts) -> Result<ResponseParts, Infallible> {
        self.add_rate_limit_fields(response.headers_mut());
        Ok(response)
    }
}

/// In English. Under a layer, the layer then applies the visitor's language and the limiter's
/// settings.
impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = Responder::default().respond(&self, None).map(Into::into);
        let written = Provisional(response.headers().clone());
        response.extensions_mut().insert(written);
        response.extensions_mut().insert(self);
        response
    }
}
