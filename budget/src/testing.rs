//! For an application's own tests: no socket, no sleep.
//!
//! ```
//! use std::time::Duration;
//! use axum::{Router, body::Body, routing::post};
//! use harmony_budget::testing::{ManualClock, request_from};
//! use harmony_budget::{AdmitLayer, BudgetRule, Limiter, Policy};
//! use tower::ServiceExt;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (time, minute) = (ManualClock::new(), Duration::from_secs(60));
//! let policy = Policy::new().budget("login", BudgetRule::new(1, minute).as_default());
//! let limiter = Limiter::builder(policy).clock(time.clock()).build()?;
//! let app = Router::new().route("/login", post(async || "")).layer(AdmitLayer::new(limiter));
//!
//! let login = async || {
//!     let request = request_from("203.0.113.7", "POST", "/login").body(Body::empty()).unwrap();
//!     app.clone().oneshot(request).await.unwrap().status()
//! };
//! assert_eq!(login().await, 200);
//! assert_eq!(login().await, 429);
//! time.advance(minute);
//! assert_eq!(login().await, 200);
//! # Ok(()) }
//! ```

use std::net::IpAddr;

pub use harmony_proof::ManualClock;
use http::Request;
use http::request::Builder;

use crate::address::Peer;
use crate::admitted::Admitted;

/// A request as if `peer` had connected. Panics if `peer` is not an IP address.
#[track_caller]
pub fn request_from(peer: &str, method: &str, uri: &str) -> Builder {
    Request::builder().method(method).uri(uri).extension(Peer::Ip(ip(peer)))
}

/// An admission, to call a handler or a signer with. Panics if `address` is not an IP address.
#[track_caller]
pub fn admitted(address: &str) -> Admitted {
    Admitted::vouched_for_by_own_limiter(ip(address))
}

#[track_caller]
fn ip(text: &str) -> IpAddr {
    text.parse().expect("an IP address without a port")
}
