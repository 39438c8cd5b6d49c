//! A verifier that starts on a live site, without a store.

use std::time::Duration;

use harmony_verifier::{HEADER, Limiter, Policy, Verifier, VerifierBuilder};
use http::HeaderValue;

use crate::{A, BFF, POLICY, Rig, login};

const TICK: Duration = Duration::from_millis(20);

/// The same keys and clock, with no memory of what went before.
fn restart(rig: Rig, configure: fn(VerifierBuilder) -> VerifierBuilder) -> Rig {
    rig.time.advance(Duration::from_millis(100));
    let limiter = Limiter::builder(Policy::from_toml(POLICY).unwrap()).clock(rig.time.clock());
    let verifier = configure(Verifier::builder(rig.bff.keys(), limiter.build().unwrap())).build();
    Rig { verifier, ..rig }
}

fn present(rig: &Rig, proof: &HeaderValue) -> String {
    rig.verify(login(BFF).header(HEADER, proof))
}

#[test]
fn visitors_of_a_lagging_bff_or_a_strict_start_are_not_locked_out() {
    let usual: fn(_) -> _ = |builder| builder;
    for (configure, lead_ms, doubted) in
        [(usual, -2_000, 100), (VerifierBuilder::strict_start, 0, 251)]
    {
        let rig = restart(Rig::new(), configure);
        let visit = |n: u32| {
            let visitor = format!("198.51.{}.{}", n / 256, n % 256);
            let outcome = present(&rig, &rig.bff.skewed(&visitor, "POST", "/login", lead_ms));
            rig.time.advance(TICK);
            outcome.replace(&visitor, "visitor")
        };
        let outcomes: Vec<_> = (0..300).map(visit).collect();
        assert_eq!(outcomes[..doubted], vec!["10.0.0.2 before_horizon"; doubted]);
        assert_eq!(outcomes[doubted..], vec!["visitor attested"; 300 - doubted]);
    }
}

#[test]
fn an_unconfirmed_proof_is_limited_and_costs_the_named_visitor_nothing() {
    let rig = Rig::new();
    let captured = [(); 3].map(|()| rig.proof());
    let rig = restart(rig, |builder| builder);
    let doubted = "10.0.0.2 before_horizon";
    assert_eq!(
        captured.each_ref().map(|proof| present(&rig, proof)),
        [doubted, doubted, "10.0.0.2 before_horizon: rate_limited"]
    );
    // A second use gets no allowance, and the caller's own budget is whole.
    let replayed = "10.0.0.2 replayed";
    assert_eq!(
        captured.each_ref().map(|proof| present(&rig, proof)),
        [replayed, replayed, "10.0.0.2 replayed: rate_limited"]
    );
    assert_eq!([(); 2].map(|()| present(&rig, &rig.proof())), ["203.0.113.7 attested"; 2]);
}

#[test]
fn a_horizon_raised_by_overflow_gives_no_allowance() {
    let rig = Rig::with(|builder| builder.replay_capacity(1.try_into().unwrap()));
    let visit = |n: u8| present(&rig, &rig.bff.valid(&format!("198.51.100.{n}"), "POST", "/login"));
    assert_eq!([1, 2, 3, 4, 5].map(visit)[4], "10.0.0.2 before_horizon: rate_limited");
}

#[test]
fn one_honest_proof_shuts_out_a_leading_bffs_old_ones() {
    let rig = Rig::new();
    let use_one = |_| {
        rig.time.advance(TICK);
        let proof = rig.bff.skewed(A, "POST", "/login", 3_000);
        assert_eq!(rig.attest(&proof), "attested");
        proof
    };
    let used: Vec<_> = (0..200).map(use_one).collect();
    let rig = restart(rig, |builder| builder);
    assert_eq!(rig.attest(&rig.bff.skewed(A, "POST", "/login", 3_000)), "attested");
    assert!(used.iter().all(|proof| rig.attest(proof) == "before_horizon"));
    rig.time.advance(TICK);
    assert_eq!(rig.attest(&rig.bff.skewed(A, "POST", "/login", 3_000)), "attested");
}

#[test]
fn a_test_may_mix_skewed_and_valid_proofs() {
    let rig = Rig::new();
    assert_eq!(rig.attest(&rig.bff.skewed(A, "POST", "/login", 4_000)), "attested");
    assert_eq!(rig.attest(&rig.proof()), "attested");
}
