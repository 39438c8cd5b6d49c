//! Noticing a proxy that a framework takes for the visitor.

use harmony_support::is_private;
use napi_derive::napi;

use crate::request;

/// Whether `address` is private and appears nowhere in the text of the forwarding headers.
#[napi(catch_unwind, strict)]
pub fn is_unnamed_proxy(address: String, forwarded: String) -> bool {
    let mut named = forwarded.split([',', ';', '=', '"']).filter_map(request::address);
    request::address(&address)
        .is_some_and(|address| is_private(address) && !named.any(|other| other == address))
}
