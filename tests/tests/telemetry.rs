//! Logs, metrics and `Debug` say what an operator needs, and nothing secret. Alone in its file,
//! since the logger and the recorder are global.

use std::fmt::Write;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::routing::post;
use harmony_proof::Key;
use harmony_signer::{AdmitLayer, Admitted, Backend, Signer};
use harmony_tests::{Logs, client, eventually, serve};
use harmony_verifier::testing::{ManualClock, TestBff, admitted, request_from};
use harmony_verifier::{
    Account, Email, HEADER, Keys, Limiter, Payer, Policy, Refusal, RequestHead, StoreRule, Subject,
    Verifier, VerifyLayer, Visitor,
};
use metrics_exporter_prometheus::PrometheusBuilder;

const EMAIL: &str = "secret.person@example.org";
const POLICY: &str = "
    budgets.login = { limit = 100, per = '1h', routes = ['POST /login'] }
    budgets.trial = { limit = 1, per = '1h', routes = ['POST /login'], shadow = true }
    budgets.emails = { limit = 2, per = '1h', capacity = 1 }
";

#[tokio::test]
async fn telemetry_is_complete_and_holds_no_secret() {
    let logs = Logs::capture();
    let (time, key, file) =
        (ManualClock::new(), Key::generate(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, &*key.expose_hex()).unwrap();
    let keys = Keys::from_file(file.path()).unwrap();
    let limiter =
        Limiter::builder(Policy::from_toml(POLICY).unwrap()).clock(time.clock()).build().unwrap();
    let verifier = Verifier::new(keys.clone(), limiter.clone());
    // After the limiter and the verifier, as an application might.
    let recorder = PrometheusBuilder::new().install_recorder().unwrap();

    let debugged = Arc::new(Mutex::new(String::new()));
    let (emails, notes) = (limiter.budget("emails").unwrap(), Arc::clone(&debugged));
    let login = async move |visitor: Visitor, request: Request| {
        let charge = emails.charge(Email(EMAIL)).await;
        writeln!(notes.lock().unwrap(), "{visitor:?} {request:?} {charge:?} {emails:?}").unwrap();
        charge.map(drop) as Result<(), Refusal>
    };
    let verify = VerifyLayer::from(verifier.clone());
    let backend_at = serve(Router::new().route("/login", post(login)).layer(verify.clone())).await;

    let signer = Signer::new(keys.clone()).clock(time.clock());
    let destination = harmony_signer::Destination::new(&format!("http://{backend_at}")).unwrap();
    let backend = Backend::with(destination, signer.clone(), reqwest::Client::builder()).unwrap();
    let backend = backend.attest(["POST /login"]).unwrap();
    let relay = async |visitor: Admitted, State(backend): State<Backend>| {
        backend.post("/login", &visitor).relay().await
    };
    let front = Limiter::new(
        Policy::from_toml("budgets.front = { limit = 9, per = '1h', default = true }").unwrap(),
    );
    let admit = AdmitLayer::new(front.unwrap());
    let bff_at = serve(
        Router::new().route("/", post(relay)).with_state(backend.clone()).layer(admit.clone()),
    )
    .await;

    for _ in 0..3 {
        client().post(format!("http://{bff_at}/")).send().await.unwrap();
    }
    let (visitor, stranger) = (admitted("203.0.113.7"), TestBff::new(time.clock()));
    let good = signer.proof(&visitor, "POST", "/login").unwrap();
    time.step_wall(9_000);
    let ahead = signer.proof(&visitor, "POST", "/login").unwrap();
    time.step_wall(-9_000);
    let proofs = [
        good.clone(),
        good.clone(),
        format!("{} {EMAIL}", good.to_str().unwrap()).parse().unwrap(),
        stranger.valid("203.0.113.7", "POST", "/login"),
        signer.proof(&visitor, "POST", "/api/login").unwrap(),
        ahead,
    ];
    for proof in &proofs {
        let request = client().post(format!("http://{backend_at}/login")).header(HEADER, proof);
        request.send().await.unwrap();
    }
    let emails = limiter.budget("emails").unwrap();
    let full = emails.charge(Subject::ApiKey(EMAIL)).await.unwrap_err();
    assert!(signer.proof(&visitor, "POST", "/with space").is_none());
    for _ in 0..2 {
        limiter
            .plan(&RequestHead::new("POST", "/login"))
            .apply_local(Payer::UnknownAddress)
            .unwrap_err();
    }

    fs::write(&file, &key.expose_hex()[1..]).unwrap();
    let reported = async || {
        logs.text().contains("has 63 hex digits") && recorder.render().contains("skew_seconds 9\n")
    };
    eventually(Duration::from_secs(10), "the bad file and the gauges are reported", reported).await;
    assert_eq!(keys.ids(), [key.id()]);

    let (id, metrics) = (key.id(), recorder.render());
    for line in [
        r#"harmony_proofs_total{outcome="attested",reason="none"} 4"#,
        r#"harmony_proofs_total{outcome="direct",reason="replayed"} 1"#,
        r#"harmony_proofs_total{outcome="direct",reason="unknown_key"} 1"#,
        &format!(r#"harmony_attested_total{{key_id="{id}"}} 4"#),
        r#"harmony_signer_calls_total{outcome="signed"} 6"#,
        r#"harmony_signer_calls_total{outcome="unfit"} 1"#,
        r#"harmony_budget_decisions_total{budget="login",outcome="admitted",shadow="false"} 9"#,
        r#"harmony_budget_decisions_total{budget="login",outcome="address_unknown",shadow="false"} 2"#,
        r#"harmony_budget_decisions_total{budget="trial",outcome="rate_limited",shadow="true"} 7"#,
        r#"harmony_budget_decisions_total{budget="emails",outcome="over_capacity",shadow="false"} 1"#,
        r#"harmony_budget_counters{budget="login",table="addresses"} 2"#,
        r#"harmony_budget_capacity{budget="emails",table="keys"} 1"#,
        "harmony_replay_nonces 4",
        "harmony_replay_capacity 1048576",
    ] {
        assert!(metrics.lines().any(|rendered| rendered == line), "{line} is not in\n{metrics}");
    }
    for chosen_by_callers in ["203.0.113.7", "/login", &stranger.keys().ids()[0].to_string()] {
        assert!(!metrics.contains(chosen_by_callers));
    }
    assert!(logs.text().contains(&format!("keys in force signing={id}")));
    for once in [
        "is not among",
        "signed for",
        "9 s ahead",
        "raise the budget's",
        "without a proof",
        "is unknown",
        "last good keys",
    ] {
        assert_eq!(logs.warnings().iter().filter(|line| line.contains(once)).count(), 1, "{once}");
    }

    let late = signer.proof(&visitor, "POST", "/login").unwrap();
    time.step_wall(61_500);
    verifier.attest_local([late], "POST", "/login").unwrap_err();
    let lags = async || recorder.render().contains("harmony_clock_skew_seconds -61.5\n");
    eventually(Duration::from_secs(10), "a lagging signer shows", lags).await;

    let next = Key::generate();
    keys.replace(&next.expose_hex()).unwrap();
    let proof = signer.proof(&visitor, "POST", "/login").unwrap();
    verifier.attest_local([proof], "POST", "/login").unwrap();
    let by_next_key = format!("harmony_attested_total{{key_id=\"{}\"}} 1\n", next.id());
    assert!(recorder.render().contains(&by_next_key));
    keys.replace(&key.expose_hex()).unwrap();

    let (account, store) =
        (Account::verified(EMAIL), StoreRule::new("redis://:hunter2@127.0.0.1", "p"));
    let mut request = request_from("127.0.0.1", "POST", "/login").body(()).unwrap();
    signer.sign(&mut request, &visitor);
    let everything = format!(
        "{} {metrics} {} {:#?} {:#?} {:#?}",
        logs.text(),
        debugged.lock().unwrap(),
        (&key, &keys, &signer, &backend, &verifier, &verify, &admit, &limiter, &stranger, &request),
        (
            Email(EMAIL),
            RequestHead::new("GET", "/?secret.person").account(Some(&account)),
            full,
            emails.local(),
            limiter.plan(&RequestHead::new("GET", "/"))
        ),
        (
            Limiter::builder(Policy::new().store(store)),
            Verifier::builder(keys.clone(), limiter.clone()),
            backend.post("/login", &visitor).header(HEADER, good.to_str().unwrap()),
            verifier.verify_local(&mut request.clone().into_parts().0),
        ),
    );
    let key_bytes = format!(
        "{:?}",
        (0..4)
            .map(|n| u8::from_str_radix(&key.expose_hex()[2 * n..][..2], 16).unwrap())
            .collect::<Vec<_>>()
    );
    let nonces_and_macs = proofs
        .iter()
        .flat_map(|proof| proof.to_str().unwrap().split(' ').filter(|field| field.len() >= 24));
    let secrets = [
        &key.expose_hex()[8..40],
        key_bytes.trim_matches(['[', ']']),
        "secret.person",
        "hunter2",
        &format!("v1 {id}"),
    ]
    .map(String::from);
    let compact = everything.split_whitespace().collect::<Vec<_>>().join(" ");
    for secret in secrets.iter().map(String::as_str).chain(nonces_and_macs) {
        assert!(!compact.contains(secret), "{secret} leaked");
    }
}
