//! Any text, as a policy and as keys: nothing panics, a policy that is accepted works, and no
//! error quotes a key.

#![no_main]

use harmony_proof::Key;
use harmony_verifier::testing::ManualClock;
use harmony_verifier::{Limiter, Policy, Subject};

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Key::parse_list(text) {
        Ok(keys) => {
            assert!(keys.iter().all(|key| text.to_lowercase().contains(key.expose_hex().as_str())))
        }
        Err(error) => {
            let message = format!("{error} {error:?}");
            assert!(message.split(|c: char| !c.is_ascii_hexdigit()).all(|run| run.len() <= 8));
        }
    }
    // This build has no store, so no policy here can open a connection.
    let policy = match Policy::from_toml(text) {
        Ok(policy) => policy,
        Err(error) => {
            return assert!(error.line().is_none_or(|line| line <= text.lines().count() + 1));
        }
    };
    let description = policy.to_string();
    let limiter = Limiter::builder(policy).clock(ManualClock::new().clock()).build().unwrap();
    for name in description.lines().filter_map(|line| line.strip_prefix("Budget ")) {
        let budget = limiter.budget(name).unwrap();
        for subject in [Subject::Account("a"), Subject::Tenant("a")] {
            let limit = budget.local().peek(subject).limit();
            let receipt = budget.local().charge_cost(subject, limit).unwrap();
            assert_eq!(budget.local().peek(subject).remaining(), 0);
            assert!(budget.local().refund(receipt));
            assert_eq!(budget.local().peek(subject).remaining(), limit);
        }
    }
});
