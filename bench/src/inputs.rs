//! What every contestant is given.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use harmony_signer::{Admitted, Signer};
use harmony_verifier::{Budget, BudgetRule, Keys, Limiter, Policy, Verifier};
use http::HeaderValue;

pub(crate) const KEY: [u8; 32] = [0x5a; 32];
pub(crate) const METHOD: &str = "POST";
pub(crate) const ROUTE: &str = "/auth/login";

/// A bucket that admits every attempt of a run, and whose counters stay live throughout.
pub(crate) const BURST: u32 = 1_000_000;
pub(crate) const PERIOD: Duration = Duration::from_secs(30);

pub(crate) fn ipv4(count: usize) -> Vec<IpAddr> {
    (0..count).map(|_| Ipv4Addr::from_bits(rand::random()).into()).collect()
}

pub(crate) fn ipv6(count: usize) -> Vec<IpAddr> {
    (0..count).map(|_| Ipv6Addr::from_bits(rand::random::<u128>() >> 3 | 1 << 125).into()).collect()
}

/// `count` random picks from `addresses`.
pub(crate) fn picks(addresses: &[IpAddr], count: usize) -> Vec<IpAddr> {
    (0..count).map(|_| addresses[rand::random_range(..addresses.len())]).collect()
}

pub(crate) fn keys() -> Keys {
    Keys::parse(&hex::encode(KEY)).unwrap()
}

pub(crate) fn verifier() -> Verifier {
    Verifier::new(keys(), Limiter::new(Policy::new()).unwrap())
}

pub(crate) fn proof(signer: &Signer, address: IpAddr, route: &str) -> HeaderValue {
    signer.proof(&Admitted::vouched_for_by_own_limiter(address), METHOD, route).unwrap()
}

pub(crate) fn proofs(addresses: &[IpAddr], route: &str) -> Vec<HeaderValue> {
    let signer = Signer::new(keys());
    addresses.iter().map(|&address| proof(&signer, address, route)).collect()
}

pub(crate) fn window() -> BudgetRule {
    BudgetRule::new(10_000_000, Duration::from_secs(3_600))
}

pub(crate) fn bucket() -> BudgetRule {
    BudgetRule::new(1, PERIOD).burst(BURST)
}

pub(crate) fn budget(rule: BudgetRule) -> Budget {
    Limiter::new(Policy::new().budget("bench", rule)).unwrap().budget("bench").unwrap()
}
