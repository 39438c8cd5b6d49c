//! The published vectors, which an independent implementation made.

use std::net::IpAddr;

use axum::{Json, Router};
use harmony_proof::{Claim, DeviceToken, HEADER, Keys, Login, ManualClock, Timestamp};
use harmony_tests::{client, serve};
use harmony_verifier::{Limiter, Policy, Verifier};
use http::HeaderMap;
use serde_json::{Value, json};

fn vectors(kind: &str) -> Value {
    serde_json::from_str::<Value>(include_str!("../../vectors.json")).unwrap()[kind].take()
}

fn text<'a>(case: &'a Value, key: &str) -> &'a str {
    case[key].as_str().unwrap()
}

fn texts<'a>(case: &'a Value, key: &str) -> Vec<&'a str> {
    case[key].as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

#[test]
fn key_ids() {
    let Value::Object(cases) = vectors("key_ids") else { panic!("a map") };
    assert_eq!(cases.len(), 2);
    for (key, id) in cases {
        assert_eq!(Keys::parse(&key).unwrap().ids()[0].to_string(), id);
    }
}

#[test]
fn signing() {
    let Value::Array(cases) = vectors("sign") else { panic!("a list") };
    assert_eq!(cases.len(), 5);
    for case in &cases {
        let address = text(case, "address").parse().unwrap();
        let claim = Claim { address, method: text(case, "method"), route: text(case, "route") };
        let (issued, nonce) = (case["issued_ms"].as_i64().unwrap(), text(case, "nonce").parse());
        let keys = Keys::parse(text(case, "key")).unwrap();
        let header = harmony_proof::sign(&keys, claim, Timestamp(issued), nonce.unwrap()).unwrap();
        assert_eq!(header.to_str().unwrap(), text(case, "header"));
    }
}

#[test]
fn key_lists() {
    let Value::Array(cases) = vectors("key_lists") else { panic!("a list") };
    assert_eq!(cases.len(), 3);
    for case in &cases {
        let keys = Keys::parse(&texts(case, "keys").join(",")).ok();
        let ids = keys.map(|keys| keys.ids().iter().map(ToString::to_string).collect::<Vec<_>>());
        assert_eq!(json!(ids), case["ids"], "{}", case["name"]);
    }
}

/// The result of `case` if its header has these lines.
fn verify(case: &Value, lines: impl IntoIterator<Item: AsRef<[u8]>>) -> Value {
    // The verifier started two minutes earlier, so that its horizon is not in question.
    let time = ManualClock::new();
    time.step_wall(case["now_ms"].as_i64().unwrap() - time.clock().wall().0 - 120_000);
    let limiter = Limiter::builder(Policy::new()).clock(time.clock()).build().unwrap();
    let verifier = Verifier::new(Keys::parse(&texts(case, "keys").join(",")).unwrap(), limiter);
    time.step_wall(120_000);

    match verifier.attest_local(lines, text(case, "method"), text(case, "route")) {
        Ok(address) => json!({ "attested": true, "address": address }),
        Err(reason) => json!({ "attested": false, "reason": reason.code() }),
    }
}

#[test]
fn verifying() {
    let Value::Array(cases) = vectors("verify") else { panic!("a list") };
    assert_eq!(cases.len(), 40);
    for case in &cases {
        assert_eq!(verify(case, texts(case, "headers")), case["result"], "{}", case["name"]);
    }
}

#[tokio::test]
async fn verifying_over_http() {
    let Value::Array(cases) = vectors("verify_http") else { panic!("a list") };
    assert_eq!(cases.len(), 6);
    for case in cases {
        let (expected, line) = (case.clone(), texts(&case, "headers")[0].to_owned());
        let answer = async move |headers: HeaderMap| Json(verify(&case, headers.get_all(HEADER)));
        let server = serve(Router::new().fallback(answer)).await;
        let call = client().post(format!("http://{server}/")).header(HEADER, line.as_bytes());
        let result: Value = call.send().await.unwrap().json().await.unwrap();
        assert_eq!(result, expected["result"], "{}", expected["name"]);
    }
}

#[test]
fn counting() {
    let Value::Array(cases) = vectors("counters") else { panic!("a list") };
    assert_eq!(cases.len(), 5);
    for case in &cases {
        // A number, or a list of strings, is written alike in JSON and TOML.
        let settings = case["settings"].as_object().unwrap().iter();
        let settings: String = settings.map(|(key, value)| format!("{key} = {value}\n")).collect();
        let policy = format!("[address]\n{settings}[budgets.any]\nlimit = 100\nper = '1h'");
        let limiter = Limiter::new(Policy::from_toml(&policy).unwrap()).unwrap();
        let budget = limiter.budget("any").unwrap();

        let counters = case["counters"].as_object().unwrap();
        for (charged, counter) in counters {
            let charged: IpAddr = charged.parse().unwrap();
            budget.local().charge(charged).unwrap();
            for (other, its_counter) in counters {
                let left = budget.local().peek(other.parse::<IpAddr>().unwrap()).remaining();
                assert_eq!(left < 100, counter == its_counter, "{charged} and {other}");
            }
            budget.local().reset(charged);
        }
    }
}

#[test]
fn device_tokens() {
    let vectors: Value = serde_json::from_str(include_str!("../../vectors.json")).unwrap();
    let cases = |member: &str| vectors[member].as_array().unwrap();
    let time = |value: &Value| Timestamp(value.as_i64().unwrap());
    fn login(case: &Value) -> Login<'_> {
        Login::new(case["email"].as_str().unwrap()).security_stamp(case["stamp"].as_str().unwrap())
    }
    for case in cases("device_issue") {
        let keys = Keys::parse(case["key"].as_str().unwrap()).unwrap();
        let token = DeviceToken::issue(&keys, login(case), time(&case["issued_ms"])).unwrap();
        assert_eq!(token.expose(), case["token"]);
    }
    let example = cases("device_issue")[0]["token"].as_str().unwrap();
    assert!(include_str!("../../../protocol.md").contains(example));
    for case in cases("device_check") {
        let keys: Vec<_> =
            case["keys"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
        let (keys, now) = (Keys::parse(&keys.join(",")).unwrap(), time(&case["now_ms"]));
        let token = DeviceToken::parse(case["token"].as_str().unwrap());
        let is_known = token.is_some_and(|token| token.is_for(&keys, login(case), now));
        assert_eq!(is_known, case["known"], "{}", case["name"]);
    }
}
