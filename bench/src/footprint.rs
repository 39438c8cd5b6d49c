//! Memory and pauses. Each probe runs in a fresh process, so that it starts from a clean heap.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use clap::ValueEnum;
use governor::RateLimiter;
use harmony_verifier::{BudgetRule, Limiter, Policy, Verifier};

use crate::inputs::{METHOD, ROUTE, budget, ipv4, ipv6, keys, proofs, verifier, window};
use crate::peers::{Hawk, governor_quota};
use crate::programs::repository;
use crate::report::Row;
use crate::timing::{each, medians};

const MILLION: usize = 1_000_000;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Probe {
    Counters,
    Ipv6Counters,
    GovernorCounters,
    Nonces,
    HawkNonces,
    SlowestCharge,
    SlowestGovernor,
    SlowestVerify,
    SlowestHawk,
    Start,
    GovernorStart,
}

pub(crate) fn rows() -> Vec<Row> {
    let pair = |rounds, ours: Probe, peer: Probe| {
        medians(rounds, [&mut || ours.apart(), &mut || peer.apart()])
    };
    let row =
        |name, [ours, peer]: [f64; 2], unit, against| Row::cost(name, ours, peer, unit, against);
    vec![
        row(
            "counter_bytes",
            pair(1, Probe::Counters, Probe::GovernorCounters),
            "B",
            "governor, as it comes",
        ),
        row(
            "counter_bytes_ipv6",
            pair(1, Probe::Ipv6Counters, Probe::GovernorCounters),
            "B",
            "governor, as it comes",
        ),
        row("nonce_bytes", pair(1, Probe::Nonces, Probe::HawkNonces), "B", "lru"),
        row(
            "slowest_charge",
            pair(5, Probe::SlowestCharge, Probe::SlowestGovernor),
            "µs",
            "governor, as it comes",
        ),
        row(
            "slowest_verify",
            pair(3, Probe::SlowestVerify, Probe::SlowestHawk),
            "µs",
            "hawk + lru",
        ),
        row(
            "start_library",
            pair(9, Probe::Start, Probe::GovernorStart),
            "µs",
            "hawk + lru + governor",
        ),
    ]
}

impl Probe {
    fn apart(self) -> f64 {
        let name = self.to_possible_value().unwrap();
        let output =
            Command::new(env::current_exe().unwrap()).args(["--probe", name.get_name()]).output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim().parse().unwrap()
    }

    pub(crate) fn measure(self) -> f64 {
        match self {
            Self::Counters | Self::Ipv6Counters => {
                // Not quite full, since the last slots are not for IPv6 to take.
                let count = MILLION - 5_000;
                let addresses =
                    if matches!(self, Self::Counters) { ipv4(count) } else { ipv6(count) };
                let budget = budget(window());
                bytes_each(count, || {
                    each(&addresses, |&address| budget.local().charge(address).is_ok())
                })
            }
            Self::GovernorCounters => {
                let (addresses, limiter) = (ipv4(MILLION), RateLimiter::keyed(governor_quota()));
                bytes_each(MILLION, || {
                    each(&addresses, |address| limiter.check_key(address).is_ok())
                })
            }
            Self::Nonces => {
                let (verifier, proofs) = (verifier(), proofs(&ipv4(MILLION), ROUTE));
                bytes_each(MILLION, || {
                    each(&proofs, |proof| verifier.attest_local([proof], METHOD, ROUTE).is_ok())
                })
            }
            Self::HawkNonces => {
                let hawk = Hawk::new();
                let proofs = hawk.proofs(&ipv4(MILLION));
                bytes_each(MILLION, || {
                    each(&proofs, |proof| hawk.verify(proof, METHOD, ROUTE).is_some())
                })
            }
            Self::SlowestCharge => {
                // Counters end during the run, so the table grows, fills and is swept.
                let budget = budget(BudgetRule::new(8, Duration::from_millis(400)));
                slowest(&[ipv4(4 * MILLION), ipv6(2 * MILLION)].concat(), |&address| {
                    drop(budget.local().charge(address))
                })
            }
            Self::SlowestGovernor => {
                let limiter = RateLimiter::keyed(governor_quota());
                slowest(&ipv4(MILLION), |address| drop(limiter.check_key(address)))
            }
            Self::SlowestVerify => {
                let (verifier, proofs) = (verifier(), proofs(&ipv4(2 * MILLION), ROUTE));
                slowest(&proofs, |proof| {
                    assert!(verifier.attest_local([proof], METHOD, ROUTE).is_ok())
                })
            }
            Self::SlowestHawk => {
                let hawk = Hawk::new();
                slowest(&hawk.proofs(&ipv4(2 * MILLION)), |proof| {
                    assert!(hawk.verify(proof, METHOD, ROUTE).is_some())
                })
            }
            Self::Start => microseconds(|| {
                let policy = Policy::from_file(repository("examples/harmony/backend.toml"));
                Verifier::new(keys(), Limiter::new(policy.unwrap()).unwrap())
            }),
            Self::GovernorStart => {
                microseconds(|| (Hawk::new(), RateLimiter::<u32, _, _>::keyed(governor_quota())))
            }
        }
    }
}

/// Resident memory of a process, such as `self`, in bytes.
pub(crate) fn resident(process: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

fn bytes_each(count: usize, fill: impl FnOnce() -> f64) -> f64 {
    let before = resident("self");
    fill();
    (resident("self") - before) / count as f64
}

fn microseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    let _kept = std::hint::black_box(work());
    start.elapsed().as_secs_f64() * 1e6
}

fn slowest<T>(inputs: &[T], call: impl Fn(&T)) -> f64 {
    inputs.iter().map(|input| microseconds(|| call(input))).fold(0.0, f64::max)
}
