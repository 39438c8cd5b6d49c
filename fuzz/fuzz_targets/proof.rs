//! Any header value: nothing panics, whatever is attested was signed, and the grammar is
//! exactly that of `protocol.md`, as read here a second time in the plainest way.

#![no_main]

use std::net::IpAddr;
use std::sync::LazyLock;

use harmony_proof::{Keys, Reason, Received, Timestamp, check};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const KEY: [u8; 32] = [0x5a; 32];
const NOW: i64 = 1_800_000_000_000;

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::parse(&hex::encode(KEY)).unwrap());

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    judge(value);
    // No fuzzer finds a MAC, so each input is also tried with the right one.
    judge(&[value, b" ", mac(value).as_bytes()].concat());
});

fn judge(value: &[u8]) {
    let outcome = check(&KEYS, [value], Received::new("POST", "/login"), Timestamp(NOW));
    let outcome = outcome.map(|proof| proof.address()).map_err(|reason: Reason| {
        assert!(reason.to_string().chars().all(|c| !c.is_control()));
        reason.code()
    });
    assert_eq!(outcome, expected(value).unwrap_or(Err("malformed")));
}

/// `None` if the value breaks the grammar.
fn expected(value: &[u8]) -> Option<Result<IpAddr, &'static str>> {
    let text = str::from_utf8(value).ok()?;
    let fields: Vec<_> = text.split(' ').collect();
    let ["v1", key_id, issued, nonce, address, method, route, tag] = fields[..] else {
        return None;
    };
    let is_hex = |text: &str, digits| {
        text.len() == digits && text.chars().all(|c| "0123456789abcdef".contains(c))
    };
    let (time, address) = (issued.parse::<u64>().ok()?, address.parse::<IpAddr>().ok()?);
    let fits = text.len() <= 2048
        && fields.iter().all(|field| field.chars().all(|c| c.is_ascii_graphic()))
        && is_hex(key_id, 8)
        && is_hex(nonce, 24)
        && is_hex(tag, 64)
        && time.to_string() == issued
        && issued.len() <= 15
        && !method.is_empty()
        && !method.contains(|c| "\"(),/:;<=>?@[\\]{}".contains(c))
        && route.starts_with('/')
        && !route.contains(['?', '#']);
    let failures = [
        (key_id != &mac(b"harmony-bff-visitor key id")[..8], "unknown_key"),
        (tag != mac(text.rsplit_once(' ')?.0.as_bytes()), "bad_signature"),
        ((method, route) != ("POST", "/login"), "wrong_route"),
        (i128::from(NOW) - i128::from(time) > 60_000, "expired"),
        (i128::from(time) - i128::from(NOW) > 5_000, "from_future"),
    ];
    let failure = failures.into_iter().find(|(failed, _)| *failed);
    fits.then(|| failure.map_or(Ok(address.to_canonical()), |(_, code)| Err(code)))
}

fn mac(message: &[u8]) -> String {
    hex::encode(
        Hmac::<Sha256>::new_from_slice(&KEY).unwrap().chain_update(message).finalize().into_bytes(),
    )
}
