//! The replay cache against a model: a queue of nonces, and the newest stamp forgotten.

#![no_main]

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;

use harmony_verifier::testing::{ManualClock, TestBff};
use harmony_verifier::{Limiter, Policy, Verifier};
use libfuzzer_sys::arbitrary::{self, Arbitrary};

#[derive(Arbitrary, Debug)]
enum Event {
    Sign { lead: i16, is_old: bool },
    Present(u8),
    Wait(u16),
    StepBack(u16),
}

libfuzzer_sys::fuzz_target!(|input: (u8, bool, Vec<Event>)| {
    let (capacity, strict, events) = (usize::from(input.0 % 8) + 1, input.1, input.2);
    let time = ManualClock::new();
    let (bff, now) = (TestBff::new(time.clock()), || time.clock().wall().0);
    let limiter = Limiter::builder(Policy::new()).clock(time.clock()).build().unwrap();
    let builder = Verifier::builder(bff.keys(), limiter)
        .replay_capacity(NonZeroUsize::new(capacity).unwrap());
    let verifier = if strict { builder.strict_start() } else { builder }.build();

    let mut horizon = now() + if strict { 5_000 } else { -1 };
    let (mut latest, mut proofs, mut kept, mut accepted) =
        (now(), Vec::new(), VecDeque::new(), HashSet::new());
    for event in events {
        let index = match event {
            Event::Sign { lead, is_old } => {
                let lead = i64::from(lead / 4) - if is_old { 55_000 } else { 0 };
                proofs.push((now() + lead, bff.skewed("203.0.113.7", "POST", "/", lead)));
                proofs.len() - 1
            }
            Event::Present(index) if !proofs.is_empty() => usize::from(index) % proofs.len(),
            Event::Present(_) => continue,
            Event::Wait(ms) => {
                time.step_wall(ms.into());
                latest = latest.max(now());
                continue;
            }
            // The guarantee's condition: never more than 60 s behind the latest time.
            Event::StepBack(ms) => {
                time.step_wall(-i64::from(ms).min(now() - (latest - 60_000)));
                continue;
            }
        };
        let (stamp, proof) = &proofs[index];
        let attested = verifier.attest_local([proof], "POST", "/").is_ok();
        assert!(!attested || accepted.insert(index), "accepted twice");

        let is_timely = (-5_000..=60_000).contains(&(now() - stamp));
        let is_new = *stamp > horizon && !kept.contains(&index);
        // The background sweep may have forgotten expired proofs at any moment, and so have
        // raised the horizon as far as this.
        let may_be_swept = latest - stamp > 60_000;
        assert!(attested == (is_timely && is_new) || (may_be_swept && !attested));
        if attested {
            kept.push_back(index);
            if kept.len() > capacity {
                horizon = horizon.max(proofs[kept.pop_front().unwrap()].0);
            }
        }
    }
});
