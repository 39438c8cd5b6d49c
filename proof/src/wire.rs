//! The grammar of version 1, read and written:
//! `v1 <key id> <issued> <nonce> <address> <method> <route> <mac>`.

use std::fmt;
use std::io::Write;
use std::net::IpAddr;
use std::str::FromStr;

use arrayvec::ArrayVec;
use http::HeaderName;
use rand::Rng;

use crate::{Claim, KeyId, Timestamp};

/// The header that carries a proof: `X-Harmony-BFF-Visitor`.
pub const HEADER: HeaderName = HeaderName::from_static("x-harmony-bff-visitor");

/// The longest header value that is signed or read.
pub const MAX_PROOF_BYTES: usize = 2048;

const VERSION: &str = "v1 ";
const MAX_ISSUED_DIGITS: usize = 15;

/// A MAC as it travels: 64 lower-case hex digits.
pub(crate) type MacHex = [u8; 64];

/// A header value under construction.
pub(crate) type Buffer = ArrayVec<u8, MAX_PROOF_BYTES>;

/// The random value that tells two otherwise equal proofs apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Nonce([u8; 12]);

impl Nonce {
    /// A new nonce from the thread's cryptographic generator.
    #[inline]
    pub fn random() -> Self {
        let mut bytes = [0; 12];
        rand::rng().fill_bytes(&mut bytes);
        Self(bytes)
    }

    /// The decoded bytes.
    #[inline]
    pub fn to_bytes(self) -> [u8; 12] {
        self.0
    }
}

impl FromStr for Nonce {
    type Err = InvalidNonce;

    fn from_str(text: &str) -> Result<Self, InvalidNonce> {
        decode_hex(text.as_bytes()).map(Self).ok_or(InvalidNonce)
    }
}

impl fmt::Debug for Nonce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Nonce(..)")
    }
}

/// Text that is not a [`Nonce`].
#[derive(Debug, thiserror::Error)]
#[error("a nonce is 24 lower-case hex digits")]
pub struct InvalidNonce;

/// The part of a proof that breaks the grammar. Displays the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message is the variant's documentation")]
pub enum Field {
    #[error("a proof is at most 2,048 bytes")]
    Length,
    #[error("a proof starts with \"v1 \"")]
    Version,
    #[error("the key id is 8 lower-case hex digits")]
    KeyId,
    #[error("the time is 1 to 15 digits with no sign or leading zero")]
    Issued,
    #[error("the nonce is 24 lower-case hex digits")]
    Nonce,
    #[error("the address is an IP literal with no port, brackets or zone")]
    Address,
    #[error("the method is an HTTP token")]
    Method,
    #[error("the route starts with / and is visible ASCII with no space, ? or #")]
    Route,
    #[error("a proof ends in a space and 64 lower-case hex digits")]
    Mac,
}

/// A value that fits the grammar. Nothing in it is authenticated yet.
pub(crate) struct Parsed<'a> {
    pub(crate) key_id: KeyId,
    pub(crate) issued: Timestamp,
    pub(crate) nonce: Nonce,
    pub(crate) address: IpAddr,
    pub(crate) method: &'a [u8],
    pub(crate) route: &'a [u8],
    /// Every byte before the last space.
    pub(crate) signed: &'a [u8],
    pub(crate) mac: &'a MacHex,
}

/// No field may hold a space, so a value has one reading at most.
#[inline]
pub(crate) fn parse(value: &[u8]) -> Result<Parsed<'_>, Field> {
    if value.len() > MAX_PROOF_BYTES {
        return Err(Field::Length);
    }
    let (signed, mac) = match value.split_last_chunk() {
        Some(([signed @ .., b' '], mac)) if is_lower_hex(mac) => (signed, mac),
        _ => return Err(Field::Mac),
    };
    let mut rest = signed.strip_prefix(VERSION.as_bytes()).ok_or(Field::Version)?;
    Ok(Parsed {
        key_id: KeyId(hex_field::<8, 4>(&mut rest).ok_or(Field::KeyId)?),
        issued: field(&mut rest).and_then(issued).ok_or(Field::Issued)?,
        nonce: Nonce(hex_field::<24, 12>(&mut rest).ok_or(Field::Nonce)?),
        address: field(&mut rest).and_then(address).ok_or(Field::Address)?,
        method: field(&mut rest).filter(|method| is_token(method)).ok_or(Field::Method)?,
        route: is_route(rest).then_some(rest).ok_or(Field::Route)?,
        signed,
        mac,
    })
}

/// Writes the bytes that the MAC covers, leaving room for it.
#[inline]
pub(crate) fn write_signed(
    out: &mut Buffer,
    key_id: KeyId,
    issued: Timestamp,
    nonce: Nonce,
    claim: Claim<'_>,
) -> Result<(), Field> {
    if !(0..10_i64.pow(MAX_ISSUED_DIGITS as u32)).contains(&issued.0) {
        return Err(Field::Issued);
    }
    if !is_token(claim.method.as_bytes()) {
        return Err(Field::Method);
    }
    if !is_route(claim.route.as_bytes()) {
        return Err(Field::Route);
    }
    append(out, VERSION.as_bytes())?;
    append_field(out, &encode_hex::<8>(&key_id.0))?;
    append_field(out, itoa::Buffer::new().format(issued.0).as_bytes())?;
    append_field(out, &encode_hex::<24>(&nonce.0))?;
    append_address(out, claim.address)?;
    append_field(out, claim.method.as_bytes())?;
    append(out, claim.route.as_bytes())
}

/// Completes a value that [`write_signed`] began.
#[inline]
pub(crate) fn write_mac(out: &mut Buffer, mac: &MacHex) -> Result<(), Field> {
    append(out, b" ")?;
    append(out, mac)
}

/// `const_hex` rather than `hex` on the wire: it does not branch on the digits, and a nonce's
/// or a MAC's are random, so each branch would be a coin toss for the processor.
#[inline]
pub(crate) fn encode_hex<const DIGITS: usize>(bytes: &[u8]) -> [u8; DIGITS] {
    let mut digits = [0; DIGITS];
    const_hex::encode_to_slice(bytes, &mut digits).expect("callers ask for two digits a byte");
    digits
}

#[inline]
fn append(out: &mut Buffer, bytes: &[u8]) -> Result<(), Field> {
    out.try_extend_from_slice(bytes).map_err(|_| Field::Length)
}

#[inline]
fn append_field(out: &mut Buffer, bytes: &[u8]) -> Result<(), Field> {
    append(out, bytes)?;
    append(out, b" ")
}

/// The canonical text of an address, dotted decimal or RFC 5952, and a space.
#[inline]
fn append_address(out: &mut Buffer, address: IpAddr) -> Result<(), Field> {
    let address = match address.to_canonical() {
        IpAddr::V4(address) => address,
        IpAddr::V6(address) => return write!(out, "{address} ").map_err(|_| Field::Length),
    };
    // By hand, since `Display` would take a third as long as the HMAC.
    let (mut text, mut end) = ([0; 16], 0);
    for (octet, after) in address.octets().into_iter().zip(*b"... ") {
        let digits = [b'0' + octet / 100, b'0' + octet / 10 % 10, b'0' + octet % 10, after];
        let leading_zeros = usize::from(octet < 100) + usize::from(octet < 10);
        let digits = u32::from_be_bytes(digits) << (8 * leading_zeros);
        text[end..end + 4].copy_from_slice(&digits.to_be_bytes());
        end += 4 - leading_zeros;
    }
    append(out, &text[..end])
}

/// Takes the bytes before the next space off `rest`, and the space.
#[inline]
fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let end = rest.iter().position(|&byte| byte == b' ')?;
    let field = &rest[..end];
    *rest = &rest[end + 1..];
    Some(field)
}

#[inline]
fn hex_field<const DIGITS: usize, const BYTES: usize>(rest: &mut &[u8]) -> Option<[u8; BYTES]> {
    let (digits, after) = rest.split_first_chunk::<DIGITS>()?;
    *rest = after.strip_prefix(b" ")?;
    decode_hex(digits)
}

#[inline]
fn decode_hex<const BYTES: usize>(digits: &[u8]) -> Option<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    const_hex::decode_to_slice(digits, &mut bytes).ok()?;
    is_lower_hex(digits).then_some(bytes)
}

#[inline]
fn issued(digits: &[u8]) -> Option<Timestamp> {
    let canonical = matches!(digits, [_] | [b'1'..=b'9', ..]) && digits.len() <= MAX_ISSUED_DIGITS;
    (canonical && all(digits, |byte| byte.is_ascii_digit())).then(|| {
        let push = |value: i64, digit: &u8| value * 10 + i64::from(digit - b'0');
        Timestamp(digits.iter().fold(0, push))
    })
}

#[inline]
fn address(text: &[u8]) -> Option<IpAddr> {
    let address: IpAddr = str::from_utf8(text).ok()?.parse().ok()?;
    Some(address.to_canonical())
}

#[inline]
fn is_lower_hex(digits: &[u8]) -> bool {
    all(digits, |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// RFC 9110 §5.6.2.
#[inline]
fn is_token(text: &[u8]) -> bool {
    let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    !text.is_empty() && text.iter().all(allowed)
}

#[inline]
fn is_route(text: &[u8]) -> bool {
    text.starts_with(b"/") && all(text, |b| b.is_ascii_graphic() & (b != b'?') & (b != b'#'))
}

/// `Iterator::all` without the early exit, so that it compiles to vector instructions.
#[inline]
fn all(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    bytes.iter().fold(true, |all, &byte| all & test(byte))
}
