//! Any bytes, as the body of each call to the budget API: nothing panics, a call that is accepted
//! means what its JSON says, and only a real receipt refunds anything.

#![no_main]

#[path = "../../cli/src/api/call.rs"]
mod call;

use std::pin::pin;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use call::{Charge, Device, Refund, Selection, parse};
use harmony_verifier::testing::ManualClock;
use harmony_verifier::{DeviceCookie, Limiter, Policy, ReceiptSealer, Subject};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

static LIMITER: LazyLock<Limiter> = LazyLock::new(|| {
    let policy = "budgets.a = { limit = 8, per = '1m', burst = 7, tiers.pro.limit = 80 }";
    let builder = Limiter::builder(Policy::from_toml(policy).unwrap());
    builder.clock(ManualClock::new().clock()).build().unwrap()
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let sealer = ReceiptSealer::new(LIMITER.clone(), &[7; 32]);
    let refunds = |text: &str| {
        pin!(sealer.refund(text)).poll(&mut Context::from_waker(Waker::noop())) == Poll::Ready(true)
    };
    faithful::<Device>(body);
    faithful::<Selection>(body);
    assert!(faithful::<Refund>(body).is_none_or(|call| !refunds(&call.receipt)));

    let Some(call) = faithful::<Charge>(body) else { return };
    DeviceCookie::parse(call.device.as_deref().unwrap_or_default());
    let (Ok(budget), Ok(account)) =
        (LIMITER.budget(&call.budget), call.subject.verified(call.tier.as_deref()))
    else {
        return;
    };
    let subject = account.as_ref().map_or(call.subject.subject(), Subject::from);
    let cost = call.cost.unwrap_or(1);
    let charged = budget.local().charge_cost(subject, cost);
    assert_eq!(charged.is_ok(), cost <= 8);
    if let Ok(receipt) = charged {
        let text = sealer.seal(&budget, receipt);
        assert_eq!((refunds(&text), refunds(&text)), (cost > 0, false));
    }
    assert_eq!(budget.local().peek(subject).remaining(), 8);
});

/// The call, if the body is one. No key is then ignored, invented or read as another value.
fn faithful<Call: Serialize + DeserializeOwned>(body: &[u8]) -> Option<Call> {
    let call = parse(body).ok()?;
    let [sent, read] =
        [serde_json::from_slice(body).unwrap(), json!(call)].map(|mut json: Value| {
            json.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            if let Some(cost) = json.get_mut("cost") {
                *cost = json!(cost.as_f64());
            }
            if let Some(address) = json.pointer_mut("/subject/address") {
                *address = json!(address.as_str().unwrap().parse::<std::net::IpAddr>().unwrap());
            }
            json
        });
    assert_eq!(sent, read);
    Some(call)
}
