//! Two visitors, each behind a proxy, a BFF and a backend, over real sockets and on Harmony's
//! own policies.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::response::Redirect;
use axum::routing::post;
use axum::{Json, Router};
use futures_util::future::join_all;
use harmony_signer::{AddressRule, AdmitLayer, Admitted, Backend};
use harmony_tests::{client, client_from, proxy_as, repository, serve};
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Clock, Email, HEADER, Limiter, Policy, Refusal, VerifyLayer, Visitor};
use reqwest::RequestBuilder;

const A: &str = "203.0.113.7";
const B: &str = "198.51.100.23";

struct Site {
    a: SocketAddr,
    b: SocketAddr,
    bff: SocketAddr,
    backend: SocketAddr,
    signer: TestBff,
    /// Paths that reached the server that the backend redirects to.
    elsewhere: Arc<Mutex<Vec<String>>>,
}

fn policy(name: &str) -> Policy {
    Policy::from_file(repository(&format!("examples/harmony/{name}.toml"))).unwrap()
}

fn describe(visitor: &Visitor) -> String {
    format!("{} {}", visitor.address(), visitor.reason().map_or("attested", |reason| reason.code()))
}

impl Site {
    async fn start() -> Self {
        let (signer, elsewhere) = (TestBff::new(Clock::system()), Arc::new(Mutex::new(Vec::new())));
        let reached = Arc::clone(&elsewhere);
        let note =
            async move |request: Request| reached.lock().unwrap().push(request.uri().to_string());
        let other = serve(Router::new().fallback(note)).await;

        let limiter = Limiter::new(policy("backend")).unwrap();
        let emails = limiter.budget("login-email").unwrap();
        let login = async move |visitor: Visitor, Json(email): Json<String>| {
            emails.charge(Email(&email)).await?;
            Ok::<_, Refusal>(describe(&visitor))
        };
        let backend = Router::new()
            .route("/auth/login", post(login))
            .route(
                "/contact-requests",
                post(async move || Redirect::temporary(&format!("http://{other}/"))),
            )
            .route("/booking-requests", post(async |visitor: Visitor| describe(&visitor)))
            .layer(VerifyLayer::new(signer.keys(), limiter));
        let backend = serve(backend).await;

        // A careless handler, which copies every header of the visitor's onto its call.
        let relay = |path: &'static str| {
            post(
                async move |visitor: Admitted,
                            State(backend): State<Backend>,
                            headers: http::HeaderMap,
                            body: String| {
                    backend.post(path, &visitor).headers(headers).body(body).relay().await
                },
            )
        };
        let attested = ["POST /auth/login", "POST /contact-requests"];
        let proxy = AddressRule::header("cf-connecting-ip", ["127.0.0.1"]);
        let bff = Router::new()
            .route("/login", relay("/auth/login"))
            .route("/{lang}/login", relay("/auth/login"))
            .route("/api/contact-requests", relay("/contact-requests"))
            .route("/api/booking-requests", relay("/booking-requests"))
            .with_state(
                Backend::new(&format!("http://{backend}"), signer.keys())
                    .unwrap()
                    .attest(attested)
                    .unwrap(),
            )
            .layer(AdmitLayer::new(Limiter::new(policy("bff").address(proxy)).unwrap()));
        let bff = serve(bff).await;
        Self {
            a: proxy_as(A, bff).await,
            b: proxy_as(B, bff).await,
            bff,
            backend,
            signer,
            elsewhere,
        }
    }
}

fn post_to(server: SocketAddr, path: &str, email: &str) -> RequestBuilder {
    client().post(format!("http://{server}{path}")).json(email)
}

/// The body of a 200, or else the status.
async fn outcome(request: RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    assert_eq!(response.status() == 429, response.headers().contains_key("retry-after"));
    match response.status().as_u16() {
        200 => response.text().await.unwrap(),
        status => status.to_string(),
    }
}

#[tokio::test]
async fn a_is_exhausted_on_nine_connections_and_b_is_served() {
    let site = Site::start().await;
    let attempts =
        (0..9).map(|n| outcome(post_to(site.a, ["/login", "/fr/login"][n % 2], &n.to_string())));
    let mut outcomes = join_all(attempts).await;
    outcomes.sort();
    assert_eq!((&outcomes[..8], &*outcomes[8]), (&vec![format!("{A} attested"); 8][..], "429"));
    assert_eq!(outcome(post_to(site.b, "/login", "b")).await, format!("{B} attested"));
}

#[tokio::test]
async fn invalid_bodies_count_on_both_sides() {
    let site = Site::start().await;
    for _ in 0..8 {
        assert_eq!(outcome(post_to(site.a, "/login", "").body("not JSON")).await, "400");
    }
    assert_eq!(outcome(post_to(site.a, "/login", "a")).await, "429");
    let proof = site.signer.valid(A, "POST", "/auth/login");
    assert_eq!(
        outcome(post_to(site.backend, "/auth/login", "a").header(HEADER, proof)).await,
        "429"
    );
}

#[tokio::test]
async fn spoofed_address_and_proof_headers_are_useless() {
    let site = Site::start().await;
    let spoof = |request: RequestBuilder| {
        let request = request.header(HEADER, site.signer.valid(B, "POST", "/auth/login"));
        ["cf-connecting-ip", "x-forwarded-for", "x-real-ip"]
            .iter()
            .fold(request, |r, &name| r.header(name, B))
    };
    assert_eq!(outcome(spoof(post_to(site.a, "/login", "a"))).await, format!("{A} attested"));
    let around_the_proxy =
        client_from("127.0.0.9").post(format!("http://{}/login", site.bff)).json("a");
    assert_eq!(outcome(spoof(around_the_proxy)).await, "127.0.0.9 attested");
    assert_eq!(
        outcome(spoof(post_to(site.a, "/api/booking-requests", ""))).await,
        "127.0.0.1 missing"
    );
}

#[tokio::test]
async fn forged_proofs_are_limited_as_direct_access() {
    let site = Site::start().await;
    for n in 0..9 {
        let forged = site.signer.forged(&format!("192.0.2.{n}"), "POST", "/auth/login");
        let request = post_to(site.backend, "/auth/login", &n.to_string()).header(HEADER, forged);
        assert_eq!(outcome(request).await, if n < 8 { "127.0.0.1 bad_signature" } else { "429" });
    }
    assert_eq!(outcome(post_to(site.b, "/login", "b")).await, format!("{B} attested"));
}

#[tokio::test]
async fn no_redirect_is_followed() {
    let site = Site::start().await;
    assert_eq!(outcome(post_to(site.a, "/api/contact-requests", "")).await, "307");
    assert!(site.elsewhere.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_email_has_its_own_budget_which_an_exhausted_address_cannot_spend() {
    let site = Site::start().await;
    for n in 0..20 {
        let request = post_to(
            site.backend,
            "/auth/login",
            if n < 8 { "other" } else { "Victim@example.org" },
        );
        assert_eq!(outcome(request).await == "429", n >= 8);
    }
    for _ in 0..8 {
        assert_eq!(
            outcome(post_to(site.b, "/login", "victim@example.org")).await,
            format!("{B} attested")
        );
    }
    let refused = post_to(site.a, "/login", " VICTIM@example.org").send().await.unwrap();
    assert_eq!(
        (refused.status().as_u16(), refused.headers().get("ratelimit-remaining")),
        (429, None)
    );
}
