//! An admission as one string, `<address>[ <limit> <remaining> <seconds>]`, which
//! `lib/admission.ts` takes apart on demand. An object would cost a call into Node for each
//! field, and a wrapped value a finalizer: either is dearer than the admission itself.

use std::fmt::Write;
use std::net::IpAddr;

use harmony_budget::Admitted;

use crate::request;

pub(crate) fn write(admitted: &Admitted) -> String {
    let mut ticket = String::with_capacity(80);
    if let Some(address) = admitted.address() {
        let _ = write!(ticket, "{address}");
    }
    if let Some(standing) = admitted.standing() {
        let seconds = standing.reset().as_millis().div_ceil(1000) as u64;
        for number in [standing.limit().into(), standing.remaining().into(), seconds] {
            ticket.push(' ');
            ticket.push_str(itoa::Buffer::new().format(number));
        }
    }
    ticket
}

pub(crate) fn address(ticket: &str) -> Option<IpAddr> {
    request::address(ticket.split(' ').next()?)
}
