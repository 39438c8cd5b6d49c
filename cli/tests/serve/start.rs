//! Options, keys, and what is said at start.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use harmony_proof::{
    Claim, Clock, HEADER, KEY_FILE_VARIABLE, KEY_VARIABLE, Keys, Nonce, Timestamp,
};
use harmony_tests::{Process, eventually};

use crate::service::{
    A, B, KEY, OTHER_KEY, PATIENCE, POLICY, PROGRAM, Service, file_with, proof, serve, status,
    verdict,
};

/// What `serve` says when it refuses to start.
async fn failure(role: &str, policy: &str, key: &str, options: &[&str]) -> String {
    let policy = file_with(policy);
    let mut command = serve(Command::new(PROGRAM), role);
    command.arg("--policy").arg(policy.path()).args(options).env(KEY_VARIABLE, key);
    let mut process = Process::start(&mut command);
    eventually(PATIENCE, "serve ends", async || process.exit_status().is_some()).await;
    assert_eq!(process.exit_status().unwrap().code(), Some(2));
    process.output()
}

#[tokio::test]
async fn a_start_up_error_names_its_cause() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    let said = failure("edge", POLICY, "", &["--listen", &taken]).await;
    assert!(said.contains(&format!("cannot listen on {taken}: Address already in use")), "{said}");

    let said = failure("edge", &POLICY.replace("limit", "limt"), "", &[]).await;
    assert!(said.contains("unknown key `limt`"), "{said}");

    let said = failure("backend", POLICY, &KEY[1..], &[]).await;
    assert!(said.contains(KEY_VARIABLE) && !said.contains(&KEY[1..]), "{said}");

    let said = failure("edge", POLICY, "", &["--strict-start"]).await;
    assert!(said.contains("the edge role reads no proofs"), "{said}");

    let said = failure("backend", POLICY, "", &["--require-key"]).await;
    assert!(said.contains(&format!("error: a key is required: set {KEY_VARIABLE}")), "{said}");

    let said = failure("edge", POLICY, "", &["--api-listen", "127.0.0.1:0"]).await;
    assert!(said.contains("the budget API needs a token"), "{said}");

    for timeout in ["999ms", "61m", "500000000000years", "10"] {
        let said = failure("edge", POLICY, "", &["--idle-timeout", timeout]).await;
        assert!(said.contains("from 1s to 1h"), "{said}");
    }
}

#[test]
fn the_default_address_is_loopback() {
    let help = Command::new(PROGRAM).args(["serve", "--help"]).output().unwrap().stdout;
    assert!(String::from_utf8(help).unwrap().contains("[default: 127.0.0.1:8787]"));
}

#[tokio::test]
async fn the_backend_logs_its_key_ids_and_the_edge_never_looks_at_keys() {
    let said = Service::backend(POLICY, &["--require-key"]).await.process.output();
    assert!(said.contains(&Keys::parse(KEY).unwrap().ids()[0].to_string()), "{said}");
    assert!(!said.contains("WARN"), "{said}");

    let mut edge = serve(Command::new(PROGRAM), "edge");
    let said = Service::start(edge.env(KEY_VARIABLE, "junk"), POLICY).await.process.output();
    assert!(!said.contains("key") && !said.contains("WARN"), "{said}");
}

#[tokio::test]
async fn a_backend_without_a_key_warns_and_falls_back() {
    let service = Service::start(&mut serve(Command::new(PROGRAM), "backend"), POLICY).await;
    assert!(service.process.output().contains("no key is configured"));
    let login = service.check(B, "/login").header(HEADER, proof(KEY, A, "/login"));
    assert_eq!(verdict(login).await, format!("{B} direct no_key"));
}

#[tokio::test]
async fn a_policy_without_an_address_table_charges_the_proxy_and_says_so() {
    let service = Service::edge(&POLICY[POLICY.find("[budgets").unwrap()..], &[]).await;
    assert!(service.process.output().contains("the policy has no [address] table"));
    assert_eq!(verdict(service.check(A, "/login")).await, "127.0.0.1");
}

#[tokio::test]
async fn a_changed_key_file_takes_effect_without_a_restart() {
    let file = file_with(KEY);
    let mut command = serve(Command::new(PROGRAM), "backend");
    let service = Service::start(command.env(KEY_FILE_VARIABLE, file.path()), POLICY).await;
    let signed_with = |key| verdict(service.check(B, "/").header(HEADER, proof(key, A, "/")));
    let attested = format!("{A} attested");
    assert_eq!(signed_with(KEY).await, attested);

    fs::write(&file, OTHER_KEY).unwrap();
    eventually(PATIENCE, "the new key works", async || signed_with(OTHER_KEY).await == attested)
        .await;
    assert_eq!(signed_with(KEY).await, format!("{B} direct unknown_key"));
}

#[tokio::test]
async fn a_stripped_prefix_is_in_the_proof_and_not_in_the_policy() {
    let service = Service::backend(POLICY, &["--stripped-prefix", "/api"]).await;
    let login = |route| service.check(B, "/login").header(HEADER, proof(KEY, A, route));
    assert_eq!(verdict(login("/login")).await, format!("{B} direct wrong_route"));
    for _ in 0..2 {
        assert_eq!(verdict(login("/api/login")).await, format!("{A} attested"));
    }
    assert_eq!(status(login("/api/login")).await, 429);
}

#[tokio::test]
async fn the_replay_options_reach_the_verifier() {
    let started = Clock::system().wall();
    let service = Service::backend(POLICY, &["--strict-start", "--replay-capacity", "77"]).await;

    // Stamped as by a signer whose clock led by almost 5 s just before the restart.
    let issued = Timestamp(started.0 + 4_900);
    let claim = Claim { address: A.parse().unwrap(), method: "POST", route: "/" };
    let early = harmony_proof::sign(&Keys::parse(KEY).unwrap(), claim, issued, Nonce::random());
    let replay = service.check(B, "/").header(HEADER, early.unwrap());
    assert_eq!(verdict(replay).await, format!("{B} direct before_horizon"));

    let is_set = async || service.metrics().await.contains("harmony_replay_capacity 77\n");
    eventually(PATIENCE, "the capacity is reported", is_set).await;
}

#[tokio::test]
async fn budgets_that_nothing_can_charge_are_named() {
    let policy = format!(
        "{POLICY}[budgets.by-email]\nlimit = 1\nper = '1m'\n[budgets.rest]\nlimit = 1\nper = '1m'\ndefault = true"
    );
    let said = Service::edge(&policy, &[]).await.process.output();
    assert!(said.contains("nothing can charge these budgets, which have no routes: by-email;"));
    assert!(!Service::with_api("edge", &policy).await.process.output().contains("WARN"));
}
