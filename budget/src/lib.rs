//! Rate limits per visitor, account or key: who is calling, which budget pays, and what a
//! refusal says.
//!
//! `harmony-signer` and `harmony-verifier` re-export what their users need from here. Used
//! alone, this crate is a limiter for any `http`, tower or axum server.
//!
//! ```
//! use std::time::Duration;
//! use harmony_budget::{BudgetRule, Email, Limiter, Policy};
//!
//! let twice_an_hour = BudgetRule::new(2, Duration::from_secs(3600));
//! let limiter = Limiter::new(Policy::new().budget("reset-email", twice_an_hour))?;
//! let emails = limiter.budget("reset-email")?;
//!
//! emails.local().charge(Email("ada@example.org"))?;
//! emails.local().charge(Email("Ada@Example.org"))?;
//! let refusal = emails.local().charge(Email("ada@example.org")).unwrap_err();
//! assert_eq!(refusal.code(), "rate_limited");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `tower` | `AdmitLayer` |
//! | `axum` (default) | Extractors, `ConnectInfo`, refusals as responses |
//! | `toml` (default) | `Policy::from_file` and `Policy::from_toml` |
//! | `serde` | `Deserialize` for [`Policy`] |
//! | `metrics` (default) | Counters and gauges through the `metrics` facade |
//! | `redis` | The shared store |
//! | `testing` | The `testing` module |

mod address;
mod admit;
#[cfg(feature = "axum")]
mod axum;
mod budget;
mod count;
mod email;
#[cfg(feature = "tower")]
mod layer;
mod limiter;
mod policy;
mod request;
mod respond;
mod route;
mod store;
mod subject;
#[cfg(feature = "testing")]
pub mod testing;

pub use address::Peer;
pub use admit::{Admitted, Bill, Caller};
pub use budget::{Budget, LocalBudget, Receipt};
pub use count::Standing;
pub use harmony_proof::Clock;
#[cfg(feature = "tower")]
pub use layer::AdmitLayer;
pub use limiter::{Limiter, LimiterBuilder};
pub use policy::{
    AddressRule, BudgetRule, Policy, PolicyError, STORE_URL_VARIABLE, StoreRule, WhenDown,
    WhenUnknown,
};
pub use request::Account;
pub use respond::{Language, RateLimitFields, Refusal};
pub use subject::Subject::{self, Email};

/// What the other Harmony crates build on. Not part of the public API.
#[doc(hidden)]
pub mod support {
    pub use crate::address::{is_private, only_line, parse_address};
    #[cfg(feature = "axum")]
    pub use crate::axum::extract;
    #[cfg(feature = "tower")]
    pub use crate::layer::{Gate, Guard, Guarded};
    pub use crate::policy::parse_duration;
    pub use crate::request::{full_path, peer};
    pub use crate::respond::seconds_up;
    pub use crate::route::RouteList;
    pub use crate::store::{Claimed, at_once};
}
