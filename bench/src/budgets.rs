//! One charge, in memory.

use std::net::IpAddr;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use ahash::RandomState;
use governor::RateLimiter;
use harmony_verifier::{Budget, Email};

use crate::inputs::{METHOD, ROUTE, bucket, budget, ipv4, ipv6, picks, proofs, verifier, window};
use crate::peers::{coarse_clock, governor_quota, short};
use crate::report::Row;
use crate::timing::{each, medians};

const BATCH: usize = 100_000;
const ROUNDS: usize = 41;

fn charge(budget: &Budget, addresses: &[IpAddr]) -> f64 {
    each(addresses, |&address| budget.local().charge(address).is_ok())
}

pub(crate) fn rows() -> Vec<Row> {
    let mut rows = Vec::from(against_governor(10_000, ["budget_10k", "budget_10k_stock"], 1.5));
    rows.extend(against_governor(1_000_000, ["budget_1m", "budget_1m_stock"], 1.25));
    rows.extend(other_subjects());
    rows.extend(threads());
    rows
}

/// Our slower algorithm against `governor` as it comes, and with all that we use: keys of 64
/// bits, our hasher, a coarse clock, and the faster of its two maps.
fn against_governor(
    keys: usize,
    [best_row, stock_row]: [&'static str; 2],
    target: f64,
) -> [Row; 2] {
    let (all, window, bucket) = (ipv4(keys), budget(window()), budget(bucket()));
    let (quota, hasher) = (governor_quota(), RandomState::new);
    let sharded = RateLimiter::dashmap_with_clock_and_hasher(quota, coarse_clock(), hasher());
    let locked = RateLimiter::hashmap_with_clock_and_hasher(quota, coarse_clock(), hasher());
    let stock = RateLimiter::keyed(governor_quota());
    let race = |rounds, addresses: &dyn Fn() -> Vec<IpAddr>| {
        medians(
            rounds,
            [
                &mut || charge(&window, &addresses()),
                &mut || charge(&bucket, &addresses()),
                &mut || each(&addresses(), |address| sharded.check_key(&short(address)).is_ok()),
                &mut || each(&addresses(), |address| locked.check_key(&short(address)).is_ok()),
                &mut || each(&addresses(), |address| stock.check_key(address).is_ok()),
            ],
        )
    };
    race(1, &|| all.clone());
    let [window, bucket, sharded, locked, stock] = race(ROUNDS, &|| picks(&all, BATCH));
    [
        Row::time(best_row, window.max(bucket), sharded.min(locked), "governor, tuned")
            .target(target),
        Row::time(stock_row, window.max(bucket), stock, "governor, as it comes"),
    ]
}

fn other_subjects() -> [Row; 3] {
    let (budget, narrow, wide) =
        (budget(window()), picks(&ipv4(10_000), BATCH), picks(&ipv6(10_000), BATCH));
    let emails: Vec<_> = narrow.iter().map(|address| format!("{address}@example.org")).collect();
    let stock = RateLimiter::keyed(governor_quota());
    let [usual, v6, email, awaited, stock] = medians(
        ROUNDS,
        [
            &mut || charge(&budget, &narrow),
            &mut || charge(&budget, &wide),
            &mut || each(&emails, |email| budget.local().charge(Email(email)).is_ok()),
            &mut || each(&narrow, |&address| crate::layer::now(budget.charge(address)).is_ok()),
            &mut || each(&narrow, |address| stock.check_key(address).is_ok()),
        ],
    );
    [
        Row::time("budget_ipv6", v6, usual, "ours, IPv4"),
        Row::time("budget_email", email, usual, "ours, IPv4"),
        Row::time("budget_awaited", awaited, stock, "governor, as it comes").target(2.0),
    ]
}

/// Nanoseconds per call of the whole process, when `count` threads each make and run a job.
fn together<J: FnOnce() -> f64>(count: usize, prepare: impl Fn() -> J + Sync) -> f64 {
    let start = Barrier::new(count);
    let run = || {
        let job = prepare();
        start.wait();
        let began = Instant::now();
        (began, job(), Instant::now())
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(run)).collect();
        let runs: Vec<_> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
        // With more threads than cores, some begin after others have ended.
        let (began, ended) =
            (runs.iter().map(|run| run.0).min(), runs.iter().map(|run| run.2).max());
        let calls: f64 = runs
            .iter()
            .map(|(began, each, ended)| (*ended - *began).as_nanos() as f64 / each)
            .sum();
        (ended.unwrap() - began.unwrap()).as_nanos() as f64 / calls
    })
}

fn threads() -> [Row; 4] {
    let (many, verifier) = (ipv4(10_000), &verifier());
    let charging = |count, all: &[IpAddr]| {
        let budget = &budget(window());
        charge(budget, all);
        together(count, || {
            let addresses = picks(all, 2 * BATCH);
            move || charge(budget, &addresses)
        })
    };
    let verifying = |count| {
        together(count, || {
            let proofs = proofs(&many, ROUTE);
            move || each(&proofs, |proof| verifier.attest_local([proof], METHOD, ROUTE).is_ok())
        })
    };
    let [many_1, many_2, hot_1, hot_2, verify_1, verify_2, crowd] = medians(
        21,
        [
            &mut || charging(1, &many),
            &mut || charging(2, &many),
            &mut || charging(1, &many[..1]),
            &mut || charging(2, &many[..1]),
            &mut || verifying(1),
            &mut || verifying(2),
            &mut || charging(16, &many[..1]),
        ],
    );
    [
        Row::time("two_threads_many_keys", many_2, many_1, "ours, one thread"),
        Row::time("two_threads_hot_key", hot_2, hot_1, "ours, one thread"),
        Row::time("two_threads_verify", verify_2, verify_1, "ours, one thread"),
        Row::time("sixteen_threads_hot_key", crowd, hot_1, "ours, one thread"),
    ]
}
