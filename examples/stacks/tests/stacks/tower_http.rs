use std::convert::Infallible;
use std::io::read_to_string;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing::post};
use flate2::read::GzDecoder;
use harmony_stacks::browser::{cors, protect};
use harmony_verifier::testing::{ManualClock, request_from};
use harmony_verifier::{AdmitLayer, Budget, Email, Keys, Limiter, Policy, Refusal, VerifyLayer};
use tower::{Service, ServiceBuilder, ServiceExt};
use tower_http::compression::CompressionLayer;
use tower_http::trace::TraceLayer;

use crate::{ADA, per_minute};

const WELCOME: &str = "Welcome, at a length that is worth compressing.";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Admit,
    Verify,
    Trace,
    Compression,
    Cors,
}

#[tokio::test]
async fn the_recommended_order_lets_a_browser_read_a_refusal() {
    let (app, limiter) = app();
    assert!(refusals_have_cors(protect(app, AdmitLayer::new(limiter))).await);
}

#[tokio::test]
async fn every_order_answers_whole() {
    let orders = orders(&[Part::Admit, Part::Verify, Part::Trace, Part::Compression, Part::Cors]);
    assert_eq!(orders.len(), 120);
    for order in orders {
        let (app, limiter) = app();
        let app = order.iter().rev().fold(app, |app, part| match part {
            Part::Admit => app.layer(AdmitLayer::new(limiter.clone())),
            Part::Verify => app.layer(VerifyLayer::new(Keys::generate(), limiter.clone())),
            Part::Trace => app.layer(TraceLayer::new_for_http()),
            Part::Compression => app.layer(CompressionLayer::new()),
            Part::Cors => app.layer(cors()),
        });
        let outermost =
            order.iter().find(|it| matches!(it, Part::Admit | Part::Verify | Part::Cors));
        assert_eq!(refusals_have_cors(app).await, outermost == Some(&Part::Cors), "{order:?}");
    }
}

/// `Router::layer` boxes between layers. Here each meets its neighbours' own body types.
#[tokio::test]
async fn both_layers_fit_anywhere_in_a_service_builder() {
    macro_rules! at_each_place {
        ($ours:expr) => {
            at_each_place!($ours, false: [] [TraceLayer::new_for_http(), CompressionLayer::new(), cors()]);
            at_each_place!($ours, false: [TraceLayer::new_for_http()] [CompressionLayer::new(), cors()]);
            at_each_place!($ours, false: [TraceLayer::new_for_http(), CompressionLayer::new()] [cors()]);
            at_each_place!($ours, true: [TraceLayer::new_for_http(), CompressionLayer::new(), cors()] []);
            at_each_place!($ours, true: [cors()] [CompressionLayer::new(), TraceLayer::new_for_http()]);
            at_each_place!($ours, true: [CompressionLayer::new(), cors()] [TraceLayer::new_for_http()]);
        };
        ($ours:expr, $has_cors:literal: [$($outer:expr),*] [$($inner:expr),*]) => {
            let (app, limiter) = app();
            let stack = ServiceBuilder::new()$(.layer($outer))*.layer($ours(limiter))$(.layer($inner))*;
            assert_eq!(refusals_have_cors(stack.service(app)).await, $has_cors);
        };
    }
    at_each_place!(AdmitLayer::new);
    at_each_place!(|limiter| VerifyLayer::new(Keys::generate(), limiter));
}

/// Its first login passes, the handler refuses the second, and the layer refuses the third.
fn app() -> (Router, Limiter) {
    async fn login(State(emails): State<Budget>) -> Result<&'static str, Refusal> {
        emails.charge(Email("ada@example.org")).await.map(|_| WELCOME)
    }
    let policy = Policy::new()
        .budget("login", per_minute(2).routes(["POST /login"]))
        .budget("email", per_minute(1));
    let limiter = Limiter::builder(policy).clock(ManualClock::new().clock()).build().unwrap();
    (
        Router::new().route("/login", post(login)).with_state(limiter.budget("email").unwrap()),
        limiter,
    )
}

/// Checks all three answers, and says whether the layer's refusal may be read across origins.
async fn refusals_have_cors(
    app: impl Service<Request, Response: IntoResponse, Error = Infallible> + Clone,
) -> bool {
    let login = async || {
        let request = request_from(ADA, "POST", "/login")
            .header("origin", "https://app.example")
            .header("accept-encoding", "gzip")
            .header("accept-language", "fr");
        app.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_response()
    };
    let has_cors = |response: &Response| {
        let header = |name| response.headers().get(name).map(|value| value.to_str().unwrap());
        header("access-control-allow-origin") == Some("https://app.example")
            && header("access-control-expose-headers").unwrap().contains("retry-after")
    };
    let (welcome, by_handler, by_layer) = (login().await, login().await, login().await);
    assert_eq!(welcome.headers()["ratelimit-remaining"], "1");
    assert_eq!(welcome.headers()["content-encoding"], "gzip");
    assert!(has_cors(&welcome) && has_cors(&by_handler));
    assert_eq!(text(welcome).await, WELCOME);

    let is_readable = has_cors(&by_layer);
    for refusal in [by_handler, by_layer] {
        assert_eq!(refusal.status(), 429);
        assert_eq!(refusal.headers()["retry-after"], "60");
        assert!(text(refusal).await.starts_with(r#"{"code":"rate_limited","message":"Trop de"#));
    }
    is_readable
}

/// The body as a browser would read it.
async fn text(response: Response) -> String {
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap();
    if let Some(length) = head.headers.get("content-length") {
        assert_eq!(length, &bytes.len().to_string());
    }
    match head.headers.get("content-encoding") {
        Some(_) => read_to_string(GzDecoder::new(&*bytes)).unwrap(),
        None => read_to_string(&*bytes).unwrap(),
    }
}

fn orders(parts: &[Part]) -> Vec<Vec<Part>> {
    let Some((&first, rest)) = parts.split_first() else { return vec![vec![]] };
    let with_first = |order: Vec<Part>| {
        (0..parts.len()).map(move |place| [&order[..place], &[first], &order[place..]].concat())
    };
    orders(rest).into_iter().flat_map(with_first).collect()
}
