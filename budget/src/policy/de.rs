//! Values that a policy writes as words, in any letter case.

use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error};

use super::{WhenDown, WhenUnknown};

pub(super) fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    const CURE: &str = "write a number and a unit in quotes, such as \"500ms\", \"15m\" or \"1d\"";
    let not_one = |cause: &str| Error::custom(format!("this is not a duration{cause}: {CURE}"));
    let text = String::deserialize(input).map_err(|_| not_one(""))?;
    // humantime reads `M` as months, which would turn five minutes into five months.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(Error::custom(
            "the unit \"M\" could mean minutes or months: write \"m\" or \"months\"",
        ));
    }
    humantime::parse_duration(&text.trim().to_lowercase())
        .map_err(|cause| not_one(&format!(" ({cause})")))
}

impl<'de> Deserialize<'de> for WhenUnknown {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        either(input, ("refuse", Self::Refuse), ("allow", Self::Allow))
    }
}

impl<'de> Deserialize<'de> for WhenDown {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        either(input, ("local", Self::Local), ("refuse", Self::Refuse))
    }
}

fn either<'de, D: Deserializer<'de>, T>(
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
