//! One backend among several, for the store's tests: `store-replica POLICY PORT`.
//!
//! It logs everything, and says of each login whether its proof was attested.

use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::routing::{get, post};
use harmony_verifier::{Keys, Limiter, Policy, VerifyLayer, Visitor};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [policy, port] = arguments.as_slice() else {
        return Err("usage: store-replica POLICY PORT".into());
    };
    tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE).init();
    let metrics = PrometheusBuilder::new().install_recorder()?;

    let policy = Policy::from_file(policy).inspect_err(|error| tracing::error!("{error}"))?;
    tracing::debug!("{policy}\n{policy:?}");
    let limiter = Limiter::new(policy).inspect_err(|error| tracing::error!("{error}"))?;
    tracing::debug!("{limiter:?}");

    let login =
        async |visitor: Visitor| visitor.reason().map_or("attested", |reason| reason.code());
    let app = Router::new()
        .route("/login", post(login))
        .layer(VerifyLayer::new(Keys::from_env()?, limiter))
        .route("/metrics", get(async move || metrics.render()));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
