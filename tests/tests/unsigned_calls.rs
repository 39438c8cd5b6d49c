//! A BFF says so when it sends an attested route without a proof. Alone in its file, because the
//! log and the recorder are the process's.

use axum::Router;
use harmony_signer::testing::admitted;
use harmony_signer::{Backend, Keys};
use harmony_tests::{Logs, serve};
use http::Method;
use metrics_exporter_prometheus::PrometheusBuilder;

#[tokio::test]
async fn each_cause_is_counted_and_warns_once_with_its_cure() {
    let (logs, recorder) = (Logs::capture(), PrometheusBuilder::new().install_recorder().unwrap());
    let url = format!("http://{}", serve(Router::new()).await);
    let backend = Backend::new(&url, Keys::parse(&"5a".repeat(32)).unwrap()).unwrap();
    let backend = backend.attest(["POST /login", "POST /reset/{email}"]).unwrap();
    for path in ["/other", "/reset/ada@example.org", "/login"] {
        backend.unattested(Method::POST, path).send().await.unwrap();
        backend.post(path, &admitted("::")).send().await.unwrap();
    }

    let warnings = logs.warnings();
    let [no_admission, no_address] = &warnings[..] else { panic!("{warnings:?}") };
    assert!(no_admission.contains("POST /reset/{email} goes without a proof"), "{no_admission}");
    assert!(no_admission.contains("list that request's route in this BFF's policy"));
    assert!(no_address.contains("[address]"), "{no_address}");
    let metrics = recorder.render();
    for outcome in ["no_admission", "no_address"] {
        let line = format!("harmony_signer_calls_total{{outcome=\"{outcome}\"}} 2\n");
        assert!(metrics.contains(&line), "{metrics}");
    }
}
