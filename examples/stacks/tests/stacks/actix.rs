use actix_web::middleware::from_fn;
use actix_web::test::{TestRequest, call_service, init_service, read_body};
use actix_web::web::{ReqData, post};
use actix_web::{App, HttpRequest};
use harmony_stacks::actix::verify;
use harmony_verifier::{HEADER, Visitor};
use http::HeaderValue;

use crate::{ADA, BOB, two_calls_of};

async fn login(visitor: ReqData<Visitor>, request: HttpRequest) -> String {
    assert!(!request.headers().contains_key(HEADER.as_str()));
    visitor.address().to_string()
}

#[tokio::test]
async fn the_middleware_keeps_visitors_apart() {
    let (verifier, bff) = two_calls_of("POST /login");
    let app = App::new().app_data(verifier).wrap(from_fn(verify));
    let app = init_service(app.route("/login", post().to(login))).await;
    let call = async |path: &str, proof: HeaderValue| {
        let request = TestRequest::post().uri(path).peer_addr(([10, 0, 0, 2], 4000).into());
        let request = request.insert_header((HEADER.as_str(), proof.as_bytes()));
        call_service(&app, request.insert_header(("accept-language", "fr")).to_request()).await
    };
    let login_as = async |visitor| call("/login", bff.valid(visitor, "POST", "/login")).await;

    for (visitor, remaining) in [(ADA, "1"), (ADA, "0"), (BOB, "1")] {
        let response = login_as(visitor).await;
        assert_eq!(response.headers().get("ratelimit-remaining").unwrap(), remaining);
        assert_eq!(read_body(response).await, visitor);
    }
    let refused = login_as(ADA).await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers().get("retry-after").unwrap(), "60");
    assert_eq!(refused.headers().get("content-type").unwrap(), "application/json");
    assert!(str::from_utf8(&read_body(refused).await).unwrap().contains("Trop de tentatives"));

    // A forged proof is charged to the peer, however the path is spelled.
    let forged = || bff.forged(BOB, "POST", "/login");
    assert_eq!(read_body(call("/login", forged()).await).await, "10.0.0.2");
    assert_eq!(call("/%6cogin", forged()).await.status(), 200);
    assert_eq!(call("/login?again", forged()).await.status(), 429);
}

#[test]
fn the_middleware_is_thirty_lines_at_most() {
    let lines = include_str!("../../src/actix.rs").lines().map(str::trim);
    let code = lines.filter(|line| !line.is_empty() && !line.starts_with("//"));
    assert!(code.count() <= 30);
}
