//! What only the nginx example has to do.

use harmony_proof::HEADER;
use harmony_tests::client_from;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::site::{LOAD_BALANCER, Proxy, Site, seen};
use super::{LOGIN, LOGIN_LIMIT, attested, wait_after_refusal, with_claims};
use crate::service::{A, B, KEY, proof, status};
use crate::wire::raw_status;

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn an_internal_redirect_is_charged_once_and_keeps_its_verdict() {
    let site = Site::with_backend_role(Proxy::Nginx).await;
    let login =
        || site.post("127.0.0.2", "/auth/login?hand-over").header(HEADER, proof(KEY, A, LOGIN));

    for _ in 0..LOGIN_LIMIT {
        assert_eq!(seen(login()).await, attested(A));
    }
    assert_eq!(site.application_calls(), 2 * LOGIN_LIMIT);
    wait_after_refusal(login()).await;
    assert!(site.service.metrics().await.contains("reason=\"replayed\"} 0\n"));
    // Not even the refusal is an error in nginx's log.
    assert_eq!(site.proxy.output(), "");
}

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn a_request_that_cannot_be_judged_is_400() {
    let site = Site::with_backend_role(Proxy::Nginx).await;
    for (target, lines) in [("/auth/login#x", 0), (LOGIN, 200)] {
        let request =
            format!("POST {target} HTTP/1.1\r\nhost: a\r\n{}\r\n", "a: b\r\n".repeat(lines));
        assert_eq!(raw_status("127.0.0.2", site.backend, request).await, 400, "{target}");
    }
    assert_eq!(status(site.post("127.0.0.2", "/_harmony")).await, 404);
    assert_eq!(site.application_calls(), 0);
}

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn no_address_that_a_visitor_claims_reaches_the_bff() {
    let site = Site::with_backend_role(Proxy::Nginx).await;
    let request = client_from("127.0.0.2").post(format!("http://{}/echo", site.public));
    assert_eq!(seen(with_claims(request)).await, ["x-harmony-visitor-address: 127.0.0.2"]);
}

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn a_login_flood_ends_at_nginx() {
    let site = Site::with_backend_role(Proxy::Nginx).await;
    let login = |peer, forwarded_for, path| {
        let request = client_from(peer).post(format!("http://{}{path}", site.public));
        request.header("x-forwarded-for", forwarded_for).header("cf-connecting-ip", "192.0.2.1")
    };

    for _ in 0..4 {
        assert_eq!(seen(login(LOAD_BALANCER, A, "/login")).await, attested(A));
    }
    for path in ["/login", "/fr/login", "//%6cogin/?x"] {
        assert_eq!(wait_after_refusal(login(LOAD_BALANCER, A, path)).await, 13, "{path}");
    }
    assert_eq!(site.application_calls(), 4);
    assert_eq!(status(login(LOAD_BALANCER, A, "/not-in-the-bff")).await, 404);
    assert_eq!(seen(login(LOAD_BALANCER, B, "/login")).await, attested(B));
    assert_eq!(seen(login("127.0.0.2", A, "/login")).await, attested("127.0.0.2"));
}

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn any_other_flood_is_held_to_its_rate() {
    let site = Site::with_backend_role(Proxy::Nginx).await;
    let (flooder, url) = (client_from("127.0.0.2"), format!("http://{}/page", site.public));

    let started = Instant::now();
    let flood: JoinSet<_> = (0..300).map(|_| flooder.get(&url).send()).collect();
    let answers = flood.join_all().await.into_iter().map(Result::unwrap);
    let (refused, passed): (Vec<_>, Vec<_>) = answers.partition(|answer| answer.status() == 429);

    let refilled = (30.0 * started.elapsed().as_secs_f64()).ceil() as usize;
    assert!((61..=61 + refilled).contains(&passed.len()), "{} passed", passed.len());
    assert!(passed.iter().all(|answer| answer.status() == 404));
    assert!(!refused.is_empty());
    assert!(refused.iter().all(|answer| answer.headers()["retry-after"] == "1"));
    assert_eq!(status(client_from("127.0.0.3").get(&url)).await, 404);
}
