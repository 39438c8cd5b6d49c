//! Reading the parts of a request as Node's HTTP server gives them.

use std::net::IpAddr;

use harmony_budget::support::parse_address;
use harmony_budget::{Bill, Limiter, Peer};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

/// `None` for text that is not an address.
pub(crate) fn address(text: &str) -> Option<IpAddr> {
    parse_address(text.as_bytes().trim_ascii())
}

/// `None` stands for a Unix socket.
pub(crate) fn peer(text: Option<&str>) -> Option<Peer> {
    text.map_or(Some(Peer::Unix), |text| address(text).map(Peer::Ip))
}

/// From `rawHeaders`: names and values in turn, with repeated lines kept apart.
pub(crate) fn headers(raw: &[String]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for [name, value] in raw.as_chunks().0 {
        // HTTP/2's pseudo-headers end here.
        let Ok(name) = name.parse::<HeaderName>() else { continue };
        // An unreadable line must still count as one, or it would uncover the line before it.
        let value = value.parse().unwrap_or(HeaderValue::from_static("?"));
        if headers.try_append(name, value).is_err() {
            return HeaderMap::new();
        }
    }
    headers
}

/// The path in a request target, which may have a query and may be a whole URL.
pub(crate) fn path(target: &str) -> &str {
    let end = target.bytes().position(|byte| matches!(byte, b'?' | b'#'));
    let target = &target[..end.unwrap_or(target.len())];
    if target.starts_with('/') {
        return target;
    }
    match target.split_once("://") {
        Some((_, rest)) => rest.find(['/', '\\']).map_or("/", |start| &rest[start..]),
        None => target,
    }
}

/// Servers that route on `new URL(request.url, base)` read `//x/login` as `/login` on host `x`.
/// This is their reading of a target that may name a host.
fn path_after_host(target: &str) -> Option<String> {
    if target.starts_with('/') && !matches!(target.as_bytes().get(1), Some(b'/' | b'\\')) {
        return None;
    }
    let url = Url::parse("http://base").ok()?.join(target).ok()?;
    (url.path() != path(target)).then(|| url.path().into())
}

/// What a target pays, however the application reads it.
pub(crate) fn bill<'a>(limiter: &'a Limiter, method: &str, target: &str) -> Bill<'a> {
    let bill = limiter.bill(method, path(target));
    match path_after_host(target) {
        Some(other) => bill.and(method, &other),
        None => bill,
    }
}
