//! Signing from an application's own reqwest client, under reqwest-middleware and reqwest-retry.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use harmony_signer::testing::admitted;
use harmony_signer::{Admitted, Backend, Destination, HEADER, Keys, Signer};
use harmony_tests::serve;
use harmony_verifier::{Limiter, Policy, Verifier};
use http::{Extensions, StatusCode};
use reqwest::multipart::Form;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;

const VISITOR: &str = "203.0.113.7";

/// The middleware of `docs/rust.md`.
struct Attest(Backend);

#[async_trait::async_trait]
impl Middleware for Attest {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        _: Next<'_>,
    ) -> Result<Response, Error> {
        let sent = self.0.execute(request, extensions.get::<Admitted>()).await;
        sent.map_err(|error| error.into_reqwest().map_or_else(Error::middleware, Error::from))
    }
}

#[tokio::test]
async fn each_attempt_gets_a_fresh_proof() {
    let server = Server::start().await;
    let call = server.client(2).post(server.url("/fail/a|b")).query(&[("next", "/a b")]);
    assert_eq!(call.with_extension(admitted(VISITOR)).send().await.unwrap().status(), 503);
    assert_eq!(server.seen(), ["/fail/a%7Cb?next=%2Fa+b 203.0.113.7"; 3]);
}

#[tokio::test]
async fn no_proof_goes_elsewhere_even_by_a_redirect() {
    let (server, elsewhere) = (Server::start().await, Server::start().await);
    let post = |url| server.client(2).post(url).with_extension(admitted(VISITOR));
    let moved = post(server.url("/moved")).header("location", elsewhere.url("/")).send().await;
    assert_eq!(moved.unwrap().status(), 307);
    post(elsewhere.url("/login")).header(HEADER, "copied").send().await.unwrap();
    assert_eq!(server.seen(), ["/moved 203.0.113.7"]);
    assert_eq!(elsewhere.seen(), ["/login missing"]);
}

#[tokio::test]
async fn a_multipart_body_arrives_whole_with_its_length() {
    let (server, visitor) = (Server::start().await, admitted(VISITOR));
    let form = || Form::new().text("name", "Ada");
    // reqwest-retry takes no body that is a stream, as a form is.
    let own = server.client(0).post(server.url("/upload")).header("content-length", "2");
    let own = own.multipart(form()).with_extension(visitor.clone()).send().await.unwrap();
    let backend = server.backend();
    let ours =
        backend.post("/upload", &visitor).map(|call| call.query(&[("a", 1)]).multipart(form()));
    for response in [own, ours.send().await.unwrap()] {
        let length = response.headers()["x-length"].clone();
        let body = response.text().await.unwrap();
        assert!(body.contains("\r\n\r\nAda\r\n") && length == body.len().to_string(), "{body}");
    }
    assert_eq!(server.seen(), ["/upload 203.0.113.7", "/upload?a=1 203.0.113.7"]);
}

#[tokio::test]
async fn a_call_has_a_timeout_of_its_own() {
    let (server, visitor) = (Server::start().await, admitted(VISITOR));
    let brief = Duration::from_millis(50);
    let own = server.client(0).post(server.url("/hang")).timeout(brief);
    assert!(own.with_extension(visitor.clone()).send().await.unwrap_err().is_timeout());
    let backend = server.backend();
    let ours = backend.post("/hang", &visitor).map(|call| call.timeout(brief));
    assert!(ours.send().await.unwrap_err().is_timeout());
}

/// A backend that notes each request's target, and its visitor or why it has none.
struct Server {
    base: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Server {
    async fn start() -> Self {
        let verifier = Verifier::new(keys(), Limiter::new(Policy::new()).unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let notes = Arc::clone(&seen);
        let handler = async move |Parts { method, uri, headers, .. }: Parts, body: String| {
            let found = verifier.attest_local(headers.get_all(HEADER), method.as_str(), uri.path());
            let found = found.map_or_else(|reason| reason.code().into(), |who| who.to_string());
            notes.lock().unwrap().push(format!("{uri} {found}"));
            let echo = |name, from| [(name, headers[from].clone())];
            match uri.path() {
                "/hang" => pending().await,
                "/upload" => (echo("x-length", "content-length"), body).into_response(),
                "/moved" => {
                    (StatusCode::TEMPORARY_REDIRECT, echo("location", "location")).into_response()
                }
                "/login" => StatusCode::OK.into_response(),
                _ => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            }
        };
        Self { base: format!("http://{}", serve(Router::new().fallback(handler)).await), seen }
    }

    /// It has no time-out that a test could meet, so that only a call's own ends a wait.
    fn backend(&self) -> Backend {
        let backend =
            Backend::with(Destination::new(&self.base).unwrap(), Signer::new(keys()), settings());
        backend.unwrap().timeout(Duration::MAX).attest(["POST /{*any}"]).unwrap()
    }

    fn client(&self, retries: u32) -> ClientWithMiddleware {
        // This client would follow redirects, but it only builds the requests.
        let mut client = ClientBuilder::new(settings().tls_certs_only([]).build().unwrap());
        if retries > 0 {
            let at_once =
                ExponentialBackoff::builder().retry_bounds(Duration::ZERO, Duration::ZERO);
            let policy = at_once.build_with_max_retries(retries);
            client = client.with(RetryTransientMiddleware::new_with_policy(policy));
        }
        client.with(Attest(self.backend())).build()
    }

    fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn settings() -> reqwest::ClientBuilder {
    reqwest::Client::builder().user_agent("bff")
}

fn keys() -> Keys {
    Keys::parse(&"5a".repeat(32)).unwrap()
}
