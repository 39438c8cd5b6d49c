//! One key, its id, and the MAC that it makes.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use rand::Rng;
use sha2::Sha256;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::wire::{MacHex, encode_hex};

/// A 32-byte key for version 1 proofs. Wiped on drop; `Debug` shows only its id.
#[derive(Clone)]
pub struct Key {
    id: KeyId,
    // Boxed, so that moving a `Key` leaves no copy of the secret behind.
    secret: Box<Secret>,
}

#[derive(Clone)]
struct Secret {
    bytes: Zeroizing<[u8; 32]>,
    /// Keyed once: keying costs two more SHA-256 blocks. Its state wipes itself.
    keyed: Hmac<Sha256>,
}

impl Key {
    /// A new random key.
    pub fn generate() -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        rand::rng().fill_bytes(&mut *bytes);
        Self::from_bytes(&bytes)
    }

    /// The name that proofs and logs use for this key.
    #[inline]
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The secret itself, as 64 hex digits.
    pub fn expose_hex(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(self.secret.bytes.as_slice()))
    }

    pub(super) fn from_bytes(bytes: &Zeroizing<[u8; 32]>) -> Self {
        let keyed = Hmac::new_from_slice(bytes.as_slice()).expect("HMAC takes any key length");
        let secret = Box::new(Secret { bytes: bytes.clone(), keyed });
        let [a, b, c, d, ..] = secret.tag(b"harmony-bff-visitor key id");
        Self { id: KeyId([a, b, c, d]), secret }
    }

    #[inline]
    pub(crate) fn mac(&self, message: &[u8]) -> MacHex {
        encode_hex(&self.secret.tag(message))
    }

    /// Compares in constant time. Encoding our MAC is much cheaper than decoding theirs, and
    /// `subtle` pays for an optimisation barrier per element, so the elements are wide.
    #[inline]
    pub(crate) fn has_signed(&self, message: &[u8], mac: &MacHex) -> bool {
        words(&self.mac(message)).ct_eq(&words(mac)).into()
    }
}

#[inline]
fn words(mac: &MacHex) -> [u64; 8] {
    let (chunks, _) = mac.as_chunks();
    std::array::from_fn(|index| u64::from_ne_bytes(chunks[index]))
}

impl Secret {
    #[inline]
    fn tag(&self, message: &[u8]) -> [u8; 32] {
        let mut mac = self.keyed.clone();
        mac.update(message);
        mac.finalize().into_bytes().into()
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.secret.bytes.ct_eq(&*other.secret.bytes).into()
    }
}

impl Eq for Key {}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Key").field(&self.id).finish()
    }
}

/// A key's public name: 8 hex digits, safe to log.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyId(pub(crate) [u8; 4]);

impl KeyId {
    pub(crate) fn list(ids: &[Self]) -> String {
        let ids: Vec<_> = ids.iter().map(Self::to_string).collect();
        ids.join(", ")
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
