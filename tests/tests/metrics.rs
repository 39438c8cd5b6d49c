//! Every series exists from the start, with or without a recorder. Alone in its file, since the
//! recorder is global.

use std::time::Duration;

use harmony_signer::Signer;
use harmony_tests::{eventually, repository};
use harmony_verifier::{Email, Keys, Limiter, Policy, StoreRule, Verifier};
use metrics_exporter_prometheus::PrometheusBuilder;

fn limiter(capacity: u32) -> Limiter {
    let policy = format!("budgets.login = {{ limit = 1, per = '1h', capacity = {capacity} }}");
    Limiter::new(Policy::from_toml(&policy).unwrap()).unwrap()
}

fn has(text: &str, line: &str) -> bool {
    text.lines().any(|it| it == line)
}

fn lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn series_start_at_zero_and_limiters_do_not_overwrite_each_other() {
    let (keys, one, other) = (Keys::generate(), limiter(10), limiter(5));
    let _users = (Verifier::new(keys.clone(), one.clone()), Signer::new(keys.clone()));
    let port = harmony_tests::free_port();
    let store = StoreRule::new(&format!("redis://127.0.0.1:{port}"), "test");
    let shared = Limiter::new(Policy::new().store(store)).unwrap();

    let text = one.metrics();
    for line in [
        r#"harmony_budget_decisions_total{budget="login",outcome="rate_limited",shadow="false"} 0"#,
        r#"harmony_budget_counters{budget="login",table="keys"} 0"#,
        r#"harmony_budget_capacity{budget="login",table="keys"} 10"#,
        r#"harmony_proofs_total{outcome="direct",reason="missing"} 0"#,
        r#"harmony_signer_calls_total{outcome="no_admission"} 0"#,
        &format!(r#"harmony_attested_total{{key_id="{}"}} 0"#, keys.ids()[0]),
        "# TYPE harmony_replay_nonces gauge",
    ] {
        assert!(has(&text, line), "{line} is not in\n{text}");
    }
    assert!(!text.contains("harmony_store") && !other.metrics().contains("harmony_proofs"));
    assert!(has(&shared.metrics(), "# TYPE harmony_store_outages_total counter"));
    let manual = ["docs/monitoring.md", "docs/store.md"]
        .map(|page| std::fs::read_to_string(repository(page)).unwrap());
    for line in harmony_verifier::metrics().lines().filter(|line| !line.starts_with('#')) {
        let name = line.split(['{', ' ']).next().unwrap();
        assert!(harmony_verifier::metrics().contains(&format!("# HELP {name} ")));
        assert!(manual.iter().any(|page| page.contains(name)), "{name} is not in the manual");
    }

    drop(shared);
    let is_gone = async || !harmony_verifier::metrics().contains("harmony_store");
    eventually(Duration::from_secs(30), "the store's series end with it", is_gone).await;
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();
    for (limiter, emails) in [(&one, &["a", "b"][..]), (&other, &["c"])] {
        for email in emails {
            limiter.budget("login").unwrap().charge(Email(email)).await.unwrap();
        }
    }
    let admitted =
        r#"harmony_budget_decisions_total{budget="login",outcome="admitted",shadow="false"}"#;
    assert!(has(&one.metrics(), &format!("{admitted} 2")));
    let agree = async || {
        let (ours, theirs) = (harmony_verifier::metrics(), recorder.render());
        has(&ours, r#"harmony_budget_counters{budget="login",table="keys"} 3"#)
            && lines(&ours) == lines(&theirs)
    };
    eventually(Duration::from_secs(30), "a late recorder shows the same as our text", agree).await;
    assert!(has(&recorder.render(), &format!("{admitted} 3")));
    assert!(has(&recorder.render(), r#"harmony_budget_capacity{budget="login",table="keys"} 15"#));
}
