use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use crate::{A, Rig};

#[test]
fn two_honest_logins_in_one_millisecond_are_both_attested() {
    let rig = Rig::new();
    assert_eq!([rig.proof(), rig.proof()].map(|proof| rig.attest(&proof)), ["attested"; 2]);
}

#[test]
fn a_failed_proof_does_not_spend_its_nonce() {
    let rig = Rig::new();
    let real = rig.proof();
    let forged = real.to_str().unwrap().replace(A, "203.0.113.8").parse().unwrap();
    assert_eq!(rig.attest(&forged), "bad_signature");
    assert!(rig.verifier.attest_local([&real], "POST", "/other").is_err());
    assert_eq!((rig.attest(&real), rig.attest(&real)), ("attested", "replayed"));
}

#[test]
fn a_proof_stamped_ahead_is_remembered_for_its_whole_life() {
    let rig = Rig::new();
    let proof = rig.bff.skewed(A, "POST", "/login", 5_000);
    assert_eq!(rig.attest(&proof), "attested");
    rig.time.advance(Duration::from_secs(63));
    assert_eq!(rig.attest(&proof), "replayed");
}

#[test]
fn one_proof_a_hundred_times_at_once_is_attested_once() {
    let (rig, start) = (Rig::new(), Barrier::new(100));
    let proofs = [(); 20].map(|()| rig.proof());
    let present = || {
        start.wait();
        proofs.iter().filter(|proof| rig.attest(proof) == "attested").count()
    };
    let attested: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..100).map(|_| scope.spawn(present)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(attested, proofs.len());
}

#[test]
fn the_settings_reach_the_cache() {
    let usual = Rig::new();
    assert_eq!(usual.attest(&usual.bff.skewed(A, "POST", "/login", -1)), "before_horizon");

    let strict = Rig::with(|builder| builder.strict_start().replay_capacity(1.try_into().unwrap()));
    assert_eq!(strict.attest(&strict.proof()), "before_horizon");
    strict.time.advance(Duration::from_millis(5_001));
    let outcomes = [(); 3].map(|()| strict.attest(&strict.proof()));
    assert_eq!(outcomes, ["attested", "attested", "before_horizon"]);
}

#[tokio::test]
async fn the_asynchronous_call_shares_the_cache() {
    let rig = Rig::new();
    let proof = rig.proof();
    assert_eq!(rig.verifier.attest([&proof], "POST", "/login").await.unwrap().to_string(), A);
    assert_eq!(rig.attest(&proof), "replayed");
    assert_eq!(rig.attest(&rig.bff.expired(A, "POST", "/login")), "expired");
}

#[test]
fn debug_shows_key_ids_and_budgets() {
    let rig = Rig::new();
    let shown = format!("{:?}", rig.verifier);
    assert!(shown.contains(&rig.bff.keys().ids()[0].to_string()) && shown.contains("login"));
}
