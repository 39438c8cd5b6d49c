//! What the other Harmony crates share. Not part of the public API.

pub mod meter;
mod text;
mod throttle;
pub mod upkeep;

pub use text::{may_hold_key, read_text, shown_path};
pub use throttle::Throttle;
