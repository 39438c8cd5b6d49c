//! Handles on the `metrics` facade. Without that feature they do nothing.
//!
//! A handle registers at first use, not when it is built, so a recorder may be installed after
//! the limiter is. From then on it costs one atomic operation.

#[cfg(feature = "metrics")]
use std::sync::OnceLock;

/// A metric's name and labels.
#[derive(Debug)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
struct Series {
    name: &'static str,
    labels: Vec<(&'static str, String)>,
}

impl Series {
    fn new(name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        let labels = labels.iter().map(|&(key, value)| (key, value.to_owned()));
        Self { name, labels: labels.collect() }
    }
}

/// A count that only rises.
#[derive(Debug)]
#[cfg_attr(not(feature = "metrics"), allow(dead_code))]
pub struct Counter {
    series: Series,
    #[cfg(feature = "metrics")]
    handle: OnceLock<metrics::Counter>,
}

impl Counter {
    /// No label may take a value that a caller chooses.
    pub fn new(name: &'static str, labels: &[(&'static str, &str)]) -> Self {
        Self {
            series: Series::new(name, labels),
            #[cfg(feature = "metrics")]
            handle: OnceLock::new(),
        }
    }

    /// Counts one.
    #[inline]
    pub fn increment(&self) {
        #[cfg(feature = "metrics")]
        self.handle
            .get_or_init(|| metrics::counter!(self.series.name, &self.series.labels))
            .increment(1);
    }
}

/// Sets a gauge. It is looked up at every call, so this is for upkeep, not for requests.
#[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
pub fn gauge(name: &'static str, labels: &[(&'static str, &str)], value: f64) {
    #[cfg(feature = "metrics")]
    metrics::gauge!(name, &Series::new(name, labels).labels).set(value);
}
