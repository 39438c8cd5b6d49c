//! A refusal, and its response in the visitor's language.

use harmony_budget::{Language, Limiter};
use http::HeaderValue;
use napi_derive::napi;

use crate::headers::{self, Lines};

/// A refusal, with the limiter that words it.
#[napi]
#[derive(Debug)]
pub struct Refusal {
    pub(crate) refusal: harmony_budget::Refusal,
    pub(crate) limiter: Limiter,
}

/// An HTTP response.
#[napi(object, object_from_js = false)]
#[derive(Debug)]
pub struct Reply {
    /// 429 or 503.
    pub status: u16,
    /// Names and values.
    pub headers: Lines,
    /// JSON.
    pub body: String,
}

#[napi]
impl Refusal {
    /// Code, status, budget, seconds to wait, and a line for logs.
    #[napi(catch_unwind, strict)]
    pub fn facts(&self) -> (&str, u16, &str, Option<f64>, String) {
        let refusal = &self.refusal;
        let wait = refusal.retry_after().map(|wait| wait.as_secs_f64());
        (refusal.code(), refusal.status().as_u16(), refusal.budget(), wait, refusal.to_string())
    }

    /// The response, given an `Accept-Language` value.
    #[napi(catch_unwind, strict)]
    pub fn reply(&self, accept_language: String) -> Reply {
        let language = Language::preferred(&accept_language);
        let language = language.map(|language| HeaderValue::from_static(language.tag()));
        let (head, body) = self.limiter.respond(&self.refusal, language.as_ref()).into_parts();
        Reply { status: head.status.as_u16(), headers: headers::lines(&head.headers), body }
    }
}
