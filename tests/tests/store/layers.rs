//! The tower layers over a store.

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::response::Response;
use axum::{Router, routing::post};
use harmony_verifier::testing::{TestBff, request_from};
use harmony_verifier::{AdmitLayer, Budget, Clock, Email, HEADER, Refusal, Verifier, VerifyLayer};
use http::request::Builder;
use tower::ServiceExt;

use crate::support::{Server, limiter, strict};

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn two_bffs_share_a_visitors_budget() {
    let mut server = Server::redis("").await;
    let bffs = [(); 2].map(|()| {
        let routes = Router::new().route("/login", post(async || "")).fallback(async || "");
        routes.layer(AdmitLayer::new(limiter(strict(&server.url()))))
    });
    let login = |visitor| request_from(visitor, "POST", "/login");
    for attempt in 0..8 {
        let response = send(&bffs[attempt % 2], login("203.0.113.7")).await;
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["ratelimit-remaining"], (7 - attempt).to_string());
    }
    let refused = send(&bffs[0], login("203.0.113.7")).await;
    assert_eq!(refused.status(), 429);
    let wait = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((3500..=3600).contains(&wait));
    assert_eq!(send(&bffs[0], login("203.0.113.8")).await.status(), 200);

    server.kill();
    let unavailable = send(&bffs[0], login("203.0.113.8")).await;
    assert_eq!(unavailable.status(), 503);
    assert_eq!(unavailable.headers()["cache-control"], "no-store");
    let body = to_bytes(unavailable.into_body(), 1000).await.unwrap();
    assert!(body.starts_with(br#"{"code":"store_unavailable""#));
    assert_eq!(send(&bffs[0], request_from("203.0.113.7", "GET", "/health")).await.status(), 200);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn two_backends_share_a_handlers_budget() {
    let (server, bff) = (Server::redis("").await, TestBff::new(Clock::system()));
    let handler = async |State(emails): State<Budget>| {
        emails.charge(Email("ada@example.org")).await?;
        Ok::<_, Refusal>(())
    };
    let backends = [(); 2].map(|()| {
        let limiter = limiter(strict(&server.url()));
        let routes = Router::new().route("/login", post(handler));
        let routes = routes.with_state(limiter.budget("login").unwrap());
        routes.layer(VerifyLayer::new(bff.keys(), limiter))
    });
    for attempt in 0..10 {
        let proof = bff.valid(&format!("203.0.113.{attempt}"), "POST", "/login");
        let request = request_from("10.0.0.2", "POST", "/login").header(HEADER, proof);
        let status = send(&backends[attempt % 2], request).await.status();
        assert_eq!(status, if attempt < 8 { 200 } else { 429 });
    }
    assert!(!server.keys().await.iter().any(|key| key.contains("10.0.0.2")));
}

async fn send(app: &Router, request: Builder) -> Response {
    app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn verify_shares_nonces_and_verify_local_does_not() {
    let (server, bff) = (Server::redis("").await, TestBff::new(Clock::system()));
    let [a, b, c] = [(); 3].map(|()| Verifier::new(bff.keys(), limiter(strict(&server.url()))));
    let proof = bff.valid("203.0.113.7", "POST", "/login");
    let request = || {
        request_from("10.0.0.2", "POST", "/login")
            .header(HEADER, &proof)
            .body(())
            .unwrap()
            .into_parts()
            .0
    };
    let verdicts = [
        a.verify(&mut request()).await,
        b.verify(&mut request()).await,
        c.verify_local(&mut request()),
    ];
    let reasons =
        verdicts.map(|verdict| verdict.visitor.unwrap().reason().map(|reason| reason.code()));
    assert_eq!(reasons, [None, Some("replayed"), None]);
}
