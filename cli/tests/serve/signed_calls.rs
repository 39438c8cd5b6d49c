//! What `Backend` sends is still attested after a real proxy has handled it.

use harmony_signer::{Admitted, Backend, Call, Keys};

use crate::proxies::site::{Proxy, Site};
use crate::service::{A, KEY, PATIENCE};

#[tokio::test]
#[ignore = "needs traefik: run scripts/test"]
async fn traefik() {
    every_call_is_attested(Proxy::Traefik).await;
}

#[tokio::test]
#[ignore = "needs caddy: run scripts/test"]
async fn caddy() {
    every_call_is_attested(Proxy::Caddy).await;
}

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn nginx() {
    every_call_is_attested(Proxy::Nginx).await;
}

async fn every_call_is_attested(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    let backend = Backend::new(&format!("http://{}", site.backend), Keys::parse(KEY).unwrap());
    let backend = backend.unwrap().timeout(PATIENCE).attest(["POST /{*any}"]).unwrap();
    let visitor = Admitted::vouched_for_by_own_limiter(A.parse().unwrap());

    let named = ["/u/auth0|123", "/u/a%7Eb", "/u/caf%c3%a9", "/u/café", "//u//a/", "/u/%2e/a/.%2E"];
    let every_character = (b' '..=b'~')
        .flat_map(|byte| [format!("/u/a{}b", char::from(byte)), format!("/u/a%{byte:02x}b")]);
    let mut failed = Vec::new();
    for path in named.map(String::from).into_iter().chain(every_character) {
        if !is_attested(backend.post(&path, &visitor)).await {
            failed.push(path);
        }
    }
    let forwarded = backend.post("/u/a", &visitor).header("connection", "x-harmony-bff-visitor");
    assert_eq!((failed, is_attested(forwarded).await), (vec![], true));
}

async fn is_attested(call: Call<'_>) -> bool {
    let seen = call.send().await.unwrap().text().await.unwrap();
    seen.contains("x-harmony-visitor-source: attested")
}
