//! Counters and gauges. They are kept here, so that any program can have them as text, and are
//! mirrored to the `metrics` facade if that feature is on.
//!
//! No label may take a value that a caller chooses.

mod catalogue;
mod registry;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use registry::Series;
pub use registry::{announce, render};

/// Whose series these are: a limiter's id, or [`PROCESS`].
pub type Owner = u64;

/// The owner of series that belong to no limiter, such as a signer's.
pub const PROCESS: Owner = Owner::MAX;

/// A count that only rises. It exists, at zero, from the moment that it is made.
#[derive(Debug)]
pub struct Counter {
    series: Arc<Series>,
    /// Looked up at first use, so that a recorder may be installed after the limiter is built.
    #[cfg(feature = "metrics")]
    facade: std::sync::OnceLock<metrics::Counter>,
}

/// A value that is set now and then.
#[derive(Debug)]
pub struct Gauge(Arc<Series>);

impl Counter {
    /// One that belongs to the process.
    pub fn new(name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        Self::of(PROCESS, name, labels)
    }

    /// One that belongs to `owner`.
    pub fn of(owner: Owner, name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        Self {
            series: Series::new(owner, name, labels),
            #[cfg(feature = "metrics")]
            facade: std::sync::OnceLock::new(),
        }
    }

    /// Counts one.
    #[inline]
    pub fn increment(&self) {
        // Only this thread writes here, which spares an atomic addition and a shared cache line.
        let count = &self.series.counts.get_or_default().0;
        count.store(count.load(Relaxed) + 1, Relaxed);
        #[cfg(feature = "metrics")]
        self.facade
            .get_or_init(|| metrics::counter!(self.series.key.0, &self.series.key.1))
            .increment(1);
    }
}

impl Gauge {
    /// One that belongs to `owner`, at zero.
    pub fn of(owner: Owner, name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        Self(Series::new(owner, name, labels))
    }

    /// This takes a lock, so it is for upkeep and not for requests.
    pub fn set(&self, value: f64) {
        self.0.value.store(value.to_bits(), Relaxed);
        registry::mirror(&self.0.key);
    }
}
