//! An admission as eight numbers, which `lib/admission.ts` keeps. A wrapped `Admitted` would need
//! a finalizer, and that is dearer than admitting and signing together.

use std::array;
use std::net::{IpAddr, Ipv6Addr};

use harmony_budget::Admitted;
use harmony_support::seconds_up;
use napi::Result;
use napi_derive::napi;

use crate::{error, request};

/// Limit (0 if no budget counted), remaining, seconds to reset, whether the address is known,
/// then the address as IPv6. Signed, because V8 keeps those without allocating.
pub type Ticket = [i32; 8];

/// The ticket of a visitor whom some other limiter admitted.
#[napi(catch_unwind, strict)]
pub fn vouch_for(address: String) -> Result<Ticket> {
    let address = request::address(&address).ok_or_else(|| error("this is not an IP address"))?;
    Ok(of(&Admitted::vouched_for_by_own_limiter(address)))
}

/// A ticket's address, in canonical form.
#[napi(catch_unwind, strict)]
pub fn address_in(ticket: Vec<i32>) -> Option<String> {
    address(&ticket).map(|address| address.to_string())
}

#[inline]
pub(crate) fn of(admitted: &Admitted) -> Ticket {
    let [limit, remaining, reset] = admitted.standing().map_or([0; 3], |standing| {
        let seconds = seconds_up(standing.reset());
        [standing.limit().into(), standing.remaining().into(), seconds]
            .map(|number: u64| number.try_into().unwrap_or(i32::MAX))
    });
    let bits = admitted.address().map(|address| match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    });
    let [a, b, c, d] = array::from_fn(|word| (bits.unwrap_or(0) >> (96 - 32 * word)) as i32);
    [limit, remaining, reset, bits.is_some().into(), a, b, c, d]
}

#[inline]
pub(crate) fn address(ticket: &[i32]) -> Option<IpAddr> {
    let &[_, _, _, 1, a, b, c, d] = ticket else {
        return None;
    };
    let bits = [a, b, c, d].iter().fold(0, |bits, &word| bits << 32 | u128::from(word as u32));
    Some(Ipv6Addr::from_bits(bits).to_canonical())
}
