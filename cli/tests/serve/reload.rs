//! SIGHUP and `--watch-policy`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use harmony_tests::eventually;
use serde_json::json;
use tokio::task::JoinSet;

use crate::service::{A, B, PATIENCE, POLICY, Service, status};

const APPLIED: &str = "the policy was reloaded";
const REFUSED: &str = "the policy was not reloaded";

/// Waits until so many reloads have been applied and refused.
async fn reloads(service: &Service, counts: [usize; 2]) {
    let logged = || [APPLIED, REFUSED].map(|line| service.process.output().matches(line).count());
    eventually(PATIENCE, "the reload is logged", async || logged() == counts).await;
}

#[tokio::test]
async fn a_hundred_reloads_under_load_lose_nothing() {
    const TIGHT: u64 = 60;
    const WIDE: u64 = 1_000_000;
    // The budgets change places, one has new numbers each time, and one comes and goes.
    let policy = |round: u64| {
        let mut budgets = [
            format!("tight = {{ limit = {TIGHT}, per = '1h', routes = ['POST /tight'] }}"),
            format!("wide = {{ limit = {}, per = '1h', routes = ['POST /wide'] }}", WIDE + round),
            format!("passing-{round} = {{ limit = {WIDE}, per = '1h', routes = ['POST /wide'] }}"),
        ];
        budgets.rotate_left(round as usize % 3);
        format!("{}[budgets]\n{}", &POLICY[..POLICY.find("[budgets").unwrap()], budgets.join("\n"))
    };
    let service = Arc::new(Service::with_api("backend", &policy(0)).await);
    let is_over = Arc::new(AtomicBool::new(false));
    let load = ["tight", "wide"].into_iter().flat_map(|budget| [(budget, false), (budget, true)]);
    let load = load.map(|(budget, by_api)| {
        let (service, is_over) = (Arc::clone(&service), Arc::clone(&is_over));
        async move {
            let mut statuses = Vec::new();
            while !is_over.load(Relaxed) || statuses.len() <= TIGHT as usize {
                let charge = json!({ "budget": budget, "subject": { "address": A } });
                statuses.push(match by_api {
                    true => service.call("charge", charge).await.0,
                    false => status(service.check(A, &format!("/{budget}"))).await,
                });
            }
            (budget, statuses)
        }
    });
    let load: JoinSet<_> = load.collect();

    let mut counts = [0, 0];
    for round in 1..=100 {
        let (text, outcome) = match round % 8 {
            1 => (policy(round).replace("limit", "limt"), 1),
            3 => (String::new(), 1),
            5 => (policy(round) + "\n[store]\nurl = 'redis://127.0.0.1:0'\nprefix = 'new'", 1),
            _ => (policy(round), 0),
        };
        fs::write(&service.policy, text).unwrap();
        service.process.signal("HUP");
        counts[outcome] += 1;
        reloads(&service, counts).await;
    }
    is_over.store(true, Relaxed);

    let load = load.join_all().await;
    let answers = |name| load.iter().filter(move |it| it.0 == name).flat_map(|it| it.1.clone());
    assert!(
        answers("wide").all(|it| it == 200) && answers("tight").all(|it| it == 200 || it == 429)
    );
    assert_eq!(answers("tight").filter(|&it| it == 200).count() as u64, TIGHT);
    let budgets =
        service.ok("peek", json!({ "subject": { "address": A } })).await["budgets"].take();
    assert_eq!(budgets["wide"]["remaining"], WIDE + 100 - answers("wide").count() as u64);
    let refused = format!("harmony_serve_reloads_total{{outcome=\"refused\"}} {}\n", counts[1]);
    assert!(service.metrics().await.contains(&refused));
}

#[tokio::test]
async fn a_watched_policy_takes_effect_and_a_bad_one_is_reported_once() {
    let service = Service::edge(POLICY, &["--watch-policy"]).await;
    let unwatched = Service::edge(POLICY, &[]).await;
    let tighter = POLICY.replace("limit = 2", "limit = 1");
    fs::write(&unwatched.policy, &tighter).unwrap();
    assert_eq!(status(service.check(A, "/login")).await, 200);

    fs::write(&service.policy, POLICY.replace("limit", "limt")).unwrap();
    reloads(&service, [0, 1]).await;
    assert!(service.process.output().contains("unknown key `limt`"));
    fs::remove_file(&service.policy).unwrap();
    reloads(&service, [0, 2]).await;
    assert_eq!(status(service.check(B, "/login")).await, 200);

    fs::write(&service.policy, &tighter).unwrap();
    reloads(&service, [1, 2]).await;
    assert_eq!(status(service.check(A, "/login")).await, 429);
    for _ in 0..2 {
        assert_eq!(status(unwatched.check(A, "/login")).await, 200);
    }
}

#[tokio::test]
async fn a_receipt_outlives_a_reload() {
    let service = Service::with_api("edge", POLICY).await;
    let call = json!({ "budget": "login", "subject": { "address": A } });
    let receipt = service.ok("charge", call.clone()).await["receipt"].take();
    service.ok("charge", call.clone()).await;
    fs::write(&service.policy, POLICY.replace("limit = 2", "limit = 5")).unwrap();
    service.process.signal("HUP");
    reloads(&service, [1, 0]).await;
    assert_eq!(service.ok("refund", json!({ "receipt": receipt })).await["refunded"], true);
    assert_eq!(service.ok("peek", call).await["budgets"]["login"]["remaining"], 4);
}
