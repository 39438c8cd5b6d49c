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
    pub(super) const ALL: [Self; 2] = [Self::English, Self::French];

    /// The one that an `Accept-Language` value, or a single tag such as `fr-CA`, ranks highest.
    pub fn preferred(accept_language: &str) -> Option<Self> {
        preferred(accept_language, &Self::ALL, |language| language.tag()).copied()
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
        fmt::from_fn(move |f| {
            f.write_str(self.pick("Try again in ", "Réessayez dans "))?;
            write_wait(f, wait, Some(self))
        })
    }

    pub(super) fn pick(self, english: &'static str, french: &'static str) -> &'static str {
        match self {
            Self::English => english,
            Self::French => french,
        }
    }
}

impl AsRef<str> for Language {
    fn as_ref(&self) -> &str {
        self.tag()
    }
}

/// The one of `known` that an `Accept-Language` value ranks highest. A tag that is not there in
/// full gets the first with its primary language.
pub(super) fn preferred<'a, T>(
    accept_language: &str,
    known: &'a [T],
    tag_of: impl Fn(&T) -> &str,
) -> Option<&'a T> {
    let mut best = (None, 0.0);
    for item in accept_language.split(',') {
        let (tag, weight) = item.split_once(';').unwrap_or((item, "q=1"));
        let tag = tag.trim();
        let exact = known.iter().find(|it| tag_of(it).eq_ignore_ascii_case(tag));
        let near =
            || known.iter().find(|it| primary(tag_of(it)).eq_ignore_ascii_case(primary(tag)));
        let Some(language) = exact.or_else(near) else { continue };
        let weight = weight.split_once('=').and_then(|(_, q)| q.trim().parse::<f32>().ok());
        if let Some(weight) = weight.filter(|&weight| weight > best.1) {
            best = (Some(language), weight);
        }
    }
    best.0
}

pub(super) fn primary(tag: &str) -> &str {
    tag.split('-').next().unwrap_or_default()
}

/// "3 minutes", or in a language whose plurals we do not know, "3 min".
pub(super) fn write_wait(
    out: &mut impl fmt::Write,
    wait: Duration,
    language: Option<Language>,
) -> fmt::Result {
    // Hours and days start at two, since "2 hours" would be a poor way to say 61 minutes.
    let (count, [symbol, english, french]) = match seconds_up(wait) {
        seconds @ ..60 => (seconds.max(1), ["s", "second", "seconde"]),
        seconds @ ..7_141 => (seconds.div_ceil(60), ["min", "minute", "minute"]),
        seconds @ ..169_201 => (seconds.div_ceil(3_600), ["h", "hour", "heure"]),
        seconds => (seconds.div_ceil(86_400), ["d", "day", "jour"]),
    };
    let unit = language.map_or(symbol, |language| language.pick(english, french));
    let plural = if count == 1 || language.is_none() { "" } else { "s" };
    write!(out, "{count} {unit}{plural}")
}
