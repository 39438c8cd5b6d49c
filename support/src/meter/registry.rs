//! The process's series. Those of several limiters that have one name and labels are combined,
//! so that none overwrites another.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;

use super::catalogue::{Kind, describe};
use super::{Owner, PROCESS};

const ANNOUNCE_EVERY: Duration = Duration::from_millis(900);

/// A name and labels.
pub(super) type Key = (&'static str, Vec<(&'static str, String)>);

#[derive(Debug)]
pub(super) struct Series {
    pub(super) key: Key,
    owner: Owner,
    /// A counter's parts.
    pub(super) counts: ThreadLocal<CacheLine>,
    /// A gauge's bits.
    pub(super) value: AtomicU64,
}

#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct CacheLine(pub(super) AtomicU64);

struct Registry {
    series: BTreeMap<Key, Vec<Weak<Series>>>,
    announced: Option<Instant>,
}

/// The series of `owner` and of the process, or with `None` all, in Prometheus's text format.
pub fn render(owner: Option<Owner>) -> String {
    let (mut text, mut last) = (String::new(), "");
    for ((name, labels), series) in &registry().series {
        let (kind, help) = describe(name);
        let Some(value) = total(kind, series, owner) else { continue };
        if std::mem::replace(&mut last, name) != *name {
            let kind = if kind == Kind::Counter { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
        // Labels are our own words, key ids and budgets' names, none of which needs escaping.
        let labels: Vec<_> =
            labels.iter().map(|(key, value)| format!("{key}=\"{value}\"")).collect();
        let _ = match labels.is_empty() {
            true => writeln!(text, "{name} {value}"),
            false => writeln!(text, "{name}{{{}}} {value}", labels.join(",")),
        };
    }
    text
}

/// Forgets series that have been dropped, and shows the rest to a recorder that was installed
/// late. Call it every second: calls in between do nothing.
pub fn announce() {
    let keys: Vec<_> = {
        let mut registry = registry();
        if registry.announced.is_some_and(|at| at.elapsed() < ANNOUNCE_EVERY) {
            return;
        }
        registry.announced = Some(Instant::now());
        registry.series.retain(|_, series| {
            series.retain(|series| series.strong_count() > 0);
            !series.is_empty()
        });
        registry.series.keys().cloned().collect()
    };
    keys.iter().for_each(mirror);
}

impl Series {
    pub(super) fn new(
        owner: Owner,
        name: &'static str,
        labels: &[(&'static str, &str)],
    ) -> Arc<Self> {
        let key = (name, labels.iter().map(|&(key, value)| (key, value.to_owned())).collect());
        let series =
            Arc::new(Self { key, owner, counts: ThreadLocal::new(), value: AtomicU64::new(0) });
        {
            let mut registry = registry();
            let siblings = registry.series.entry(series.key.clone()).or_default();
            siblings.retain(|sibling| sibling.strong_count() > 0);
            siblings.push(Arc::downgrade(&series));
        }
        mirror(&series.key);
        series
    }

    fn read(&self) -> f64 {
        let count: u64 = self.counts.iter().map(|part| part.0.load(Relaxed)).sum();
        count as f64 + f64::from_bits(self.value.load(Relaxed))
    }
}

/// Tells the facade of a series and its help text, and of a gauge's value. The application's
/// recorder is called without our lock.
#[cfg(feature = "metrics")]
pub(super) fn mirror(key: &Key) {
    let ((name, labels), (kind, help)) = (key, describe(key.0));
    if kind == Kind::Counter {
        metrics::describe_counter!(*name, help);
        return metrics::counter!(*name, labels).increment(0);
    }
    let value = registry().series.get(key).and_then(|series| total(kind, series, None));
    metrics::describe_gauge!(*name, help);
    metrics::gauge!(*name, labels).set(value.unwrap_or_default());
}

#[cfg(not(feature = "metrics"))]
pub(super) fn mirror(_: &Key) {}

fn total(kind: Kind, series: &[Weak<Series>], owner: Option<Owner>) -> Option<f64> {
    let is_shown =
        |series: &Arc<Series>| owner.is_none_or(|it| [it, PROCESS].contains(&series.owner));
    let values = series.iter().filter_map(Weak::upgrade).filter(is_shown).map(|it| it.read());
    values.reduce(|one, other| kind.combine(one, other))
}

fn registry() -> MutexGuard<'static, Registry> {
    static REGISTRY: Mutex<Registry> =
        Mutex::new(Registry { series: BTreeMap::new(), announced: None });
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}
