//! Who is calling: the peer, or the address that a trusted proxy names.

mod group;
mod header;
mod ranges;

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use harmony_support::is_private;
use http::{HeaderMap, HeaderName};

pub(crate) use group::{Group, Grouping};
use header::Syntax;
pub use header::{FORWARDING_HEADERS, is_unnamed_proxy, parse_address, parse_address_in};
use ranges::Ranges;

use crate::error::{PolicyError, within};
use crate::policy::AddressRule;

const MAX_HOPS: u32 = 100;

static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// The other end of the connection.
///
/// The layers find it in the request's extensions: as a `Peer`, a [`SocketAddr`], or axum's
/// `ConnectInfo` or `MockConnectInfo`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// A TCP peer.
    Ip(IpAddr),
    /// A Unix socket. It has no address, and is a trusted proxy if the policy lists `unix`.
    Unix,
    /// Whatever is in front of a runtime that shows no connection, as with the Fetch API. It has
    /// no address, and is a trusted proxy if the policy lists `platform`.
    Platform,
}

impl Peer {
    /// The canonical address of a TCP peer.
    pub fn address(self) -> Option<IpAddr> {
        match self {
            Self::Ip(address) => Some(address.to_canonical()),
            Self::Unix | Self::Platform => None,
        }
    }
}

impl From<SocketAddr> for Peer {
    fn from(socket: SocketAddr) -> Self {
        Self::Ip(socket.ip())
    }
}

#[derive(Debug)]
pub(crate) struct Resolver {
    /// All that can decide an address.
    pub(crate) headers: Vec<HeaderName>,
    source: Source,
    trusted: Ranges,
    trusts_unix: bool,
    trusts_platform: bool,
    warned_of_proxy: AtomicBool,
}

#[derive(Debug)]
enum Source {
    Peer,
    OneAddress(HeaderName),
    FirstUntrusted(Syntax),
    Hops { syntax: Syntax, hops: usize, lenient: bool },
}

impl Resolver {
    pub(crate) fn new(rule: &AddressRule) -> Result<Self, PolicyError> {
        let is = |word, entry: &str| entry.trim().eq_ignore_ascii_case(word);
        let lists = |word| rule.trusted_proxies.iter().any(|entry| is(word, entry));
        let entries = rule.trusted_proxies.iter().map(String::as_str).enumerate();
        let trusted =
            Ranges::parse(entries.filter(|(_, it)| !is("unix", it) && !is("platform", it)))
                .map_err(|error| error.under("trusted_proxies"))?;
        let source = Source::new(rule)?;
        if let Some(problem) = source.fault_in_trust(rule, &trusted) {
            return Err(PolicyError::at("trusted_proxies", problem));
        }
        let named = rule.header.iter().flat_map(|name| name.trim().parse());
        Ok(Self {
            headers: named.chain(rule.lenient.then(|| X_REAL_IP.clone())).collect(),
            source,
            trusted,
            trusts_unix: lists("unix"),
            trusts_platform: lists("platform"),
            warned_of_proxy: AtomicBool::new(false),
        })
    }

    pub(crate) fn trusts(&self, peer: Peer) -> bool {
        match peer {
            Peer::Ip(address) => self.trusted.contains(address.to_canonical()),
            Peer::Unix => self.trusts_unix,
            Peer::Platform => self.trusts_platform,
        }
    }

    /// The caller's canonical address, or `None` if it is unknown.
    pub(crate) fn resolve(&self, peer: Peer, headers: &HeaderMap) -> Option<IpAddr> {
        match self.source {
            Source::OneAddress(ref name) if self.trusts(peer) => header::one_address(headers, name),
            Source::FirstUntrusted(syntax) if self.trusts(peer) => {
                self.first_untrusted(syntax.right_to_left(headers))
            }
            Source::Hops { syntax, hops, lenient } if self.trusts(peer) => {
                let entry = nth(syntax.right_to_left(headers), hops, lenient);
                entry.or_else(|| header::one_address(headers, &X_REAL_IP).filter(|_| lenient))
            }
            _ => {
                self.notice_forgotten_proxy(peer, headers);
                peer.address()
            }
        }
    }

    /// A chain that is trusted throughout gives its leftmost entry.
    fn first_untrusted(&self, chain: impl Iterator<Item = Option<IpAddr>>) -> Option<IpAddr> {
        let mut leftmost = None;
        for entry in chain {
            leftmost = entry;
            if !self.trusted.contains(entry?) {
                break;
            }
        }
        leftmost
    }

    fn notice_forgotten_proxy(&self, peer: Peer, headers: &HeaderMap) {
        if self.warned_of_proxy.load(Relaxed) || !peer.address().is_none_or(is_private) {
            return;
        }
        if peer == Peer::Platform {
            if !self.warned_of_proxy.swap(true, Relaxed) {
                tracing::warn!(
                    "a request came with no peer, so its address is unknown: give the peer or, if \
                     only a proxy can reach this server, set address.header and list \"platform\" \
                     in address.trusted_proxies"
                );
            }
            return;
        }
        let own = match &self.source {
            Source::OneAddress(name) => Some(name.as_str()),
            _ => None,
        };
        let sent =
            FORWARDING_HEADERS.into_iter().chain(own).find(|name| headers.contains_key(*name));
        if let Some(header) = sent
            && !self.warned_of_proxy.swap(true, Relaxed)
        {
            let peer = peer.address().map_or("unix".into(), |peer| peer.to_string());
            tracing::warn!(
                "{peer} sent {header} but is not a trusted proxy, so everyone behind it shares \
                 one budget: if it is your proxy (not the BFF), add it to address.trusted_proxies"
            );
        }
    }
}

impl Source {
    fn new(rule: &AddressRule) -> Result<Self, PolicyError> {
        let name = rule.header.as_ref().map(|name| name.trim().parse::<HeaderName>());
        let name = name.transpose().map_err(|_| {
            PolicyError::at(
                "header",
                "this is not a header name: write one like \"x-forwarded-for\"",
            )
        })?;
        if rule.lenient && rule.hops.is_none() {
            return Err(PolicyError::at(
                "lenient",
                "this works only with `hops`: add that, or remove this",
            ));
        }
        let syntax = name.as_ref().and_then(|name| Syntax::of(name.as_str()));
        match (syntax, rule.hops) {
            (None, None) => Ok(name.map_or(Self::Peer, Self::OneAddress)),
            (None, Some(_)) => Err(PolicyError::at(
                "hops",
                "only x-forwarded-for and forwarded hold a list: name one in `header`, or remove this",
            )),
            (Some(syntax), None) => Ok(Self::FirstUntrusted(syntax)),
            (Some(syntax), Some(hops)) => {
                within("hops", hops, 1..=MAX_HOPS)?;
                Ok(Self::Hops { syntax, hops: hops as usize, lenient: rule.lenient })
            }
        }
    }

    fn fault_in_trust(&self, rule: &AddressRule, trusted: &Ranges) -> Option<&'static str> {
        match (self, rule.trusted_proxies.is_empty()) {
            (Self::Peer, true) => None,
            (Self::Peer, false) => Some("no header is read: add `header`, or remove this list"),
            (_, true) => Some("anyone can send a header: list the proxies that may name a caller"),
            (Self::Hops { .. }, false) => None,
            (_, false) => trusted.is_everyone().then_some(
                "trusting everyone lets any visitor choose an address: list your proxies only",
            ),
        }
    }
}

pub(crate) fn is_list_header(name: &str) -> bool {
    Syntax::of(name).is_some()
}

/// Junk on the way means that the proxies are not what the policy says, so it ends the search.
fn nth(chain: impl Iterator<Item = Option<IpAddr>>, hops: usize, lenient: bool) -> Option<IpAddr> {
    let (mut leftmost, mut seen) = (None, 0);
    for entry in chain.take(hops) {
        leftmost = Some(entry?);
        seen += 1;
    }
    leftmost.filter(|_| lenient || seen == hops)
}
