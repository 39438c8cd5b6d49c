//! Device tokens: `v1.<key id>.<issued>.<mac>`, which show that a browser has logged in before.

use std::fmt;

use crate::clock::Timestamp;
use crate::keys::{KeyId, Keys};
use crate::wire::{MacHex, decode_hex, is_lower_hex, read_issued, write_hex};

/// No proof starts like this, so neither kind of MAC can pass for the other.
const LABEL: &str = "harmony-bff-visitor device";

/// Replicas' clocks differ by less than this.
const MAX_LEAD_MS: i64 = 60_000;

/// Shows that its holder has completed a login with one email. It grants nothing: it only moves
/// an attempt to that email's counter for known devices.
///
/// ```
/// use harmony_proof::{Clock, DeviceToken, Keys, Login};
///
/// let (keys, now) = (Keys::generate(), Clock::system().wall());
/// let text = DeviceToken::issue(&keys, Login::new("ada@example.org"), now).unwrap().expose();
///
/// let token = DeviceToken::parse(&text).unwrap();
/// assert!(token.is_for(&keys, Login::new(" Ada@example.org"), now));
/// assert!(!token.is_for(&keys, Login::new("\u{e1}da@example.org"), now));
/// ```
#[derive(Clone, Copy)]
pub struct DeviceToken {
    key_id: KeyId,
    issued: Timestamp,
    mac: MacHex,
}

/// The email that someone logs in with. A `&str` converts to one.
#[derive(Clone, Copy)]
pub struct Login<'a> {
    email: &'a str,
    security_stamp: &'a str,
}

impl DeviceToken {
    /// How long a token is good for: 180 days.
    pub const MAX_AGE_MS: i64 = 180 * 86_400_000;

    /// A token under the first of `keys`. `None` if there is no key.
    pub fn issue(keys: &Keys, login: Login<'_>, now: Timestamp) -> Option<Self> {
        let ring = keys.ring();
        let key = ring.keys.first()?;
        let mut mac = [0; _];
        write_hex(&key.tag(&signed(key.id(), now, login)), &mut mac);
        Some(Self { key_id: key.id(), issued: now, mac })
    }

    /// Reads the one spelling of a token. Nothing in it is authenticated yet.
    pub fn parse(text: &str) -> Option<Self> {
        let (key_id, rest) = text.as_bytes().strip_prefix(b"v1.")?.split_first_chunk::<8>()?;
        let ([b'.', issued @ .., b'.'], mac) = rest.split_last_chunk()? else { return None };
        let (key_id, issued) = (KeyId(decode_hex(key_id)?), read_issued(issued)?);
        is_lower_hex(mac).then_some(Self { key_id, issued, mac: *mac })
    }

    /// Whether one of `keys` issued it for `login` in the last 180 days. The MAC is compared in
    /// constant time.
    pub fn is_for(&self, keys: &Keys, login: Login<'_>, now: Timestamp) -> bool {
        let ring = keys.ring();
        let key = ring.keys.iter().find(|key| key.id() == self.key_id);
        (-MAX_LEAD_MS..=Self::MAX_AGE_MS).contains(&now.since(self.issued))
            && key
                .is_some_and(|key| key.has_signed(&signed(key.id(), self.issued, login), &self.mac))
    }

    /// The token as text, for the browser alone. Keep it out of logs.
    pub fn expose(&self) -> String {
        format!("v1.{}.{}.{}", self.key_id, self.issued.0, self.mac.escape_ascii())
    }
}

impl<'a> Login<'a> {
    /// The email as it was typed.
    pub fn new(email: &'a str) -> Self {
        Self { email, security_stamp: "" }
    }

    /// Ties tokens to a text, such as the time of the last password change. When the text
    /// changes, earlier tokens are void.
    #[must_use]
    pub fn security_stamp(self, security_stamp: &'a str) -> Self {
        Self { security_stamp, ..self }
    }

    /// The email as it was typed.
    pub fn email(&self) -> &'a str {
        self.email
    }

    /// The email as a token names it. Only ASCII is trimmed and lower-cased: Unicode's rules turn
    /// the Kelvin sign into `k`, which would give a look-alike's owner the victim's token.
    pub fn exact_email(&self) -> String {
        self.email.trim_ascii().to_ascii_lowercase()
    }
}

impl<'a, Text: AsRef<str> + ?Sized> From<&'a Text> for Login<'a> {
    fn from(email: &'a Text) -> Self {
        Self::new(email.as_ref())
    }
}

impl fmt::Debug for DeviceToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DeviceToken(..)")
    }
}

impl fmt::Debug for Login<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Login(..)")
    }
}

/// The email's length keeps it apart from the stamp.
fn signed(key_id: KeyId, issued: Timestamp, login: Login<'_>) -> Vec<u8> {
    let (email, stamp) = (login.exact_email(), login.security_stamp);
    format!("{LABEL} v1 {key_id} {} {} {email} {stamp}", issued.0, email.len()).into()
}
