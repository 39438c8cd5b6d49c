//! What a caller is told.

mod fields;
mod language;
mod refusal;

use std::fmt;
use std::sync::LazyLock;

use http::header::{CACHE_CONTROL, CONTENT_LANGUAGE, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response};

pub use fields::RateLimitFields;
pub use language::Language;
pub use refusal::Refusal;

type Replace = Box<dyn Fn(&Refusal, Response<String>) -> Response<String> + Send + Sync>;

/// A limiter's choices about responses.
#[derive(Default)]
pub(crate) struct Responder {
    pub(crate) fields: RateLimitFields,
    pub(crate) language: Language,
    pub(crate) replace: Option<Replace>,
}

impl Responder {
    pub(crate) fn respond(
        &self,
        refusal: &Refusal,
        accept_language: Option<&HeaderValue>,
    ) -> Response<String> {
        let asked = accept_language.and_then(|header| Language::preferred(header.to_str().ok()?));
        let language = asked.unwrap_or(self.language);

        let mut headers = HeaderMap::with_capacity(10);
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        headers.insert(CONTENT_LANGUAGE, HeaderValue::from_static(language.tag()));
        if let Some(wait) = refusal.retry_after() {
            headers.insert(RETRY_AFTER, number(wait.as_secs()));
            if let Some(standing) = refusal.public_standing() {
                self.fields.write(&mut headers, refusal.budget(), &standing, wait);
            }
        }
        let mut response = Response::new(refusal.json(language));
        *response.status_mut() = refusal.status();
        *response.headers_mut() = headers;
        match &self.replace {
            Some(replace) => replace(refusal, response),
            None => response,
        }
    }

    /// A handler's refusal was rendered knowing neither the visitor nor this limiter, so it is
    /// rendered again. Headers that the handler added stay, and so does a status that it chose.
    ///
    /// Returns whether the response is a refusal, ours or a relayed one, and so must not be
    /// given the counts of a budget that admitted the request.
    #[cfg(feature = "tower")]
    pub(crate) fn restyle<B: From<String>>(
        &self,
        response: &mut Response<B>,
        accept_language: Option<&HeaderValue>,
    ) -> bool {
        use http::StatusCode;
        use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};

        let is_provisional = response.extensions_mut().remove::<Provisional>().is_some();
        let refusal = match response.extensions().get::<Refusal>() {
            Some(refusal) if is_provisional => refusal,
            Some(_) => return true,
            None => return response.status() == StatusCode::TOO_MANY_REQUESTS,
        };
        let (new, body) = self.respond(refusal, accept_language).into_parts();
        if response.status() == refusal.status() {
            *response.status_mut() = new.status;
        }
        let stale = [CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER];
        for name in stale.iter().chain(fields::SEPARATE.each_ref()) {
            response.headers_mut().remove(name);
        }
        response.headers_mut().extend(new.headers);
        response.extensions_mut().extend(new.extensions);
        *response.body_mut() = body.into();
        true
    }
}

/// Marks a response that a handler made from a refusal, for the nearest layer to render again.
#[cfg(feature = "tower")]
#[derive(Clone)]
pub(crate) struct Provisional;

impl fmt::Debug for Responder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Responder")
            .field("fields", &self.fields)
            .field("language", &self.language)
            .finish_non_exhaustive()
    }
}

/// Whole seconds, rounded up, so that waiting that long is always enough.
#[inline]
pub fn seconds_up(span: std::time::Duration) -> u64 {
    span.as_secs().saturating_add(u64::from(span.subsec_nanos() > 0))
}

/// A number as a header value. Most are small, and those take no allocation.
fn number(number: u64) -> HeaderValue {
    static SMALL: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..1000).map(|n| n.to_string()).collect());
    let small = usize::try_from(number).ok().and_then(|number| SMALL.get(number));
    small.map_or_else(|| number.into(), |text| HeaderValue::from_static(text))
}
