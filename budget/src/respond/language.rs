//! The languages of refusals.

use std::fmt::{self, Display};
use std::time::Duration;

use harmony_support::seconds_up;

/// A language that refusals are written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// English.
    #[default]
    English,
    /// French.
    French,
}

impl Language {
    /// The one that an `Accept-Language` value, or a single tag such as `fr-CA`, ranks highest.
    pub fn preferred(accept_language: &str) -> Option<Self> {
        let mut best = (None, 0.0);
        for item in accept_language.split(',') {
            let (tag, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let primary = tag.trim().split('-').next().unwrap_or_default();
            let mut known = [Self::English, Self::French].into_iter();
            let Some(language) = known.find(|known| known.tag().eq_ignore_ascii_case(primary))
            else {
                continue;
            };
            let weight = weight.split_once('=').and_then(|(_, q)| q.trim().parse::<f32>().ok());
            if let Some(weight) = weight.filter(|&weight| weight > best.1) {
                best = (Some(language), weight);
            }
        }
        best.0
    }

    /// The language tag: `en` or `fr`.
    pub fn tag(self) -> &'static str {
        self.pick("en", "fr")
    }

    /// "Try again in 3 minutes", rounded up so that waiting that long is enough.
    ///
    /// ```
    /// use std::time::Duration;
    /// use harmony_budget::Language;
    ///
    /// let wait = Duration::from_secs(121);
    /// assert_eq!(Language::English.try_again_in(wait).to_string(), "Try again in 3 minutes");
    /// assert_eq!(Language::French.try_again_in(wait).to_string(), "Réessayez dans 3 minutes");
    /// ```
    pub fn try_again_in(self, wait: Duration) -> impl Display {
        // Hours and days start at two, since "2 hours" would be a poor way to say 61 minutes.
        let (count, unit) = match seconds_up(wait) {
            seconds @ ..60 => (seconds.max(1), self.pick("second", "seconde")),
            seconds @ ..7_141 => (seconds.div_ceil(60), "minute"),
            seconds @ ..169_201 => (seconds.div_ceil(3_600), self.pick("hour", "heure")),
            seconds => (seconds.div_ceil(86_400), self.pick("day", "jour")),
        };
        let plural = if count == 1 { "" } else { "s" };
        let opening = self.pick("Try again in", "Réessayez dans");
        fmt::from_fn(move |f| write!(f, "{opening} {count} {unit}{plural}"))
    }

    pub(super) fn pick(self, english: &'static str, french: &'static str) -> &'static str {
        match self {
            Self::English => english,
            Self::French => french,
        }
    }
}
