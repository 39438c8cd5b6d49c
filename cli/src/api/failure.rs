//! Why a call to the budget API gets no 200.

use std::borrow::Cow;

use harmony_verifier::{Limiter, PolicyError, Refusal};
use http::header::{ACCEPT_LANGUAGE, ALLOW, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

use crate::reply;

pub(crate) enum Failure {
    Unauthorized,
    NotFound,
    NotPost,
    TooLarge,
    BadBody(Cow<'static, str>),
    UnknownBudget(PolicyError),
    NoKey,
    StoreNotReached,
    Refused(Refusal),
}

impl Failure {
    pub(super) fn respond(self, limiter: &Limiter, request: &HeaderMap) -> Response<String> {
        let (status, code) = match &self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Self::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Self::NotPost => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "too_large"),
            Self::BadBody(_) => (StatusCode::BAD_REQUEST, "bad_body"),
            Self::UnknownBudget(_) => (StatusCode::BAD_REQUEST, "unknown_budget"),
            Self::NoKey => (StatusCode::SERVICE_UNAVAILABLE, "no_key"),
            Self::StoreNotReached => (StatusCode::SERVICE_UNAVAILABLE, "store_unavailable"),
            Self::Refused(it) => return limiter.respond(it, request.get(ACCEPT_LANGUAGE)),
        };
        let mut response = reply::error(status, code, &self.cause());
        let headers = response.headers_mut();
        match self {
            Self::Unauthorized => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            Self::NotPost => headers.insert(ALLOW, HeaderValue::from_static("POST")),
            _ => None,
        };
        response
    }

    pub(crate) fn cause(&self) -> Cow<'_, str> {
        match self {
            Self::Unauthorized => "send the API token as `Authorization: Bearer TOKEN`".into(),
            Self::NotFound => {
                "try /v1/charge, /v1/refund, /v1/device, /v1/peek or /v1/reset".into()
            }
            Self::NotPost => "every call is a POST".into(),
            Self::TooLarge => "a body has 16 KiB at most".into(),
            Self::BadBody(cause) => Cow::Borrowed(cause),
            Self::UnknownBudget(cause) => cause.to_string().into(),
            Self::NoKey => "device tokens are made with the proof key, and there is none".into(),
            Self::StoreNotReached => "the store was not reached".into(),
            Self::Refused(refusal) => refusal.to_string().into(),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<PolicyError> for Failure {
    fn from(cause: PolicyError) -> Self {
        Self::UnknownBudget(cause)
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::BadBody(cause.into())
    }
}

impl From<&'static str> for Failure {
    fn from(cause: &'static str) -> Self {
        Self::BadBody(cause.into())
    }
}
