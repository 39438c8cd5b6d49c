//! A layer among tower-http's, in the order that suits a page on another origin.

use axum::Router;
use harmony_verifier::AdmitLayer;
use http::header::RETRY_AFTER;
use http::{HeaderName, HeaderValue, Method};
use tower::ServiceBuilder;
use tower_http::compression::CompressionLayer;
use tower_http::cors::CorsLayer;
use tower_http::trace::TraceLayer;

/// CORS comes before the limiter, so that refusals get its headers and preflights cost nothing.
pub fn protect(app: Router, admit: AdmitLayer) -> Router {
    let stack = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http())
        .layer(CompressionLayer::new())
        .layer(cors())
        .layer(admit);
    app.layer(stack)
}

/// A script sees only the headers that are exposed to it.
pub fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(HeaderValue::from_static("https://app.example"))
        .allow_methods([Method::POST])
        .expose_headers([RETRY_AFTER, HeaderName::from_static("ratelimit-remaining")])
}
