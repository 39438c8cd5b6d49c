//! The public API of `harmony-signer`, against real servers on loopback.

mod backend;
mod destination;
mod sending;

use harmony_proof::{Received, check};
use harmony_signer::testing::{ManualClock, admitted};
use harmony_signer::{BudgetRule, HEADER, Keys, Limiter, Payer, Policy, RequestHead, Signer};
use http::Request;

fn keys() -> Keys {
    Keys::parse(&"5a".repeat(32)).unwrap()
}

fn with_two_proofs(uri: &str) -> Request<()> {
    Request::put(uri).header(HEADER, "theirs").header(HEADER, "theirs too").body(()).unwrap()
}

#[test]
fn signing_replaces_any_proof_with_a_fresh_one() {
    let clock = ManualClock::new().clock();
    let signer = Signer::new(keys()).clock(clock.clone());
    let nonces = [(); 2].map(|()| {
        let mut request = with_two_proofs("http://api/a%20b?email=x");
        signer.sign(&mut request, &admitted("::ffff:203.0.113.7"));
        assert!(!format!("{request:?}").contains("203.0.113.7"), "the proof is marked sensitive");
        let received = Received::new("PUT", "/a%20b");
        let proof =
            check(&keys(), request.headers().get_all(HEADER), received, clock.wall()).unwrap();
        assert_eq!(
            (proof.address().to_string(), proof.issued()),
            ("203.0.113.7".into(), clock.wall())
        );
        proof.nonce()
    });
    assert_ne!(nonces[0], nonces[1]);
}

#[test]
fn what_cannot_be_signed_goes_with_no_proof_at_all() {
    let trial = BudgetRule::new(1, std::time::Duration::from_secs(1)).as_default().shadow();
    let limiter = Limiter::new(Policy::new().budget("trial", trial)).unwrap();
    let nowhere = limiter
        .plan(&RequestHead::new("PUT", "/"))
        .apply_local(Payer::UnknownAddress)
        .unwrap()
        .unwrap();
    for (keys, visitor, path) in [
        (Keys::parse("").unwrap(), admitted("203.0.113.7"), "/".to_owned()),
        (keys(), nowhere, "/".to_owned()),
        (keys(), admitted("203.0.113.7"), "/long".repeat(500)),
    ] {
        let mut request = with_two_proofs(&path);
        Signer::new(keys).sign(&mut request, &visitor);
        assert!(request.headers().is_empty());
    }
}
