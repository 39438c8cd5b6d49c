//! Durations as people write them.

use std::time::Duration;

/// The error of [`parse_duration`] for text that is no duration at all.
pub const NOT_A_DURATION: &str =
    "this is not a duration: write a number and a unit, such as \"500ms\", \"15m\" or \"1d\"";

/// Reads text such as `15m` or `1h 30m`. The error is the cause and the cure.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    // humantime reads `M` as months, which would turn five minutes into five months.
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("the unit \"M\" could mean minutes or months: write \"m\" or \"months\"");
    }
    // It also panics on a sum that only just overflows, which takes more digits than this.
    if text.bytes().filter(u8::is_ascii_digit).count() > 11 {
        return Err(NOT_A_DURATION);
    }
    humantime::parse_duration(&text.trim().to_lowercase()).map_err(|_| NOT_A_DURATION)
}

/// Whole seconds, rounded up, so that waiting that long is always enough.
pub fn seconds_up(span: Duration) -> u64 {
    span.as_secs().saturating_add(u64::from(span.subsec_nanos() > 0))
}
