//! Whatever a visitor writes in a forwarding header, nothing panics, an untrusted peer stays
//! the caller, and the entry that a proxy appends decides.

#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use harmony_verifier::{AddressRule, Language, Limiter, Peer, Policy};
use http::{HeaderMap, HeaderValue};

const PROXY: Peer = Peer::Ip(IpAddr::V4(std::net::Ipv4Addr::new(10, 0, 0, 1)));
const VISITOR: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(203, 0, 113, 7));

/// Each limiter, with its header and what honest proxies would append to it.
static LIMITERS: LazyLock<Vec<(Limiter, &str, &str)>> = LazyLock::new(|| {
    let (list, forwarded) = ("x-forwarded-for", "forwarded");
    let rule = |header| AddressRule::header(header, ["10.0.0.0/8"]);
    [
        (rule(list), list, "203.0.113.7, 10.0.0.2"),
        (rule(list).hops(1), list, "203.0.113.7:4711"),
        (rule(list).hops(2).lenient(), list, "[::ffff:203.0.113.7], 198.51.100.1"),
        (rule(forwarded), forwarded, "for=203.0.113.7;proto=https, for=\"10.0.0.2:_a\""),
        (rule(forwarded).hops(1), forwarded, "for=\"203.0.113.7\""),
    ]
    .map(|(rule, header, appended)| {
        (Limiter::new(Policy::new().address(rule)).unwrap(), header, appended)
    })
    .into()
});

static ONE_ADDRESS: LazyLock<Limiter> = LazyLock::new(|| {
    Limiter::new(Policy::new().address(AddressRule::header("cf-connecting-ip", ["10.0.0.1"])))
        .unwrap()
});

libfuzzer_sys::fuzz_target!(|written: &[u8]| {
    let Ok(line) = HeaderValue::from_bytes(written) else { return };
    Language::preferred(line.to_str().unwrap_or_default());
    // A one-address header never gives an address out of a list.
    let one = HeaderMap::from_iter([("cf-connecting-ip".parse().unwrap(), line.clone())]);
    assert!(ONE_ADDRESS.address(PROXY, &one).is_none() || !written.contains(&b','));
    // Proxies copy the visitor's Host into their own element, quoted.
    let host = String::from_utf8_lossy(written).replace('\\', "\\\\").replace('"', "\\\"");

    for (limiter, header, appended) in &*LIMITERS {
        let resolve = |peer, lines: &[&[u8]]| {
            let lines = lines
                .iter()
                .map(|line| (header.parse().unwrap(), HeaderValue::from_bytes(line).unwrap()));
            let mut headers: HeaderMap = lines.collect();
            headers.insert("x-real-ip", line.clone());
            limiter.address(peer, &headers)
        };
        assert!(resolve(PROXY, &[written]).is_none_or(|address| address == address.to_canonical()));
        assert_eq!(resolve(Peer::Ip(VISITOR), &[written]), Some(VISITOR));
        assert_eq!(resolve(PROXY, &[written, appended.as_bytes()]), Some(VISITOR));
        assert_eq!(
            resolve(PROXY, &[&[written, b",", appended.as_bytes()].concat()]),
            Some(VISITOR)
        );
        if *header == "forwarded" {
            assert_eq!(
                resolve(PROXY, &[format!("{appended};host=\"{host}\"").as_bytes()]),
                Some(VISITOR)
            );
        }
    }
});
