//! The leaky bucket beside the real `limit_req … nodelay`.

use std::fs;
use std::process::Command;
use std::time::Duration;

use harmony_budget::testing::ManualClock;
use harmony_budget::{BudgetRule, Limiter, Policy, Subject};
use harmony_tests::{Process, client, eventually, free_port};

/// Whole requests a second and a burst. nginx rounds rates per minute, and we do not.
const BUCKETS: [(u32, u32); 4] = [(1, 0), (2, 3), (30, 60), (7, 1)];

/// nginx's clock cannot be injected, so it runs in real time and logs when it took each
/// request. Our bucket then gets the same requests at the same times.
#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn a_bucket_admits_what_nginx_admits() {
    let (folder, port) = (tempfile::tempdir().unwrap(), free_port());
    let (mut zones, mut locations) = (String::new(), String::new());
    for (n, (rate, burst)) in BUCKETS.iter().enumerate() {
        let burst = if *burst == 0 { String::new() } else { format!("burst={burst}") };
        zones += &format!("limit_req_zone $server_port zone=z{n}:32k rate={rate}r/s;");
        // Not `return`, which answers before any limit applies.
        locations +=
            &format!("location = /{n} {{ limit_req zone=z{n} {burst} nodelay; empty_gif; }}");
    }
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path tmp;"));
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ {} {zones} log_format times '$uri $msec $status'; access_log access.log times;
                 server {{ listen 127.0.0.1:{port}; {locations} }} }}",
        temporary.concat()
    );
    fs::write(folder.path().join("nginx.conf"), configuration).unwrap();
    let mut command = Command::new("nginx");
    command.arg("-p").arg(folder.path()).args(["-c", "nginx.conf", "-e", "error.log"]);
    let _nginx = Process::listening(&mut command, port).await;

    let (client, mut sent) = (client(), 0);
    for (pause_ms, requests) in [(0, 70), (130, 9), (420, 20), (1_100, 40), (50, 3), (700, 30)] {
        tokio::time::sleep(Duration::from_millis(pause_ms)).await;
        for n in (0..BUCKETS.len()).cycle().take(requests * BUCKETS.len()) {
            client
                .get(format!("http://127.0.0.1:{port}/{n}"))
                .send()
                .await
                .unwrap()
                .bytes()
                .await
                .unwrap();
            sent += 1;
        }
    }
    let log = || fs::read_to_string(folder.path().join("access.log")).unwrap();
    eventually(Duration::from_secs(10), "all is logged", async || log().lines().count() == sent)
        .await;

    for (n, (rate, burst)) in BUCKETS.into_iter().enumerate() {
        let entry = |line: &str| {
            let (time, status) = line.strip_prefix(&format!("/{n} "))?.split_once(' ')?;
            Some((time.replace('.', "").parse::<u64>().unwrap(), status == "200"))
        };
        let theirs: Vec<_> = log().lines().filter_map(entry).collect();
        assert!(theirs.iter().filter(|(_, admitted)| *admitted).count() > burst as usize + 1);
        assert!(theirs.iter().any(|(_, admitted)| !admitted));
        compare(BudgetRule::new(rate, Duration::from_secs(1)).burst(burst), &theirs);
    }
}

/// nginx logs by one clock and limits by another, so the two may be a tick apart. Each verdict
/// must therefore be the one that our bucket gives for some time within a tick of the log's.
fn compare(rule: BudgetRule, theirs: &[(u64, bool)]) {
    const TICK_MS: u64 = 12;
    let time = ManualClock::new();
    let limiter = Limiter::builder(Policy::new().budget("b", rule.clone())).clock(time.clock());
    let (budget, key) = (limiter.build().unwrap().budget("b").unwrap(), Subject::Other("key"));
    let go_to = |ms: u64| {
        time.advance(Duration::from_millis(ms.saturating_sub(time.clock().monotonic_ms())))
    };
    for (index, &(logged, admitted)) in theirs.iter().enumerate() {
        let at = logged - theirs[0].0 + TICK_MS;
        // Too early for us to admit what nginx refused; late enough to admit what it admitted.
        go_to(if index == 0 { at } else { at - TICK_MS });
        if admitted && budget.local().peek(key).remaining() == 0 {
            (at - TICK_MS..=at + TICK_MS)
                .take_while(|_| budget.local().peek(key).remaining() == 0)
                .for_each(go_to);
        }
        assert_eq!(
            budget.local().charge(key).is_ok(),
            admitted,
            "request {index} at {at} ms: {rule:?}"
        );
    }
}
