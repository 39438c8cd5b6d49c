//! Which addresses share a counter.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::ranges::Ranges;
use crate::policy::{AddressRule, PolicyError, within};

/// IPv4 addresses are kept under `ffff:ffff::/32`, which is multicast and so never calls.
const IPV4_TAG: u64 = 0xffff_ffff;

/// The first 96 bits of `64:ff9b::/96` (RFC 6052).
const NAT64: u128 = 0x0064_ff9b << 64;

/// The addresses that count as one caller: an IPv4 address, or an IPv6 prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group(pub(crate) u64);

impl Group {
    /// The first 64 bits, if this is an IPv6 prefix.
    #[inline]
    pub(crate) fn ipv6_network(self) -> Option<u64> {
        (self.0 >> 32 != IPV4_TAG).then_some(self.0)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ipv6_network() {
            Some(network) => Ipv6Addr::from_bits(u128::from(network) << 64).fmt(f),
            None => Ipv4Addr::from_bits(self.0 as u32).fmt(f),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Grouping {
    ipv6_mask: u64,
    exempt: Option<Ranges>,
}

impl Grouping {
    pub(crate) fn new(rule: &AddressRule) -> Result<Self, PolicyError> {
        within("ipv6_prefix", rule.ipv6_prefix, 32..=64)?;
        let exempt = Ranges::parse(rule.exempt.iter().map(String::as_str).enumerate())
            .map_err(|error| error.under("exempt"))?;
        if exempt.is_everyone() {
            let problem = "this exempts everyone: to count without refusing, set `shadow`";
            return Err(PolicyError::at("exempt", problem));
        }
        Ok(Self {
            ipv6_mask: u64::MAX << (64 - rule.ipv6_prefix),
            exempt: (!rule.exempt.is_empty()).then_some(exempt),
        })
    }

    #[inline]
    pub(crate) fn group(&self, address: IpAddr) -> Group {
        Group(match unwrap_ipv4(address) {
            IpAddr::V4(address) => (IPV4_TAG << 32) + u64::from(address.to_bits()),
            IpAddr::V6(address) => {
                let network = (address.to_bits() >> 64) as u64 & self.ipv6_mask;
                // Should a proxy name such an address anyway, it stays out of IPv4's counters.
                network.min((IPV4_TAG - 1) << 32)
            }
        })
    }

    #[inline]
    pub(crate) fn is_exempt(&self, address: IpAddr) -> bool {
        self.exempt.as_ref().is_some_and(|exempt| {
            exempt.contains(address.to_canonical()) || exempt.contains(unwrap_ipv4(address))
        })
    }
}

/// Mapped and NAT64 addresses each stand for one IPv4 caller, and would all share one /64.
#[inline]
fn unwrap_ipv4(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.to_bits() >> 32 == NAT64 => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}
