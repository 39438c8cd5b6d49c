//! The `RateLimit` header fields.

use std::sync::LazyLock;
use std::time::Duration;

use harmony_support::seconds_up;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::count::Standing;

static SEPARATE: [HeaderName; 3] = [
    HeaderName::from_static("ratelimit-limit"),
    HeaderName::from_static("ratelimit-remaining"),
    HeaderName::from_static("ratelimit-reset"),
];

/// Which fields tell a caller where it stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RateLimitFields {
    /// `RateLimit-Limit`, `RateLimit-Remaining` and `RateLimit-Reset`, for the budget nearest
    /// exhaustion. The default.
    #[default]
    Separate,
    /// `RateLimit` and `RateLimit-Policy`, as in revision 10 of the IETF draft, with an item for
    /// each budget.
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
                    for (name, count) in
                        SEPARATE.iter().zip([limit.into(), remaining.into(), reset])
                    {
                        headers.insert(name, number(count));
                    }
                }
            }
            Self::Draft => {
                let window = seconds_up(standing.quota.span());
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

/// A number as a header value. Most are small, and those take no allocation.
pub(super) fn number(number: u64) -> HeaderValue {
    static SMALL: LazyLock<Vec<String>> =
        LazyLock::new(|| (0..1000).map(|n| n.to_string()).collect());
    let small = usize::try_from(number).ok().and_then(|number| SMALL.get(number));
    small.map_or_else(|| number.into(), |text| HeaderValue::from_static(text))
}
