use harmony_verifier::{Account, HEADER, Peer, RequestHead};
use http::{HeaderMap, Request};

use crate::{A, BFF, Rig, describe, login};

fn thrice(attempt: impl Fn() -> String) -> String {
    [(); 3].map(|()| attempt())[2].clone()
}

#[test]
fn attested_and_direct_requests_from_one_address_share_a_counter() {
    let rig = Rig::new();
    assert_eq!(rig.verify(login(BFF).header(HEADER, rig.proof())), "203.0.113.7 attested");
    assert_eq!(rig.verify(login(A)), "203.0.113.7 missing");
    assert_eq!(
        rig.verify(login(BFF).header(HEADER, rig.proof())),
        "203.0.113.7 attested: rate_limited"
    );
    let other = rig.bff.valid("203.0.113.8", "POST", "/login");
    assert_eq!(rig.verify(login(BFF).header(HEADER, other)), "203.0.113.8 attested");
    let signed_in = login(A).extension(Account::verified("ada"));
    assert_eq!(rig.verify(signed_in), "203.0.113.7 missing");
}

#[test]
fn a_bad_proof_is_charged_to_whoever_connected() {
    let rig = Rig::new();
    let through_proxy = || login("10.0.0.1").header("x-real-ip", "198.51.100.9");
    let forged = || rig.verify(through_proxy().header(HEADER, rig.bff.forged(A, "POST", "/login")));
    assert_eq!(forged(), "198.51.100.9 bad_signature");
    let twice = through_proxy().header(HEADER, rig.proof()).header(HEADER, rig.proof());
    assert_eq!(rig.verify(twice), "198.51.100.9 duplicated");
    assert_eq!(forged(), "198.51.100.9 bad_signature: rate_limited");
    assert_eq!(rig.verify(login(BFF).header(HEADER, rig.proof())), "203.0.113.7 attested");
}

#[test]
fn an_unknown_address_means_the_peer() {
    let rig = Rig::new();
    assert_eq!(thrice(|| rig.verify(login("10.0.0.1"))), "10.0.0.1 missing: rate_limited");
    let unix = || Request::post("/login").extension(Peer::Unix);
    assert_eq!(thrice(|| rig.verify(unix())), "0.0.0.0 missing: rate_limited");
}

#[test]
fn an_exemption_is_no_free_pass_for_a_failing_bff() {
    let rig = Rig::new();
    let office = || rig.bff.valid("10.0.0.9", "POST", "/login");
    assert_eq!(thrice(|| rig.verify(login(BFF).header(HEADER, office()))), "10.0.0.9 attested");
    assert_eq!(thrice(|| rig.verify(login("10.0.0.9"))), "10.0.0.9 missing");
    assert_eq!(
        thrice(|| rig.verify(login("10.0.0.1").header("x-real-ip", "10.0.0.9"))),
        "10.0.0.9 missing"
    );
    assert_eq!(
        thrice(|| rig.verify(login(BFF).header(HEADER, "junk"))),
        "10.0.0.2 malformed: rate_limited"
    );

    rig.bff.keys().replace("").unwrap();
    assert_eq!(rig.verify(login(BFF).header(HEADER, "junk")), "10.0.0.2 no_key: rate_limited");
    assert_eq!(thrice(|| rig.verify(login("10.0.0.9"))), "10.0.0.9 no_key");
}

#[test]
fn without_a_peer_budgeted_routes_are_refused_even_with_a_good_proof() {
    let rig = Rig::new();
    assert_eq!(rig.verify(Request::get("/health")), "nobody");
    assert_eq!(rig.verify(Request::post("/login")), "nobody: address_unknown");
    let attested = Request::post("/login").header(HEADER, rig.proof());
    assert_eq!(rig.verify(attested), "203.0.113.7 attested: address_unknown");
}

#[test]
fn a_stripped_prefix_is_a_setting() {
    for (prefix, signed) in [("/v2", "/v2/login"), ("v2/", "/v2/login"), ("/", "/login")] {
        let rig = Rig::with(|builder| builder.stripped_prefix(prefix));
        assert_eq!(rig.attest(&rig.bff.valid(A, "POST", signed)), "attested");
        assert_eq!(rig.attest(&rig.bff.valid(A, "POST", "/v3/login")), "wrong_route");
    }
}

#[tokio::test]
async fn a_request_may_be_parts_or_a_description() {
    let rig = Rig::new();
    let (mut parts, ()) = login(BFF).header(HEADER, rig.proof()).body(()).unwrap().into_parts();
    let first = rig.verifier.verify(&mut parts).await;
    let headers = HeaderMap::from_iter([(HEADER, rig.proof())]);
    let head = RequestHead::new("POST", "/login?next=/").peer(Peer::Unix).headers(&headers);
    let second = rig.verifier.verify_plan(&head, rig.verifier.limiter().plan(&head)).get().await;
    for (verdict, remaining) in [(first, 1), (second, 0)] {
        assert_eq!(describe(&verdict.visitor.unwrap()), "203.0.113.7 attested");
        assert_eq!(verdict.admission.unwrap().unwrap().standing().unwrap().remaining(), remaining);
    }
}
