//! Which addresses share a counter.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::ranges::{Ranges, parse_net};
use crate::error::{PolicyError, within};
use crate::policy::AddressRule;

/// IPv4 addresses are kept under `ffff:ffff::/32`, which is multicast and so never calls.
const IPV4_TAG: u64 = 0xffff_ffff;

/// The first 96 bits of `64:ff9b::/96` (RFC 6052) and `64:ff9b:1::/96` (RFC 8215).
const NAT64: [u128; 2] = [0x0064_ff9b << 64, 0x0064_ff9b_0001 << 48];

const MAX_NAT64_PREFIXES: usize = 64;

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

#[derive(Debug, PartialEq)]
pub(crate) struct Grouping {
    ipv6_mask: u64,
    exempt: Option<Ranges>,
    nat64: Vec<u128>,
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
            nat64: nat64(&rule.nat64).map_err(|error| error.under("nat64"))?,
        })
    }

    #[inline]
    pub(crate) fn group(&self, address: IpAddr) -> Group {
        Group(match self.unwrap_ipv4(address) {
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
            exempt.contains(address.to_canonical()) || exempt.contains(self.unwrap_ipv4(address))
        })
    }

    /// Mapped and NAT64 addresses each stand for one IPv4 caller, and would all share one /64.
    #[inline]
    fn unwrap_ipv4(&self, address: IpAddr) -> IpAddr {
        match address {
            IpAddr::V6(address) if self.nat64.contains(&(address.to_bits() >> 32)) => {
                Ipv4Addr::from_bits(address.to_bits() as u32).into()
            }
            _ => address.to_canonical(),
        }
    }
}

fn nat64(listed: &[String]) -> Result<Vec<u128>, PolicyError> {
    if listed.len() > MAX_NAT64_PREFIXES {
        let problem =
            format!("there are more than {MAX_NAT64_PREFIXES} prefixes: list your own only");
        return Err(PolicyError::new(problem));
    }
    let prefix = |text: &str| match parse_net(text)? {
        IpNet::V6(net) if net.prefix_len() == 96 => Ok(net.addr().to_bits() >> 32),
        _ => Err(PolicyError::new(format!(
            "{text:?} is not an IPv6 /96: write one like \"2001:db8:64::/96\""
        ))),
    };
    let listed = listed.iter().enumerate();
    let listed =
        listed.map(|(index, text)| prefix(text.trim()).map_err(|error| error.entry(index)));
    NAT64.into_iter().map(Ok).chain(listed).collect()
}
