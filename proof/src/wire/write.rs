//! Writing a proof.

use std::io::Write;
use std::net::IpAddr;

use arrayvec::ArrayVec;

use super::{
    Field, MAX_ISSUED_DIGITS, MAX_PROOF_BYTES, MacHex, Nonce, VERSION, is_route, is_token,
};
use crate::{Claim, KeyId, Timestamp};

/// A header value under construction.
pub(crate) type Buffer = ArrayVec<u8, MAX_PROOF_BYTES>;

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
