//! Any text, as a device token and as a cookie: nothing panics, a token has one spelling, only the
//! real one is valid, and what is passed on holds tokens alone.

#![no_main]

use std::sync::LazyLock;

use harmony_proof::{DeviceToken, Keys, Login, Timestamp};
use harmony_verifier::DeviceCookie;
use http::{HeaderMap, HeaderValue};

const NOW: Timestamp = Timestamp(1_800_000_000_000);

static KEYS: LazyLock<Keys> =
    LazyLock::new(|| Keys::parse(&hex::encode(Vec::from_iter(0..32))).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (text, ada) = (String::from_utf8_lossy(bytes), Login::new("ada@example.org"));
    if let Some(token) = DeviceToken::parse(&text) {
        assert_eq!(token.expose(), text);
        let real = DeviceToken::issue(&KEYS, ada, NOW).unwrap().expose();
        assert_eq!(token.is_for(&KEYS, ada, NOW), text == real);
    }
    let Ok(line) = HeaderValue::from_bytes(bytes) else { return };
    let names = ["cookie", "set-cookie"].map(|name| (name.parse().unwrap(), line.clone()));
    let headers = HeaderMap::from_iter(names);
    for cookie in [DeviceCookie::in_request(&headers), DeviceCookie::in_response(&headers)] {
        let mut passed_on = HeaderMap::new();
        cookie.add_to_request(&mut passed_on);
        cookie.add_to_response(&mut passed_on);
        assert_eq!(DeviceCookie::in_request(&passed_on).expose(), cookie.expose());
        assert_eq!(DeviceCookie::in_response(&passed_on).expose(), cookie.expose());
        let Some(value) = cookie.expose() else { continue };
        assert!(
            value
                .split('~')
                .all(|token| DeviceToken::parse(token).is_some() && text.contains(token))
        );
    }
});
