//! What can be wrong with keys.

use std::io;

use super::text::MAX_KEYS;
use super::{KEY_FILE_VARIABLE, KEY_VARIABLE, KeyId};

/// A mistake in configuring keys. Names the cause and never the value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// A key has more or fewer than 64 digits.
    #[error("key {position} has {digits} hex digits, not 64 (`harmony-visitor key new` makes one)")]
    Length {
        /// Which key, from 1.
        position: usize,
        /// How many digits it has.
        digits: usize,
    },
    /// A key holds something other than hex digits.
    #[error(
        "key {position}: character {column} is not a hex digit (keys are 64 hex digits, separated by commas)"
    )]
    NotHex {
        /// Which key, from 1.
        position: usize,
        /// Which character of it, from 1.
        column: usize,
    },
    /// A comma has no key on one side, as when a template variable is unset.
    #[error("key {position} is empty: remove the stray comma or fill the key in")]
    Empty {
        /// Which key, from 1.
        position: usize,
    },
    /// The list is too long.
    #[error("there are more than {MAX_KEYS} keys: remove those that are retired")]
    TooMany,
    /// Two different keys have one id, so a proof could not name either.
    #[error("two different keys have the id {0}: replace one")]
    SameId(KeyId),
    /// Both the key and a key file are given.
    #[error("{KEY_VARIABLE} and {KEY_FILE_VARIABLE} are both set: unset one")]
    BothVariables,
    /// A key is required, and there is none.
    #[error(
        "a key is required: set {KEY_VARIABLE} or {KEY_FILE_VARIABLE} (`harmony-visitor key new` makes one)"
    )]
    Missing,
    /// The key file cannot be read.
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    /// One of the above, with where it was found.
    #[error("{place}: {error}")]
    In {
        /// The variable or file.
        place: String,
        /// What is wrong there.
        error: Box<KeyError>,
    },
}

impl KeyError {
    pub(super) fn found_in(self, place: impl Into<String>) -> Self {
        Self::In { place: place.into(), error: Box::new(self) }
    }
}
