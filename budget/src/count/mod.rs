//! Counting in memory: the two algorithms, and the bounded table that holds their counters.

mod quota;
mod shares;
mod slots;
mod standing;
mod table;

pub(crate) use quota::{Counter, Quota};
pub use standing::Standing;
pub(crate) use table::{Entry, NoSlot, Table};
