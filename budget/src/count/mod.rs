//! Counting in memory: the two algorithms, and the bounded table that holds their counters.

mod quota;
mod shares;
mod table;

pub use quota::Standing;
pub(crate) use quota::{Counter, Quota};
pub(crate) use table::{Full, Table};

/// The lock on one shard. Holders never block and mostly leave within nanoseconds, so a waiter
/// yields its time slice instead of sleeping, and unlocking is a plain store.
pub type Lock<T> = spin::mutex::SpinMutex<T, spin::relax::Yield>;
