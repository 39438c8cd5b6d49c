//! Any claim is either refused or signed in the one right spelling, and then verifies for
//! that request and no other.

#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use harmony_proof::{Claim, Keys, Nonce, Received, Timestamp, check, sign};

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::parse(&"5a".repeat(32)).unwrap());

libfuzzer_sys::fuzz_target!(|input: (IpAddr, u64, [u8; 12], &str)| {
    let (address, time, nonce, request) = input;
    let mut lines = request.split('\n');
    let [method, route, other_route] = [(); 3].map(|()| lines.next().unwrap_or_default());
    // Shifted, so that about half of all times fit in 15 digits.
    let (issued, nonce) = (Timestamp(time as i64 >> 14), hex::encode(nonce));
    let claim = Claim { address, method, route };
    let Ok(value) = sign(&KEYS, claim, issued, nonce.parse::<Nonce>().unwrap()) else { return };

    let (key_id, canonical) = (KEYS.ids()[0], address.to_canonical());
    let signed = format!("v1 {key_id} {} {nonce} {canonical} {method} {route}", issued.0);
    assert_eq!(value.to_str().unwrap().rsplit_once(' ').unwrap().0, signed);

    let verify = |route| check(&KEYS, [&value], Received::new(method, route), issued);
    assert_eq!(verify(route).unwrap().address(), canonical);
    assert_eq!(verify(other_route).is_ok(), other_route == route);
});
