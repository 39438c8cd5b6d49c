//! The core's counters and gauges, which need a recorder inside the addon.

use std::sync::OnceLock;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use napi_derive::napi;

/// The process's metrics in Prometheus's text format. Recording begins at the first call.
#[napi(catch_unwind, strict)]
pub fn metrics() -> String {
    static RECORDER: OnceLock<Option<PrometheusHandle>> = OnceLock::new();
    let recorder = RECORDER.get_or_init(|| PrometheusBuilder::new().install_recorder().ok());
    recorder.as_ref().map(PrometheusHandle::render).unwrap_or_default()
}
