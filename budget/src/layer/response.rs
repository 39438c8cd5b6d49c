//! What the layers write in a response.

use std::net::IpAddr;

use http::header::{ACCEPT_LANGUAGE, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};

use super::body::ResponseBody;
use crate::admitted::Admitted;
use crate::limiter::Limiter;
use crate::respond::{Counts, Refusal, RefusalKind};

/// Marks a response that a handler made from a refusal, knowing neither the visitor's language
/// nor the limiter's settings. It holds the headers that were written then.
#[derive(Clone)]
pub(crate) struct Provisional(pub(crate) HeaderMap);

/// The answer to a refused request with these headers.
pub(super) fn refuse<B>(
    limiter: &Limiter,
    refusal: Refusal,
    visitor: Option<impl Clone + Send + Sync + 'static>,
    request: &HeaderMap,
) -> Response<ResponseBody<B>> {
    let mut response = render(limiter, &refusal, visitor, request.get(ACCEPT_LANGUAGE));
    if let Some(kind) = request.get(CONTENT_TYPE)
        && kind.as_bytes().starts_with(b"application/grpc")
    {
        add_grpc_status(&mut response, &refusal, kind);
    }
    response.map(ResponseBody::refusal)
}

/// What is kept of an admitted request until its response comes.
pub(super) struct Pending<V> {
    limiter: Limiter,
    counts: Counts,
    address: Option<IpAddr>,
    visitor: Option<V>,
    accept_language: Option<HeaderValue>,
}

impl<V: Clone + Send + Sync + 'static> Pending<V> {
    #[inline(always)]
    pub(super) fn new<B>(
        limiter: &Limiter,
        request: &Request<B>,
        admitted: Option<&Admitted>,
    ) -> Self {
        Self {
            limiter: limiter.clone(),
            counts: admitted.map_or(Counts::None, |admitted| limiter.counts(admitted)),
            address: admitted.and_then(Admitted::address),
            visitor: request.extensions().get().cloned(),
            accept_language: request.headers().get(ACCEPT_LANGUAGE).cloned(),
        }
    }

    /// The inner service's response, with the `RateLimit` fields unless it is itself a refusal.
    #[inline(always)]
    pub(super) fn finish<B>(&mut self, mut response: Response<B>) -> Response<ResponseBody<B>> {
        if let Some(refusal) = response.extensions().get::<Refusal>().cloned() {
            if let Some(provisional) = response.extensions_mut().remove() {
                let (refusal, language) =
                    (refusal.of_caller(self.address), self.accept_language.as_ref());
                let anew = render(&self.limiter, &refusal, self.visitor.take(), language);
                return render_again(response, anew, &refusal, &provisional);
            }
        } else if response.status() != StatusCode::TOO_MANY_REQUESTS {
            self.counts.write(response.headers_mut());
        }
        response.map(ResponseBody::inner)
    }
}

/// `on_refusal` sees the extensions, and they stay even if it answers with another response.
fn render(
    limiter: &Limiter,
    refusal: &Refusal,
    visitor: Option<impl Clone + Send + Sync + 'static>,
    accept_language: Option<&HeaderValue>,
) -> Response<String> {
    let responder = &limiter.0.responder;
    let mut usual = responder.usual(refusal, accept_language);
    usual.extensions_mut().insert(refusal.clone());
    visitor.map(|visitor| usual.extensions_mut().insert(visitor));
    let Some(replace) = &responder.replace else { return usual };
    let extensions = usual.extensions().clone();
    let mut response = replace(refusal, usual);
    response.extensions_mut().extend(extensions);
    response
}

/// Headers that the handler added or changed stay, and so does a status that it chose.
fn render_again<B>(
    response: Response<B>,
    anew: Response<String>,
    refusal: &Refusal,
    Provisional(written): &Provisional,
) -> Response<ResponseBody<B>> {
    let ((mut head, _), (new, body)) = (response.into_parts(), anew.into_parts());
    if head.status == refusal.status() {
        head.status = new.status;
    }
    let unchanged = written.iter().filter(|&(name, value)| head.headers.get(name) == Some(value));
    let unchanged: Vec<_> = unchanged.map(|(name, _)| name).collect();
    for name in unchanged.into_iter().chain(&[CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE]) {
        head.headers.remove(name);
    }
    let handlers = std::mem::replace(&mut head.headers, new.headers);
    head.headers.extend(handlers);
    head.extensions.extend(new.extensions);
    Response::from_parts(head, ResponseBody::refusal(body))
}

/// gRPC's own status, which its clients prefer to HTTP's. HTTP's stays as it is: anyone can ask
/// for gRPC, and a 200 would pass for a success with whoever reads the response next.
fn add_grpc_status(response: &mut Response<String>, refusal: &Refusal, content_type: &HeaderValue) {
    const RESOURCE_EXHAUSTED: u16 = 8;
    const UNAVAILABLE: u16 = 14;
    let is_spent = refusal.kind() == RefusalKind::RateLimited;
    response.body_mut().clear();
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type.clone());
    headers.insert("grpc-status", if is_spent { RESOURCE_EXHAUSTED } else { UNAVAILABLE }.into());
    headers.insert("grpc-message", HeaderValue::from_static(refusal.code()));
    if let Some(wait) = refusal.retry_after() {
        headers.insert("grpc-retry-pushback-ms", (wait.as_secs() * 1000).into());
    }
}
