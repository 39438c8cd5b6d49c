//! What a caller is told.

mod fields;
mod language;
mod messages;
mod refusal;

use std::fmt;

use http::header::{CACHE_CONTROL, CONTENT_LANGUAGE, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response};

pub(crate) use fields::Counts;
pub use fields::RateLimitFields;
use fields::number;
pub use language::Language;
pub(crate) use messages::Catalogue;
pub use messages::Messages;
pub use refusal::{Refusal, RefusalKind};

type Replace = Box<dyn Fn(&Refusal, Response<String>) -> Response<String> + Send + Sync>;

/// A limiter's choices about responses.
#[derive(Default)]
pub(crate) struct Responder {
    pub(crate) fields: RateLimitFields,
    pub(crate) catalogue: Catalogue,
    pub(crate) replace: Option<Replace>,
}

impl Responder {
    pub(crate) fn respond(
        &self,
        refusal: &Refusal,
        accept_language: Option<&HeaderValue>,
    ) -> Response<String> {
        let usual = self.usual(refusal, accept_language);
        match &self.replace {
            Some(replace) => replace(refusal, usual),
            None => usual,
        }
    }

    pub(crate) fn usual(
        &self,
        refusal: &Refusal,
        accept_language: Option<&HeaderValue>,
    ) -> Response<String> {
        let wording = self.catalogue.choose(accept_language);

        let mut headers = HeaderMap::with_capacity(10);
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        headers.insert(CONTENT_LANGUAGE, wording.content_language.clone());
        if let Some(wait) = refusal.retry_after() {
            headers.insert(RETRY_AFTER, number(wait.as_secs()));
            if let Some(standing) = refusal.public_standing() {
                self.fields.of(refusal.budget(), &standing, wait).write(&mut headers);
            }
        }
        let mut response = Response::new(wording.json(refusal));
        *response.status_mut() = refusal.status();
        *response.headers_mut() = headers;
        response
    }
}

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder")
            .field("fields", &self.fields)
            .field("catalogue", &self.catalogue)
            .finish_non_exhaustive()
    }
}
