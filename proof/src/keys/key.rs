//! One key, its id, and the MAC that it makes.

use std::fmt;
use std::mem::ManuallyDrop;

use hmac::KeyInit;
use hmac::block_api::HmacCore;
use hmac::digest::block_api::{Buffer, FixedOutputCore, UpdateCore};
use rand::Rng;
use sha2::Sha256;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::wire::{MacHex, write_hex};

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
    keyed: HmacCore<Sha256>,
}

impl Key {
    /// A new random key.
    pub fn generate() -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        rand::rng().fill_bytes(&mut *bytes);
        Self::from_bytes(&bytes)
    }

    /// The name that proofs and logs use for this key.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The secret itself, as 64 hex digits.
    pub fn expose_hex(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(self.secret.bytes.as_slice()))
    }

    pub(super) fn from_bytes(bytes: &Zeroizing<[u8; 32]>) -> Self {
        let keyed = HmacCore::new_from_slice(bytes.as_slice()).expect("HMAC takes any key length");
        let secret = Box::new(Secret { bytes: bytes.clone(), keyed });
        let [a, b, c, d, ..] = secret.tag(b"harmony-bff-visitor key id");
        Self { id: KeyId([a, b, c, d]), secret }
    }

    /// The HMAC-SHA256 of `message`.
    pub(crate) fn tag(&self, message: &[u8]) -> [u8; 32] {
        self.secret.tag(message)
    }

    /// Compares in constant time. Encoding our MAC is much cheaper than decoding theirs, and
    /// `subtle` pays for an optimisation barrier per element, so the elements are wide.
    pub(crate) fn has_signed(&self, message: &[u8], mac: &MacHex) -> bool {
        let mut ours = [0; _];
        write_hex(&self.tag(message), &mut ours);
        words(&ours).ct_eq(&words(mac)).into()
    }
}

fn words(mac: &MacHex) -> [u64; 8] {
    let (chunks, _) = mac.as_chunks();
    std::array::from_fn(|index| u64::from_ne_bytes(chunks[index]))
}

impl Secret {
    fn tag(&self, message: &[u8]) -> [u8; 32] {
        let (mut mac, mut tag) = (self.keyed.clone(), Default::default());
        // Dropping it would wipe it byte by byte, though it holds no key, only the message and
        // the inner digest. That is why this is not a call to `Hmac`.
        let mut buffer = ManuallyDrop::new(Buffer::<HmacCore<Sha256>>::default());
        buffer.digest_blocks(message, |blocks| mac.update_blocks(blocks));
        mac.finalize_fixed_core(&mut buffer, &mut tag);
        tag.into()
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
