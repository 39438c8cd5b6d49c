//! `examples/fastapi`, run as it is.

use std::net::SocketAddr;
use std::process::Command;

use harmony_proof::HEADER;
use harmony_tests::{Process, client_from, free_port, repository};
use harmony_verifier::{AddressRule, Policy};
use serde_json::json;

use crate::proxies::site::{Proxy, Site};
use crate::service::{A, B, KEY, PROGRAM, Service, TOKEN, TOKEN_VARIABLE, proof, serve, status};

const POLICY: &str = include_str!("../../../examples/fastapi/policy.toml");
const PASSWORD: &str = "correct horse";

#[test]
fn it_has_harmonys_policy_and_thirty_lines_at_most() {
    let harmonys = Policy::from_file(repository("examples/harmony/backend.toml")).unwrap();
    let ours = Policy::from_toml(&POLICY.replace("count = \"failures\"", "")).unwrap();
    assert_eq!(ours.address(AddressRule::peer()), harmonys);

    let lines = include_str!("../../../examples/fastapi/app.py").lines().map(str::trim);
    assert!(lines.filter(|line| !line.is_empty() && !line.starts_with('#')).count() <= 30);
}

#[tokio::test]
#[ignore = "needs FastAPI and nginx: run scripts/test"]
async fn behind_a_proxy() {
    let service = Service::with_api("backend", POLICY).await;
    let (_uvicorn, application) = uvicorn("app:app", &service).await;
    let site = Site::start(Proxy::Nginx, service, Some(application)).await;
    every_budget_holds(site.backend).await;
}

#[tokio::test]
#[ignore = "needs FastAPI: run scripts/test"]
async fn with_no_proxy() {
    let service = Service::with_api("backend", POLICY).await;
    let (_uvicorn, application) = uvicorn("no_proxy:app", &service).await;
    every_budget_holds(application).await;
}

#[tokio::test]
#[ignore = "needs FastAPI: run scripts/test"]
async fn without_a_key_a_login_succeeds_and_a_refusal_is_in_the_visitors_language() {
    let mut command = serve(Command::new(PROGRAM), "backend");
    command.args(["--api-listen", "127.0.0.1:0"]).env(TOKEN_VARIABLE, TOKEN);
    let service = Service::start(&mut command, POLICY).await;
    let (_uvicorn, application) = uvicorn("app:app", &service).await;
    let visitor = client_from("127.0.0.2");
    let login = |password: &str, language: &str| {
        let form = json!({ "email": "ada@example.org", "password": password });
        let request = visitor.post(format!("http://{application}/auth/login"));
        request.header("accept-language", language.as_bytes()).json(&form)
    };

    let welcome = login(PASSWORD, "fr").send().await.unwrap();
    assert!(welcome.status() == 200 && !welcome.headers().contains_key("set-cookie"));
    for _ in 0..8 {
        assert_eq!(status(login("guess", "fran\u{e7}ais")).await, 401);
    }
    let refused = login("guess", "fr").send().await.unwrap();
    assert_eq!(refused.status(), 429);
    assert!(refused.text().await.unwrap().contains("Trop de tentatives"));
}

async fn uvicorn(app: &str, service: &Service) -> (Process, SocketAddr) {
    let (mut command, port) = (Command::new("uvicorn-with-fastapi"), free_port());
    command.args([app, "--no-proxy-headers", "--port", &port.to_string()]);
    command.current_dir(repository("examples/fastapi")).env(TOKEN_VARIABLE, TOKEN);
    command.env("API", service.api_url()).env("SERVE", service.url(""));
    (Process::listening(&mut command, port).await, ([127, 0, 0, 1], port).into())
}

async fn every_budget_holds(backend: SocketAddr) {
    let bff = client_from("127.0.0.2");
    let direct = |path: &str, email: &str, password: &str| {
        let form = json!({ "email": email, "password": password });
        bff.post(format!("http://{backend}{path}")).json(&form)
    };
    let post = |visitor: &str, path: &str, email: &str, password: &str| {
        direct(path, email, password).header(HEADER, proof(KEY, visitor, path))
    };

    for (path, passed, per_address, per_email) in [
        ("/auth/login", 401, 8, Some(8)),
        ("/auth/totp/verify", 200, 10, None),
        ("/contact-requests", 200, 5, Some(3)),
        ("/booking-requests", 200, 5, Some(3)),
    ] {
        let expected = |attempt, limit| if attempt < limit { passed } else { 429 };
        for attempt in 0..=per_address {
            let request = post(A, path, &format!("{attempt}@example.org"), "");
            assert_eq!(status(request).await, expected(attempt, per_address), "{path}");
        }
        let Some(limit) = per_email else { continue };
        for attempt in 0..=limit {
            let request = post(&format!("192.0.2.{attempt}"), path, "bob@example.org", "");
            assert_eq!(status(request).await, expected(attempt, limit), "{path}");
        }
    }
    assert_eq!(status(post(A, "/auth/totp/confirm", "", "")).await, 429);

    // Successes cost neither the address nor the email.
    let as_ada = |visitor, password| post(visitor, "/auth/login", "ada@example.org", password);
    let mut cookie = String::new();
    for _ in 0..10 {
        let welcome = as_ada(B, PASSWORD).send().await.unwrap();
        assert_eq!(welcome.headers()["ratelimit-remaining"], "7");
        cookie = welcome.headers()["set-cookie"].to_str().unwrap().into();
    }
    assert!(["Secure", "HttpOnly", "Path=/"].iter().all(|flag| cookie.contains(flag)));
    for _ in 0..8 {
        assert_eq!(status(as_ada("192.0.2.200", "guess")).await, 401);
    }
    let refused = as_ada(B, PASSWORD).send().await.unwrap();
    assert!(refused.status() == 429 && refused.headers().contains_key("retry-after"));
    let known = as_ada(B, PASSWORD).header("cookie", cookie.split(';').next().unwrap());
    assert_eq!(status(known).await, 200);

    // Without a proof, neither a claimed address nor another spelling earns an attempt.
    for attempt in 0..6 {
        let request = direct("/%63ontact-requests", &format!("{attempt}@example.net"), "");
        let request = request.header("x-forwarded-for", format!("198.51.100.{attempt}"));
        assert_eq!(status(request).await, if attempt < 5 { 200 } else { 429 });
    }
}
