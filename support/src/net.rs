//! Facts about addresses and headers.

use std::net::IpAddr;

/// Whether `address` is one that the Internet does not route: loopback, private or link-local.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // 100.64.0.0/10, which overlay networks and some clusters use.
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_loopback() || address.is_private() || address.is_link_local() || is_shared
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}

/// The line of a header that was sent once. Of two, there is no telling which the proxy wrote.
pub fn only_line<T>(lines: impl IntoIterator<Item = T>) -> Option<T> {
    let mut lines = lines.into_iter();
    lines.next().filter(|_| lines.next().is_none())
}
