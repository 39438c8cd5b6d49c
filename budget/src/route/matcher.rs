//! Finding every pattern that matches, not only the best.
//!
//! A `matchit` router returns one match. Patterns whose parameters stand in the same places
//! cannot overlap, so we keep one router for each such shape and ask them all. A policy has
//! few shapes, however many routes it has.

use std::collections::BTreeMap;

use http::Method;
use matchit::Router;

use super::Matches;
use super::pattern::{Pattern, Segment};
use crate::PolicyError;

/// The budgets listed for one path, each with its method; `None` is any.
type Entries = Vec<(Option<Method>, u16)>;

/// The places of a pattern's parameters, and whether each takes the rest.
type Shape = Vec<(usize, bool)>;

#[derive(Debug, Default)]
pub(super) struct Matcher(Vec<Router<Entries>>);

impl Matcher {
    pub(super) fn new(routes: &[(Pattern, u16)]) -> Result<Self, PolicyError> {
        let mut shapes: BTreeMap<Shape, BTreeMap<String, Entries>> = BTreeMap::new();
        for (pattern, budget) in routes {
            for (shape, path) in spellings(&pattern.segments) {
                let entries = shapes.entry(shape).or_default().entry(path).or_default();
                entries.push((pattern.method.clone(), *budget));
            }
        }
        let routers = shapes.into_values().map(|paths| {
            let mut router = Router::new();
            for (path, entries) in paths {
                let rejected = |cause| PolicyError::new(format!("{path:?} is rejected: {cause}"));
                router.insert(&path, entries).map_err(rejected)?;
            }
            Ok(router)
        });
        routers.collect::<Result<_, _>>().map(Self)
    }

    #[inline]
    pub(super) fn add_matches(&self, methods: &[&str], path: &str, matches: &mut Matches) {
        for router in &self.0 {
            let Ok(found) = router.at(path) else { continue };
            for (method, budget) in found.value {
                if method.as_ref().is_none_or(|method| methods.contains(&method.as_str())) {
                    matches.push(*budget);
                }
            }
        }
    }
}

/// The pattern in `matchit`'s syntax. There a catch-all needs at least one character, so
/// `/api/{*rest}` is also listed as `/api/` and `/api`.
fn spellings(segments: &[Segment]) -> Vec<(Shape, String)> {
    let (mut shape, mut path, mut spellings) = (Shape::new(), String::new(), Vec::new());
    for (place, segment) in segments.iter().enumerate() {
        match segment {
            Segment::Literal(text) => path += &format!("/{text}"),
            Segment::Parameter(_) => {
                path += &format!("/{{p{place}}}");
                shape.push((place, false));
            }
            Segment::Rest(_) => {
                spellings.push((shape.clone(), format!("{path}/")));
                if !path.is_empty() {
                    spellings.push((shape.clone(), path.clone()));
                }
                path += "/{*rest}";
                shape.push((place, true));
            }
        }
    }
    spellings.push((shape, path));
    spellings
}
