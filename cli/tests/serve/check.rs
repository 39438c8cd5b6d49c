//! What `/check`, `/healthz` and `/metrics` answer.

use harmony_proof::HEADER;
use harmony_tests::{client, client_from, eventually};
use http::Method;
use serde_json::Value;

use crate::service::{A, B, KEY, OTHER_KEY, PATIENCE, POLICY, Service, proof, status, verdict};
use crate::wire::raw_status;

const BFF: &str = "10.0.0.5";

#[tokio::test]
async fn the_backend_charges_each_attested_visitor_apart() {
    let service = Service::backend(POLICY, &[]).await;
    let login = |who| service.check(BFF, "/login").header(HEADER, proof(KEY, who, "/login"));

    assert_eq!(verdict(login(A)).await, format!("{A} attested"));
    let last = login(A).send().await.unwrap();
    assert_eq!(last.headers()["ratelimit-remaining"], "0");
    assert_eq!(last.headers()["cache-control"], "no-store");

    let refused = login(A).header("accept-language", "fr").send().await.unwrap();
    assert_eq!(refused.status(), 429);
    let wait: u64 = refused.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((800..=900).contains(&wait), "{wait}");
    assert_eq!(refused.headers()["cache-control"], "no-store");
    let body: Value = refused.json().await.unwrap();
    assert_eq!(body["code"], "rate_limited");
    assert!(body["message"].as_str().unwrap().contains("Réessayez"));

    assert_eq!(verdict(login("2001:db8::1")).await, "2001:db8::1 attested");
    assert_eq!(verdict(service.check(BFF, "/login")).await, format!("{BFF} direct missing"));
}

#[tokio::test]
async fn a_bad_proof_falls_back_with_its_reason() {
    let service = Service::backend(POLICY, &[]).await;
    let free = |proof: &str| service.check(BFF, "/free?page=2").header(HEADER, proof);
    let good = proof(KEY, A, "/free");

    for (request, reason) in [
        (free("v1 junk"), "malformed"),
        (free(&good).header(HEADER, &good), "duplicated"),
        (free(&good.replace(A, B)), "bad_signature"),
        (free(&proof(OTHER_KEY, A, "/free")), "unknown_key"),
        (free(&proof(KEY, A, "/other")), "wrong_route"),
    ] {
        assert_eq!(verdict(request).await, format!("{BFF} direct {reason}"));
    }
    assert_eq!(verdict(free(&good)).await, format!("{A} attested"));
    assert_eq!(verdict(free(&good)).await, format!("{BFF} direct replayed"));

    let told = service.process.output() + &service.metrics().await;
    assert!(told.contains("charged as direct access"));
    assert!(!told.contains(KEY) && !told.contains(good.rsplit(' ').next().unwrap()));
}

#[tokio::test]
async fn the_edge_names_the_address_and_reads_no_proof() {
    let service = Service::edge(POLICY, &[]).await;
    let login = |who| service.check(who, "/login").header(HEADER, proof(KEY, B, "/login"));

    assert_eq!(verdict(login(A)).await, A);
    assert_eq!(verdict(login("198.51.100.1, 203.0.113.7")).await, A);
    assert_eq!(status(login(A)).await, 429);
    assert_eq!(verdict(login(B)).await, B);
    assert_eq!(verdict(service.check(A, "/no-budget")).await, A);
}

#[tokio::test]
async fn an_unknown_address_is_503_at_the_edge_and_the_proxy_at_the_backend() {
    let edge = Service::edge(POLICY, &[]).await;
    let refused = edge.check("unknown", "/login").send().await.unwrap();
    assert_eq!(refused.status(), 503);
    assert_eq!(refused.json::<Value>().await.unwrap()["code"], "address_unknown");
    assert_eq!(verdict(edge.check("unknown", "/no-budget")).await, "");

    let backend = Service::backend(POLICY, &[]).await;
    assert_eq!(verdict(backend.check("unknown", "/login")).await, "127.0.0.1 direct missing");
}

#[tokio::test]
async fn loopback_that_is_not_a_trusted_proxy_is_itself_the_caller() {
    let service = Service::edge(POLICY, &[]).await;
    let request = service.check(A, "/login").build().unwrap();
    let response = client_from("127.0.0.2").execute(request).await.unwrap();
    assert_eq!(response.headers()["x-harmony-visitor-address"], "127.0.0.2");
    service.logs("127.0.0.2 sent x-forwarded-for but is not a trusted proxy").await;
}

#[tokio::test]
async fn the_described_request_is_judged_and_not_the_call() {
    let service = Service::edge(POLICY, &[]).await;
    let call = |method: &str, described: &str| {
        let method = Method::from_bytes(method.as_bytes()).unwrap();
        let call = client().request(method, service.url("/check?from=/elsewhere")).body("ignored");
        let call = call.header("x-forwarded-for", A).header("x-forwarded-uri", "/login");
        status(call.header("x-forwarded-method", described))
    };
    assert_eq!([call("GET", "POST").await, call("PUT", "POST").await], [200, 200]);
    for method in ["GET", "HEAD", "POST", "OPTIONS", "PROPFIND"] {
        assert_eq!([call(method, "POST").await, call(method, "GET").await], [429, 200], "{method}");
    }
}

#[tokio::test]
async fn no_spelling_of_a_route_is_free() {
    let service = Service::edge(POLICY, &[]).await;
    for _ in 0..2 {
        assert_eq!(status(service.check(A, "/login")).await, 200);
    }
    for uri in [
        "/login?next=/free#top",
        "//login",
        "/%6cogin/",
        "/a/b/../../LOGIN",
        "/{\"|^}/login",
        "http://site.example/login?x",
        "HTTPS://site.example:8443/login",
        // Fastify takes the first slash for the start of the path, even in the query.
        "http://site.example?/login",
    ] {
        assert_eq!(status(service.check(A, uri)).await, 429, "{uri}");
    }
    for uri in ["/free?/login", "http://login"] {
        assert_eq!(status(service.check(A, uri)).await, 200, "{uri}");
    }
    let not_utf8 = b"GET /check HTTP/1.1\r\nx-forwarded-for: 203.0.113.7\r\n\
        x-forwarded-method: POST\r\nx-forwarded-uri: /\xc3\xa9\xff/login\r\n\r\n";
    assert_eq!(raw_status("127.0.0.1", service.address, not_utf8).await, 429);
}

#[tokio::test]
async fn an_unclear_description_is_400_and_spends_nothing() {
    let service = Service::backend(POLICY, &[]).await;
    let good = proof(KEY, A, "/login");
    let rejection = async |methods: &[&str], uris: &[&str]| {
        let call = service.get("/check").header(HEADER, &good);
        let call = methods.iter().fold(call, |call, &m| call.header("x-forwarded-method", m));
        let call = uris.iter().fold(call, |call, &uri| call.header("x-forwarded-uri", uri));
        let response = call.send().await.unwrap();
        assert_eq!(response.status(), 400, "{methods:?} {uris:?}");
        let body: Value = response.json().await.unwrap();
        // A proxy shows this to the visitor, so the cure is in the log alone.
        assert_eq!(body["message"], "This request cannot be handled.");
        body["code"].clone()
    };
    for methods in [&[][..], &[""], &["POST", "GET"], &["GET, POST"]] {
        assert_eq!(rejection(methods, &["/login"]).await, "bad_forwarded_method");
    }
    for uris in [&[][..], &["/login", "/free"]] {
        assert_eq!(rejection(&["POST"], uris).await, "bad_forwarded_uri");
    }
    for uri in ["", "login", "*", "?/login", "/login#x", "/free, /login", "/free?, /login"] {
        assert_eq!(rejection(&["POST"], &[uri]).await, "bad_forwarded_uri");
    }

    let login = service.check(BFF, "/login").header(HEADER, &good);
    assert_eq!(verdict(login).await, format!("{A} attested"));
    let counted = r#"harmony_serve_rejected_total{reason="bad_forwarded_uri"} 9"#;
    assert!(service.metrics().await.contains(counted));
    service.logs("X-Forwarded-Uri must be sent once").await;
    assert_eq!(service.process.output().matches("a call was rejected").count(), 2);
}

#[tokio::test]
async fn health_and_metrics() {
    let service = Service::backend(POLICY, &[]).await;
    assert_eq!(status(service.get("/healthz")).await, 200);
    // A proxy that calls the wrong path must not take the answer for an admission.
    for path in ["/", "/check/login", "/login"] {
        assert_eq!(status(service.get(path)).await, 404);
    }

    for _ in 0..3 {
        status(service.check(BFF, "/login").header(HEADER, proof(KEY, A, "/login"))).await;
    }
    let response = service.get("/metrics").send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    let metrics = response.text().await.unwrap();
    for line in [
        r#"harmony_proofs_total{outcome="attested",reason="none"} 3"#,
        r#"harmony_budget_decisions_total{budget="login",outcome="admitted",shadow="false"} 2"#,
        r#"harmony_budget_decisions_total{budget="login",outcome="rate_limited",shadow="false"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains(A));
    let gauge_is_set = async || service.metrics().await.contains("harmony_replay_nonces 3\n");
    eventually(PATIENCE, "the gauges are set", gauge_is_set).await;
}
