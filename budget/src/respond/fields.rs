//! The `RateLimit` header fields.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

use super::seconds_up;
use crate::Standing;

pub(super) static SEPARATE: [HeaderName; 3] = [
    HeaderName::from_static("ratelimit-limit"),
    HeaderName::from_static("ratelimit-remaining"),
    HeaderName::from_static("ratelimit-reset"),
];

/// Which fields tell a caller where it stands with the budget nearest exhaustion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RateLimitFields {
    /// `RateLimit-Limit`, `RateLimit-Remaining` and `RateLimit-Reset`. The default.
    #[default]
    Separate,
    /// `RateLimit` and `RateLimit-Policy`, as in revision 10 of the IETF draft.
    Draft,
    /// None. A refusal still has `Retry-After`.
    Off,
}

impl RateLimitFields {
    /// An inner layer or a relayed backend may have written fields of its own. The separate
    /// ones hold one budget, so the nearer to exhaustion wins; the draft's are lists.
    pub(crate) fn write(
        self,
        headers: &mut HeaderMap,
        budget: &str,
        standing: &Standing,
        reset: Duration,
    ) {
        let (limit, remaining, reset) = (standing.limit(), standing.remaining(), seconds_up(reset));
        match self {
            Self::Separate => {
                let theirs = headers.get(&SEPARATE[1]).and_then(|v| v.to_str().ok()?.parse().ok());
                if theirs.is_none_or(|theirs: u32| remaining < theirs) {
                    for (name, number) in
                        SEPARATE.iter().zip([limit.into(), remaining.into(), reset])
                    {
                        headers.insert(name, super::number(number));
                    }
                }
            }
            Self::Draft => {
                let window = seconds_up(standing.window());
                for (name, item) in [
                    ("ratelimit-policy", format!("\"{budget}\";q={limit};w={window}")),
                    ("ratelimit", format!("\"{budget}\";r={remaining};t={reset}")),
                ] {
                    let item = HeaderValue::try_from(item).expect("budget names are plain ASCII");
                    headers.append(name, item);
                }
            }
            Self::Off => {}
        }
    }
}
