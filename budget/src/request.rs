//! What a limiter reads from an `http` request.

use std::fmt;
use std::net::SocketAddr;

use http::request::Parts;

use crate::Peer;

/// An account that the application's own authentication has verified.
///
/// Insert it in the request's extensions, in a layer that runs before the limiter. Never build
/// one from a cookie or header that has not been checked: each new id is a fresh budget.
#[derive(Clone)]
pub struct Account(pub(crate) String);

impl Account {
    /// The account with this stable id.
    pub fn verified(id: impl Into<String>) -> Self {
        Self(id.into())
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Account(..)")
    }
}

/// The path as it arrived, even under axum's `nest`.
#[inline]
pub fn full_path(request: &Parts) -> &str {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = request.extensions.get() {
        return uri.path();
    }
    request.uri.path()
}

/// Who connected, if the server says.
#[inline]
pub fn peer(request: &Parts) -> Option<Peer> {
    let extensions = &request.extensions;
    let socket = || {
        #[cfg(feature = "axum")]
        if let Some(socket) = crate::axum::connect_info(extensions) {
            return Some(socket);
        }
        extensions.get::<SocketAddr>().copied()
    };
    extensions.get().copied().or_else(|| socket().map(Peer::from))
}
