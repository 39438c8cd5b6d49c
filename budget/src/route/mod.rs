//! Which budgets a request pays.

mod matcher;
mod normal;
mod pattern;

use smallvec::SmallVec;

use matcher::Matcher;
pub(crate) use pattern::Pattern;

use crate::PolicyError;

/// Budgets, by their place in the policy.
pub(crate) type Matches = SmallVec<[u16; 8]>;

#[derive(Debug)]
pub(crate) struct RouteTable {
    as_written: Matcher,
    /// `None` when normalising changes no pattern, as is usual.
    normalised: Option<Matcher>,
    default: Option<u16>,
}

impl RouteTable {
    pub(crate) fn new(
        routes: &[(Pattern, u16)],
        default: Option<u16>,
    ) -> Result<Self, PolicyError> {
        let normal = |(pattern, budget): &(Pattern, u16)| (pattern.normalised(), *budget);
        let normalised: Vec<_> = routes.iter().map(normal).collect();
        Ok(Self {
            as_written: Matcher::new(routes)?,
            normalised: (normalised != routes).then(|| Matcher::new(&normalised)).transpose()?,
            default,
        })
    }

    /// Adds what the request pays as sent and under each normal reading, keeping `matches`
    /// sorted and free of repeats.
    ///
    /// We do not know which reading the router behind us takes, so each pays in full: one that
    /// matches nothing pays the default budget.
    #[inline]
    pub(crate) fn add_matches(&self, method: &str, path: &str, matches: &mut Matches) {
        self.add_reading(&self.as_written, &[method], path, matches);
        let is_normal = normal::is_normal_method(method) && normal::is_normal_path(path);
        if !is_normal || self.normalised.is_some() {
            self.add_normal_readings(method, path, matches);
        }
        matches.sort_unstable();
        matches.dedup();
    }

    fn add_normal_readings(&self, method: &str, path: &str, matches: &mut Matches) {
        let matcher = self.normalised.as_ref().unwrap_or(&self.as_written);
        let method = method.to_ascii_uppercase();
        // Most routers answer HEAD with the GET handler.
        let methods: &[&str] = if method == "HEAD" { &["HEAD", "GET"] } else { &[&method] };
        normal::readings(path, |path| self.add_reading(matcher, methods, path, matches));
    }

    #[inline]
    fn add_reading(&self, matcher: &Matcher, methods: &[&str], path: &str, matches: &mut Matches) {
        let before = matches.len();
        matcher.add_matches(methods, path, matches);
        if matches.len() == before {
            matches.extend(self.default);
        }
    }
}

/// Routes in a policy's syntax, matched only as sent.
#[derive(Debug, Default)]
pub struct RouteList {
    routes: Vec<(Pattern, u16)>,
    matcher: Matcher,
}

impl RouteList {
    /// This list and `more`.
    pub fn with(&self, more: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, PolicyError> {
        let more = Pattern::parse_all(more)?.into_iter().map(|pattern| (pattern, 0));
        let routes: Vec<_> = self.routes.iter().cloned().chain(more).collect();
        let matcher = Matcher::new(&routes)?;
        Ok(Self { routes, matcher })
    }

    /// Whether any route matches.
    pub fn contains(&self, method: &str, path: &str) -> bool {
        let mut matches = Matches::new();
        self.matcher.add_matches(&[method], path, &mut matches);
        !matches.is_empty()
    }
}
