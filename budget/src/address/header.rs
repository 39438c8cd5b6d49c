//! Reading addresses out of forwarding headers.
//!
//! Proxies append on the right, so lists are read from there, as bytes, and only as far as
//! needed. Whatever a visitor wrote on the left is never looked at.

use std::iter;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use harmony_support::{is_private, only_line};
use http::header::FORWARDED;
use http::{HeaderMap, HeaderName};

/// The headers in which proxies usually name a visitor.
pub const FORWARDING_HEADERS: [&str; 4] =
    ["x-forwarded-for", "x-real-ip", "cf-connecting-ip", "forwarded"];

static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The two headers that hold a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Syntax {
    XForwardedFor,
    /// RFC 7239.
    Forwarded,
}

impl Syntax {
    pub(super) fn of(header: &str) -> Option<Self> {
        match header {
            "x-forwarded-for" => Some(Self::XForwardedFor),
            "forwarded" => Some(Self::Forwarded),
            _ => None,
        }
    }

    /// The entries of all lines, nearest proxy first; `None` for one that is not an address.
    pub(super) fn right_to_left(self, headers: &HeaderMap) -> impl Iterator<Item = Option<IpAddr>> {
        let (lines, read): (_, fn(&[u8]) -> _) = match self {
            Self::XForwardedFor => (headers.get_all(&X_FORWARDED_FOR), node),
            Self::Forwarded => (headers.get_all(FORWARDED), forwarded_for),
        };
        let lines = lines.into_iter().rev();
        lines.flat_map(|line| split_from_right(line.as_bytes(), b',')).map(read)
    }
}

/// The address in a header that holds just one.
pub(super) fn one_address(headers: &HeaderMap, name: &HeaderName) -> Option<IpAddr> {
    let line = only_line(headers.get_all(name))?.as_bytes();
    parse_address_in(name.as_str(), str::from_utf8(line).ok()?)
}

/// [`parse_address`] for the whole value of the header `name`, as a framework may hand it over.
pub fn parse_address_in(name: &str, value: &str) -> Option<IpAddr> {
    let value = value.trim_ascii();
    // It always ends in a port and has no brackets, so a short port would pass for a last group.
    if name.eq_ignore_ascii_case("cloudfront-viewer-address")
        && let Some((host, port)) = value.rsplit_once(':')
    {
        return parse_address(host).filter(|_| is_port(port));
    }
    parse_address(value)
}

/// Whether `address`, which a framework took for the visitor's, is probably a forgotten proxy's:
/// it is private, and the request has [`FORWARDING_HEADERS`] that all name others.
///
/// Anyone can send those headers, so this is grounds for a warning and nothing more.
pub fn is_unnamed_proxy(address: IpAddr, headers: &HeaderMap) -> bool {
    let address = address.to_canonical();
    let names_it = |name: &&'static str| match Syntax::of(name) {
        Some(syntax) => syntax.right_to_left(headers).any(|entry| entry == Some(address)),
        None => one_address(headers, &HeaderName::from_static(name)) == Some(address),
    };
    is_private(address)
        && FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name))
        && !FORWARDING_HEADERS.iter().any(names_it)
}

/// Trimmed, non-empty items from the right. A separator between quotes separates nothing: a
/// proxy may quote text that the visitor chose, such as the host.
fn split_from_right(mut text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let items = iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let mut quoted = false;
        let at = (0..text.len()).rev().find(|&at| {
            // Inside a quoted string every quote is escaped, so an unescaped one opened it.
            if text[at] == b'"' && !(quoted && text[..at].ends_with(b"\\")) {
                quoted = !quoted;
            }
            text[at] == separator && !quoted
        });
        let item;
        (text, item) = at.map_or((&[][..], text), |at| (&text[..at], &text[at + 1..]));
        Some(item.trim_ascii())
    });
    items.filter(|item| !item.is_empty())
}

/// The address in the one `for=` pair of a `Forwarded` element.
fn forwarded_for(element: &[u8]) -> Option<IpAddr> {
    let mut values = split_from_right(element, b';').filter_map(|pair| {
        let (name, value) = pair.split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    });
    match (values.next()?, values.next()) {
        ([b'"', value @ .., b'"'] | value, None) => node(value),
        _ => None,
    }
}

fn node(text: &[u8]) -> Option<IpAddr> {
    parse_address(str::from_utf8(text).ok()?)
}

/// Reads an address as proxies and frameworks write one, dropping any port, brackets and zone.
///
/// `0.0.0.0` and `::` are `None`: a proxy writes them for a caller that it does not know.
pub fn parse_address(text: &str) -> Option<IpAddr> {
    host(text).filter(|address| !address.is_unspecified())
}

fn host(text: &str) -> Option<IpAddr> {
    if let Some(bracketed) = text.strip_prefix('[') {
        let (host, after) = bracketed.split_once(']')?;
        let ends_well = after.is_empty() || after.strip_prefix(':').is_some_and(is_port);
        return ipv6(host).filter(|_| ends_well);
    }
    match text.split_once(':') {
        None => ipv4(text),
        Some((host, port)) if is_port(port) => ipv4(host),
        Some(_) => ipv6(text),
    }
}

fn ipv4(text: &str) -> Option<IpAddr> {
    text.parse::<Ipv4Addr>().ok().map(IpAddr::V4)
}

fn ipv6(text: &str) -> Option<IpAddr> {
    let address = match text.split_once('%') {
        None => text,
        Some((address, zone)) => is_word(zone).then_some(address)?,
    };
    Some(address.parse::<Ipv6Addr>().ok()?.to_canonical())
}

/// RFC 7239 §6: up to five digits, or an obfuscated port.
fn is_port(text: &str) -> bool {
    match text.strip_prefix('_') {
        Some(obfuscated) => is_word(obfuscated),
        None => (1..=5).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

fn is_word(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}
