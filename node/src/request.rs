//! Reading the parts of a request as Node's HTTP server gives them.

use std::net::IpAddr;

use harmony_budget::{Peer, parse_address};
use http::{HeaderMap, HeaderName, HeaderValue};

/// `None` for text that is not an address.
pub(crate) fn address(text: &str) -> Option<IpAddr> {
    parse_address(text.trim_ascii())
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
