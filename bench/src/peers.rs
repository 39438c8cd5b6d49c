//! The peers, set up to do our job as fast as they can: keys made once, no needless copies.

use std::net::IpAddr;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use governor::Quota;
use governor::clock::QuantaUpkeepClock;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderValue;
use lru::LruCache;
use sha2::Sha256;

use crate::inputs::{BURST, KEY, METHOD, PERIOD, ROUTE};

/// `hawk`, with the address as its `ext`, and a locked `lru` of nonces as large as our cache.
pub(crate) struct Hawk {
    credentials: hawk::Credentials,
    nonces: Mutex<LruCache<[u8; 16], ()>>,
}

impl Hawk {
    pub(crate) fn new() -> Self {
        let key = hawk::Key::new(KEY, hawk::SHA256).unwrap();
        let nonces = Mutex::new(LruCache::new((1 << 20).try_into().unwrap()));
        Self { credentials: hawk::Credentials { id: "1f14d07d".into(), key }, nonces }
    }

    pub(crate) fn sign(&self, address: IpAddr) -> HeaderValue {
        let address = address.to_string();
        let request = hawk::RequestBuilder::new(METHOD, "api", 80, ROUTE).ext(&*address).request();
        request.make_header(&self.credentials).unwrap().to_string().try_into().unwrap()
    }

    pub(crate) fn proofs(&self, addresses: &[IpAddr]) -> Vec<HeaderValue> {
        addresses.iter().map(|&address| self.sign(address)).collect()
    }

    pub(crate) fn verify(&self, value: &HeaderValue, method: &str, path: &str) -> Option<IpAddr> {
        let header: hawk::Header = value.to_str().ok()?.parse().ok()?;
        let request = hawk::RequestBuilder::new(method, "api", 80, path).request();
        request
            .validate_header(&header, &self.credentials.key, Duration::from_secs(60))
            .then_some(())?;
        let (text, mut nonce) = (header.nonce?, [0; 16]);
        nonce.get_mut(..text.len())?.copy_from_slice(text.as_bytes());
        self.nonces.lock().unwrap().put(nonce, ()).is_none().then_some(())?;
        header.ext?.parse().ok()
    }
}

pub(crate) fn jsonwebtoken() -> impl Fn(IpAddr) -> HeaderValue {
    #[derive(serde::Serialize)]
    struct Claims<'a> {
        sub: IpAddr,
        iat: u64,
        jti: &'a str,
        htm: &'a str,
        htu: &'a str,
    }
    let (header, key) =
        (jsonwebtoken::Header::default(), jsonwebtoken::EncodingKey::from_secret(&KEY).unwrap());
    move |address| {
        let nonce = nonce();
        let jti = str::from_utf8(&nonce).unwrap();
        let claims = Claims { sub: address, iat: unix_seconds(), jti, htm: METHOD, htu: ROUTE };
        jsonwebtoken::encode(&header, &claims, &key).unwrap().try_into().unwrap()
    }
}

/// Only the signature: the id, time and payload would travel in headers of their own.
pub(crate) fn standardwebhooks() -> impl Fn(IpAddr) -> HeaderValue {
    let webhook = standardwebhooks::Webhook::from_bytes(KEY.into()).unwrap();
    move |address| {
        let (nonce, payload) = (nonce(), format!("{address} {METHOD} {ROUTE}"));
        let signature = webhook.sign(
            str::from_utf8(&nonce).unwrap(),
            unix_seconds() as i64,
            payload.as_bytes(),
        );
        signature.unwrap().try_into().unwrap()
    }
}

/// The floor: one HMAC of a proof's signed bytes, keyed beforehand.
pub(crate) fn bare_hmac() -> impl Fn(&HeaderValue) -> bool {
    let keyed = Hmac::<Sha256>::new_from_slice(&KEY).unwrap();
    move |proof| {
        let mut mac = keyed.clone();
        mac.update(&proof.as_bytes()[..proof.len() - 65]);
        !std::hint::black_box(mac.finalize().into_bytes()).is_empty()
    }
}

pub(crate) fn governor_quota() -> Quota {
    Quota::with_period(PERIOD).unwrap().allow_burst(BURST.try_into().unwrap())
}

/// Ticks every 4 ms, like the kernel's that we read. A process can have only one.
pub(crate) fn coarse_clock() -> QuantaUpkeepClock {
    static CLOCK: LazyLock<QuantaUpkeepClock> =
        LazyLock::new(|| QuantaUpkeepClock::from_interval(Duration::from_millis(4)).unwrap());
    CLOCK.clone()
}

/// An IPv4 address or an IPv6 /64, in 64 bits.
pub(crate) fn short(address: &IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
    }
}

fn nonce() -> [u8; 24] {
    let mut digits = [0; 24];
    hex::encode_to_slice(rand::random::<[u8; 12]>(), &mut digits).unwrap();
    digits
}

fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}
