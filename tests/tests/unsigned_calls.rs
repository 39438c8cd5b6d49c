//! A BFF says so when it sends an attested route without a proof. Alone in its file, because the
//! log and the recorder are the process's.

use axum::body::Body;
use axum::response::IntoResponse;
use axum::{Extension, Router};
use harmony_signer::{AdmitLayer, Admitted, Backend, Keys, Limiter, Policy};
use harmony_tests::{Logs, serve};
use http::{Method, Request};
use metrics_exporter_prometheus::PrometheusBuilder;
use tower::ServiceExt;

#[tokio::test]
async fn each_cause_is_counted_and_warns_once_with_its_cure() {
    let (logs, recorder) = (Logs::capture(), PrometheusBuilder::new().install_recorder().unwrap());
    let url = format!("http://{}", serve(Router::new()).await);
    let backend = Backend::new(&url, Keys::parse(&"5a".repeat(32)).unwrap()).unwrap();
    let backend = backend.attest(["POST /login", "POST /reset/{email}"]).unwrap();
    let nowhere = admitted_with_no_address().await;
    for path in ["/other", "/reset/ada@example.org", "/login"] {
        backend.unattested(Method::POST, path).send().await.unwrap();
        backend.post(path, &nowhere).send().await.unwrap();
    }

    let mut warnings = logs.warnings();
    warnings.retain(|line| line.contains("without a proof"));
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

/// A shadow budget lets in a request that has no peer.
async fn admitted_with_no_address() -> Admitted {
    let policy = "budgets.trial = { limit = 1, per = '1s', default = true, shadow = true }";
    let layer = AdmitLayer::new(Limiter::new(Policy::from_toml(policy).unwrap()).unwrap());
    let hand_back = async |visitor: Admitted| Extension(visitor).into_response();
    let response =
        Router::new().fallback(hand_back).layer(layer).oneshot(Request::new(Body::empty()));
    response.await.unwrap().extensions_mut().remove().unwrap()
}
