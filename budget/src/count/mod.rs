//! Counting in memory: the two algorithms, and the bounded table that holds their counters.

mod quota;
mod shares;
mod table;

pub use quota::Standing;
pub(crate) use quota::{Counter, Quota};
pub(crate) use table::{Full, Table};
