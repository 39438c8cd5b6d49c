//! The published vectors, which an independent implementation made.

use harmony_proof::{Claim, Keys, ManualClock, Timestamp};
use harmony_verifier::{Limiter, Policy, Verifier};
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
    assert_eq!(cases.len(), 3);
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
fn verifying() {
    let Value::Array(cases) = vectors("verify") else { panic!("a list") };
    assert_eq!(cases.len(), 27);
    for case in &cases {
        // The verifier started two minutes earlier, so that its horizon is not in question.
        let time = ManualClock::new();
        time.step_wall(case["now_ms"].as_i64().unwrap() - time.clock().wall().0 - 120_000);
        let limiter = Limiter::builder(Policy::new()).clock(time.clock()).build().unwrap();
        let verifier = Verifier::new(Keys::parse(&texts(case, "keys").join(",")).unwrap(), limiter);
        time.step_wall(120_000);

        let outcome = verifier.attest_local(
            texts(case, "headers"),
            text(case, "method"),
            text(case, "route"),
        );
        let result = match outcome {
            Ok(address) => json!({ "attested": true, "address": address }),
            Err(reason) => json!({ "attested": false, "reason": reason.code() }),
        };
        assert_eq!(result, case["result"], "{}", case["name"]);
    }
}
