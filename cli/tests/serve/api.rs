//! The budget API.

use std::fs;
use std::process::Command;

use harmony_tests::{Process, client, eventually, repository};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::service::{
    A, PATIENCE, PROGRAM, Redis, Service, TOKEN, TOKEN_VARIABLE, file_with, serve, status,
};
use crate::wire::{raw_status, until_closed};

pub(crate) const POLICY: &str = r#"
    address = { header = "x-forwarded-for", trusted_proxies = ["127.0.0.1"] }
    [budgets]
    login = { limit = 2, per = "15m", count = "failures", block = "1h", routes = ["POST /login"] }
    page = { limit = 9, per = "15m", routes = ["POST /login", "POST /page"] }
    email = { limit = 3, per = "15m" }
    calls = { limit = 2, per = "1d", burst = 1, tiers.pro = { limit = 50, burst = 49 } }
"#;

fn ada() -> Value {
    json!({ "budget": "email", "subject": { "email": "ada@example.org" } })
}

fn with(mut call: Value, key: &str, value: impl Into<Value>) -> Value {
    call[key] = value.into();
    call
}

async fn remaining(service: &Service) -> Value {
    service.ok("peek", ada()).await["budgets"]["email"]["remaining"].take()
}

async fn refunds(service: &Service, receipt: &Value) -> bool {
    service.ok("refund", json!({ "receipt": receipt })).await["refunded"].as_bool().unwrap()
}

#[tokio::test]
async fn a_charge_is_counted_or_refused_as_in_a_handler() {
    let service = Service::with_api("backend", POLICY).await;
    let paid = service.ok("charge", with(ada(), "cost", 2)).await;
    assert_eq!([&paid["limit"], &paid["remaining"], &paid["reset"]], [3, 1, 900]);
    assert_eq!(service.call("charge", with(ada(), "cost", 2)).await.0, 429);
    service.ok("charge", with(ada(), "subject", json!({ "email": " \u{c1}da@example.org" }))).await;

    let charge = service.api("charge").bearer_auth(TOKEN).header("accept-language", "fr");
    let refused = charge.json(&ada()).send().await.unwrap();
    assert_eq!(refused.status(), 429);
    let headers = refused.headers();
    assert!(headers.contains_key("retry-after") && !headers.contains_key("ratelimit-limit"));
    assert!(refused.text().await.unwrap().contains("Trop de tentatives"));

    for kind in ["address", "email", "account", "api_key", "tenant", "challenge", "other"] {
        let paid = service.ok("charge", with(ada(), "subject", json!({ kind: A }))).await;
        assert_eq!(paid["remaining"], 2, "{kind}");
    }
    for kind in ["account", "api_key"] {
        let call = json!({ "budget": "calls", "subject": { kind: "k" } });
        assert_eq!(service.ok("charge", call.clone()).await["remaining"], 1);
        let pro = with(call, "tier", "pro");
        assert_eq!(service.ok("charge", pro.clone()).await["remaining"], 48);
        assert_eq!(service.ok("peek", pro).await["budgets"]["calls"]["limit"], 50);
    }
}

#[tokio::test]
async fn strangers_cannot_lock_a_known_device_out() {
    for role in ["backend", "edge"] {
        let service = Service::with_api(role, POLICY).await;
        let device =
            async |email| service.ok("device", json!({ "email": email })).await["device"].take();
        let (hers, look_alikes) =
            (device("Ada@example.org").await, device("\u{e1}da@example.org").await);
        service.ok("charge", with(ada(), "cost", 3)).await;
        for stranger in [look_alikes, json!("junk"), json!(""), Value::Null] {
            assert_eq!(service.call("charge", with(ada(), "device", stranger)).await.0, 429);
        }
        let paid = service.ok("charge", with(ada(), "device", hers)).await;
        let peek = async || service.ok("peek", ada()).await["budgets"]["email"].take();
        assert_eq!(peek().await["known_devices"]["remaining"], 2);
        assert!(refunds(&service, &paid["receipt"]).await);
        assert_eq!(
            (peek().await.get("known_devices"), remaining(&service).await),
            (None, json!(0))
        );
    }
}

#[tokio::test]
async fn a_receipt_works_once_and_only_where_it_was_counted() {
    let (one, other) =
        (Service::with_api("edge", POLICY).await, Service::with_api("edge", POLICY).await);
    for service in [&one, &other] {
        service.ok("charge", ada()).await;
    }
    let receipt = one.ok("charge", ada()).await["receipt"].take();
    let text = receipt.as_str().unwrap();
    for forged in ["", "é", &text[2..], &text.replace('0', "1"), &format!("{text}00")] {
        assert!(!refunds(&one, &json!(forged)).await);
    }
    assert!(!refunds(&other, &receipt).await);
    assert_eq!([refunds(&one, &receipt).await, refunds(&one, &receipt).await], [true, false]);
    assert_eq!([remaining(&one).await, remaining(&other).await], [2, 2]);
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_receipt_works_once_among_replicas() {
    let redis = Redis::start().await;
    let policy = POLICY.to_owned() + &redis.table("test");
    let mut replicas = Vec::new();
    for _ in 0..3 {
        replicas.push(Service::with_api("backend", &policy).await);
    }
    let issuer = replicas.pop().unwrap();
    for budget in ["email", "calls"] {
        let call = with(ada(), "budget", budget);
        let left = issuer.ok("charge", call.clone()).await["remaining"].take();
        let refund = json!({ "receipt": issuer.ok("charge", call.clone()).await["receipt"] });
        let race = replicas.iter().cycle().take(20).map(|it| it.api("refund").bearer_auth(TOKEN));
        let race: JoinSet<_> = race
            .map(|request| request.json(&refund).send())
            .map(|answer| async { answer.await.unwrap().json::<Value>().await.unwrap() })
            .collect();
        assert_eq!(race.join_all().await.iter().filter(|it| it["refunded"] == true).count(), 1);
        assert!(!refunds(&issuer, &refund["receipt"]).await);
        assert_eq!(issuer.ok("peek", call).await["budgets"][budget]["remaining"], left);
    }
}

#[tokio::test]
async fn check_gives_a_receipt_for_failures_budgets_when_the_api_is_on() {
    let receipt = async |service: &Service, path| {
        let response = service.check(A, path).send().await.unwrap();
        assert_eq!(response.status(), 200);
        response.headers().get("x-harmony-visitor-receipt").map(|it| json!(it.to_str().unwrap()))
    };
    assert_eq!(receipt(&Service::edge(POLICY, &[]).await, "/login").await, None);

    let service = Service::with_api("backend", POLICY).await;
    assert_eq!(receipt(&service, "/page").await, None);
    for _ in 0..3 {
        assert!(refunds(&service, &receipt(&service, "/login").await.unwrap()).await);
    }
    let budgets =
        service.ok("peek", json!({ "subject": { "address": A } })).await["budgets"].take();
    assert_eq!([&budgets["login"]["remaining"], &budgets["page"]["remaining"]], [2, 5]);
}

#[tokio::test]
async fn nothing_is_done_or_read_without_the_token() {
    let service = Service::with_api("backend", POLICY).await;
    let wrong = ["", &TOKEN[1..], &TOKEN.to_uppercase(), &format!("{TOKEN}x")];
    let wrong = wrong.map(|token| format!("Bearer {token}"));
    for verb in ["charge", "refund", "device", "peek", "reset", "other"] {
        let call = || service.api(verb).json(&ada());
        assert_eq!(status(call()).await, 401);
        assert_eq!(status(call().bearer_auth(TOKEN).bearer_auth("second")).await, 401);
        for line in wrong.iter().chain(&[TOKEN.into(), format!("Basic  {TOKEN}")]) {
            assert_eq!(status(call().header("authorization", line)).await, 401, "{line}");
        }
    }
    let unsent = "POST /v1/charge HTTP/1.1\r\ncontent-length: 100\r\n\r\n";
    assert_eq!(raw_status("127.0.0.1", service.api_address(), unsent).await, 401);
    // Each listener has only its own paths.
    let misplaced = client().post(service.url("/v1/charge")).bearer_auth(TOKEN).json(&ada());
    assert_eq!(status(misplaced).await, 404);
    assert_eq!(status(client().post(service.api_url() + "/check").bearer_auth(TOKEN)).await, 404);
    assert_eq!(remaining(&service).await, 3);
    assert!(!service.process.output().contains(TOKEN));
}

#[tokio::test]
async fn the_token_is_long_and_may_be_in_a_file() {
    let (file, policy) = (file_with(&format!("{TOKEN}\n")), file_with(POLICY));
    let command = || {
        let mut command = serve(Command::new(PROGRAM), "backend");
        command.args(["--api-listen", "127.0.0.1:0"]);
        command
    };
    let mut by_file = command();
    let keyless =
        Service::start(by_file.env(format!("{TOKEN_VARIABLE}_FILE"), file.path()), POLICY).await;
    let (status, answer) = keyless.call("device", json!({ "email": "a" })).await;
    assert_eq!((status, &answer["code"]), (503, &json!("no_key")));

    let output = command()
        .env(TOKEN_VARIABLE, &TOKEN[1..])
        .arg("--policy")
        .arg(policy.path())
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(said.contains("32 or more") && !said.contains(&TOKEN[1..]), "{said}");
}

#[tokio::test]
async fn a_bad_body_is_400_with_the_cause() {
    let service = Service::with_api("edge", POLICY).await;
    let subject = |subject| with(ada(), "subject", subject).to_string();
    for (body, cause) in [
        (String::new(), "JSON object"),
        (r#"["email", { "email": "ada@example.org" }, 1, null, null]"#.into(), "JSON object"),
        (format!(r#"{{"subject":{}"#, "[".repeat(10_000)), "column"),
        (format!("{}{{}}", ada()), "trailing characters"),
        (r#"{"budget":"email","budget":"page"}"#.into(), "duplicate field `budget`"),
        (r#"{"budget":"email"}"#.into(), "missing field `subject`"),
        (with(ada(), "costs", 2).to_string(), "unknown field `costs`"),
        (with(ada(), "cost", 1.5).to_string(), "a whole number"),
        (with(ada(), "cost", -1).to_string(), "a whole number"),
        (with(ada(), "cost", 1_u64 << 32).to_string(), "a whole number"),
        (with(ada(), "budget", "emial").to_string(), "no budget is named \"emial\""),
        (with(ada(), "tier", "pro").to_string(), "has a tier"),
        (
            with(json!({ "budget": "email", "subject": { "tenant": "t" } }), "device", "d")
                .to_string(),
            "has a device",
        ),
        (subject(json!({})), "exactly one"),
        (subject(json!({ "email": "ada@example.org", "tenant": "t" })), "exactly one"),
        (subject(json!({ "phone": "1" })), "exactly one"),
        (subject(json!({ "address": "example.org" })), "IP address"),
    ] {
        let response = service.api("charge").bearer_auth(TOKEN).body(body).send().await.unwrap();
        assert_eq!(response.status(), 400, "{cause}");
        let answer: Value = response.json().await.unwrap();
        assert!(answer["message"].as_str().unwrap().contains(cause), "{cause}: {answer}");
    }
    assert_eq!(remaining(&service).await, 3);
}

#[tokio::test]
async fn a_large_or_slow_body_is_not_waited_for() {
    let mut command = serve(Command::new(PROGRAM), "edge");
    command.args(["--api-listen", "127.0.0.1:0", "--idle-timeout", "2s"]);
    let service = Service::start(command.env(TOKEN_VARIABLE, TOKEN), POLICY).await;
    let head = format!("POST /v1/charge HTTP/1.1\r\nauthorization: bearer {TOKEN}\r\n");
    let send =
        |rest: String| raw_status("127.0.0.1", service.api_address(), format!("{head}{rest}"));
    let padded = |bytes: usize| format!("{:bytes$}", ada().to_string());

    assert_eq!(send(format!("content-length: 16384\r\n\r\n{}", padded(16_384))).await, 200);
    assert_eq!(send("content-length: 16385\r\n\r\n".into()).await, 413);
    let endless = format!("transfer-encoding: chunked\r\n\r\nffffff\r\n{}", padded(16_385));
    assert_eq!(send(endless).await, 413);

    let mut slow = TcpStream::connect(service.api_address()).await.unwrap();
    slow.write_all(format!("{head}content-length: 100\r\n\r\n{{").as_bytes()).await.unwrap();
    assert_eq!(until_closed(&mut slow).await, b"");
}

#[tokio::test]
async fn peek_and_reset_claim_nothing_while_the_store_is_down() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let store =
        format!("[store]\nurl = 'redis://{}'\nprefix = 'test'", silent.local_addr().unwrap());
    let service = Service::with_api("edge", &(POLICY.to_owned() + &store)).await;
    // Charges carry on in memory, and so do their refunds.
    assert!(refunds(&service, &service.ok("charge", ada()).await["receipt"]).await);
    for verb in ["peek", "reset"] {
        let (status, answer) = service.call(verb, ada()).await;
        assert_eq!((status, &answer["code"]), (503, &json!("store_unavailable")));
    }
}

#[tokio::test]
#[ignore = "needs schemathesis: run scripts/test"]
async fn the_server_keeps_to_its_openapi_file() {
    let service = Service::with_api("backend", POLICY).await;
    // Names that exist, or nearly every call would end at the name.
    let description = fs::read_to_string(repository("docs/openapi.yaml")).unwrap();
    let named = description.replace("login-email", "email").replace(
        "Budget: { type: string,",
        "Budget: { type: string, enum: [login, page, email, calls],",
    );
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("openapi.yaml"), named).unwrap();
    let settings = "checks.positive_data_acceptance.expected-statuses = [200, 401, 429]";
    fs::write(folder.path().join("schemathesis.toml"), settings).unwrap();

    let mut run = Command::new("schemathesis");
    run.args(
        "run openapi.yaml --checks all --seed 1 --max-examples 30 --suppress-health-check all"
            .split(' '),
    );
    run.args(["--url", &service.api_url(), "--header", &format!("Authorization: Bearer {TOKEN}")]);
    let mut run =
        Process::start(run.current_dir(&folder).env("NO_PROXY", "*").env("no_proxy", "*"));
    eventually(10 * PATIENCE, "schemathesis ends", async || run.exit_status().is_some()).await;
    assert!(run.exit_status().unwrap().success());
    assert!(run.output().contains("Tested: 5"));
}
