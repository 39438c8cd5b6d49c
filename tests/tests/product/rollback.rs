//! The manual's rollback, carried out step by step on the example backend's policy.

use std::fs;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::post;
use harmony_proof::{HEADER, Key};
use harmony_signer::Signer;
use harmony_signer::testing::admitted;
use harmony_tests::{client, repository, serve};
use harmony_verifier::{Keys, Limiter, Policy, VerifyLayer};

struct Site {
    policy: String,
    bff_keys: String,
    backend_keys: String,
}

impl Site {
    fn new() -> Self {
        let policy = fs::read_to_string(repository("examples/harmony/backend.toml")).unwrap();
        let key = Key::generate().expose_hex().to_string();
        Self { policy, bff_keys: key.clone(), backend_keys: key }
    }

    fn follow(&mut self, step: &str) {
        if step.contains("shadow") {
            self.policy = self.policy.replace("\nroutes", "\nshadow = true\nroutes");
        } else if step.starts_with("Stop the BFF signing") {
            self.bff_keys.clear();
        } else if step.starts_with("Take the key away from the backend") {
            self.backend_keys.clear();
        } else {
            assert!(step.starts_with("Leave both policies as they are"), "a new step: {step}");
        }
    }

    async fn backend(&self) -> SocketAddr {
        let limiter = Limiter::new(Policy::from_toml(&self.policy).unwrap()).unwrap();
        let layer = VerifyLayer::new(Keys::parse(&self.backend_keys).unwrap(), limiter);
        serve(Router::new().route("/auth/login", post(async || ())).layer(layer)).await
    }

    /// How many of one visitor's 20 guesses reach the handler, if the BFF passes them all on.
    async fn guesses(&self) -> usize {
        let url = format!("http://{}/auth/login", self.backend().await);
        let (signer, client) = (Signer::new(Keys::parse(&self.bff_keys).unwrap()), client());
        let mut reached = 0;
        for _ in 0..20 {
            let proof = signer.proof(&admitted("203.0.113.7"), "POST", "/auth/login");
            let headers = proof.into_iter().map(|proof| (HEADER, proof)).collect();
            let response = client.post(&url).headers(headers).send().await.unwrap();
            reached += usize::from(response.status().is_success());
        }
        reached
    }
}

#[tokio::test]
async fn no_step_of_the_rollback_loosens_the_login_limit() {
    let page = fs::read_to_string(repository("docs/deployment.md")).unwrap();
    let section = page.split("\n## ").find_map(|text| text.strip_prefix("Rollback\n")).unwrap();
    let list = section.split("\n\n").map(str::trim).find(|text| text.starts_with("1. "));
    let list = list.unwrap_or(section).replace("\n   ", " ");

    let mut site = Site::new();
    for step in list.lines().filter(|line| !line.is_empty()) {
        let words = step.trim_start_matches(|c: char| !c.is_alphabetic());
        site.follow(words);
        assert_eq!(site.guesses().await, 8, "{step}");
    }
    assert!(site.bff_keys.is_empty() && site.backend_keys.is_empty());

    site.follow("What the page warns of: set `shadow`");
    assert_eq!(site.guesses().await, 20);
}
