//! The header fields that stop at the BFF.

use harmony_proof::HEADER;
use http::HeaderName;

/// Fields that describe one connection (RFC 9110 §7.6.1).
const HOP_BY_HOP: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

/// Fields that say how a request reached the BFF. Its client writes those that the call needs.
const DELIVERY: [&str; 5] = ["host", "content-length", "expect", "trailer", "proxy-authorization"];

/// The fields to remove from a call to the backend, in case they were copied from the visitor's
/// request: any proof, hop-by-hop fields, `Host` and `Content-Length`. `connection` holds the
/// call's `Connection` lines, which name more.
///
/// `Backend` removes them. With another HTTP client, do so before adding the proof.
pub fn unforwarded_headers(connection: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<HeaderName> {
    let mut names = hop_by_hop(connection);
    names.extend(DELIVERY.map(HeaderName::from_static));
    names
}

/// What crosses the BFF in neither direction. A proof is such a field: a backend may echo it.
pub(crate) fn hop_by_hop(connection: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<HeaderName> {
    let mut names = named_by(connection);
    names.extend(HOP_BY_HOP.map(HeaderName::from_static));
    names.push(HEADER);
    names
}

/// The fields that `Connection` lines tell the next proxy to drop.
pub(crate) fn named_by(connection: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<HeaderName> {
    let mut names = Vec::new();
    for line in connection {
        let options = line.as_ref().split(|&byte| byte == b',');
        names.extend(options.flat_map(|option| HeaderName::from_bytes(option.trim_ascii())));
    }
    names
}
