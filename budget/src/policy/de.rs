//! Values that a policy writes as words, in any letter case.

use std::time::Duration;

use harmony_support::{NOT_A_DURATION, parse_duration};
use serde::de::{Deserialize, Deserializer, Error};

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(input).map_err(|_| Error::custom(NOT_A_DURATION))?;
    parse_duration(&text).map_err(Error::custom)
}

pub(super) fn some_duration<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    duration(input).map(Some)
}

pub(super) fn either<'de, D: Deserializer<'de>, T>(
    input: D,
    (first, if_first): (&str, T),
    (second, if_second): (&str, T),
) -> Result<T, D::Error> {
    match String::deserialize(input)?.trim().to_lowercase() {
        word if word == first => Ok(if_first),
        word if word == second => Ok(if_second),
        word => {
            Err(Error::custom(format!("{word:?} is not a choice: write {first:?} or {second:?}")))
        }
    }
}
