//! The visitor's request, as the proxy describes it.

use std::borrow::Cow;

use harmony_budget::support::only_line;
use http::{HeaderMap, HeaderName, Method};

use super::rejection::Rejection;

static FORWARDED_METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
static FORWARDED_URI: HeaderName = HeaderName::from_static("x-forwarded-uri");

pub(super) struct Described<'a> {
    pub(super) method: Method,
    /// As sent, without the query.
    pub(super) path: Cow<'a, str>,
    pub(super) headers: &'a HeaderMap,
}

impl<'a> Described<'a> {
    /// Whatever is unclear is rejected, because a guess could be a route without a budget.
    pub(super) fn by(headers: &'a HeaderMap) -> Result<Self, Rejection> {
        let method = only_line(headers, &FORWARDED_METHOD).and_then(|m| Method::from_bytes(m).ok());
        let path = only_line(headers, &FORWARDED_URI).and_then(path_of);
        Ok(Self {
            method: method.ok_or(Rejection::BadMethod)?,
            // nginx passes on bytes that are not UTF-8, and they may still match a parameter.
            path: String::from_utf8_lossy(path.ok_or(Rejection::BadUri)?),
            headers,
        })
    }
}

/// Not `http::Uri`, which rejects bytes that proxies and applications accept.
fn path_of(target: &[u8]) -> Option<&[u8]> {
    let before_query = target.split(|&byte| byte == b'?').next()?;
    // White space means lines joined by a proxy. Routers disagree on whether `#` ends a path.
    if target.iter().any(u8::is_ascii_whitespace) || before_query.contains(&b'#') {
        return None;
    }
    if before_query.starts_with(b"/") {
        return Some(before_query);
    }
    let after_scheme = [&b"http://"[..], b"https://"].into_iter().find_map(|scheme| {
        let (start, rest) = before_query.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    })?;
    let slash = after_scheme.iter().position(|&byte| byte == b'/');
    Some(slash.map_or(b"/", |slash| &after_scheme[slash..]))
}
