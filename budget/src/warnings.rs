//! Mistakes in a server's set-up, each reported once.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::policy::WhenUnknown;

#[derive(Default)]
pub(crate) struct Warnings {
    no_peer: AtomicBool,
    unknown_address: AtomicBool,
}

impl Warnings {
    pub(crate) fn no_peer(&self) {
        if !self.no_peer.swap(true, Relaxed) {
            tracing::error!(
                "the server does not say who connected, so budgeted routes get 503: serve the \
                 router with into_make_service_with_connect_info::<SocketAddr>(), or put a Peer in \
                 the request's extensions"
            );
        }
    }

    pub(crate) fn unknown_address(&self, choice: WhenUnknown) {
        let effect = match choice {
            WhenUnknown::Allow => "are not limited by address",
            WhenUnknown::Refuse => "get 503",
        };
        if !self.unknown_address.swap(true, Relaxed) {
            tracing::warn!(
                "a caller's address is unknown, and such requests {effect}: check that the proxy \
                 sends the header that the policy names, and that `hops` counts your proxies"
            );
        }
    }
}
