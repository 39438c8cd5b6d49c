//! Utilities that the Harmony crates share: metrics handles, throttles, locks, logging and upkeep.
//!
//! They depend on one exact version of this crate, which may change in any release. Applications
//! and adapters have no need of it.

mod duration;
mod log;
pub mod meter;
mod net;
mod pages;
#[cfg(feature = "stderr")]
mod stderr;
mod text;
mod throttle;
pub mod upkeep;
mod worker;

pub use duration::{NOT_A_DURATION, parse_duration, seconds_up};
pub use log::{flush_log, log_aside};
pub use net::{is_private, only_line};
pub use pages::Pages;
#[cfg(feature = "stderr")]
pub use stderr::{log_to_stderr, stderr_subscriber, write_stderr};
pub use text::{may_hold_key, read_text, shown_path};
pub use throttle::Throttle;

/// The lock on a table. Holders never block and mostly leave within nanoseconds, so a waiter
/// yields its time slice instead of sleeping, and unlocking is a plain store.
pub type Lock<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;

/// A [`Lock`] that is held.
pub type LockGuard<'a, T> = spin::mutex::SpinMutexGuard<'a, T, spin::relax::Yield>;
