//! The replay cache against a model: a queue of time slices, and the newest stamp forgotten.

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

libfuzzer_sys::fuzz_target!(|input: (u8, bool, bool, Vec<Event>)| {
    let (size, strict, is_restart, events) = input;
    // Small caches overflow, and large ones have slices that hold several stamps.
    let (capacity, slice_ms) =
        if size < 192 { (usize::from(size % 8) + 1, 1) } else { (1 << 20, 16) };
    let time = ManualClock::new();
    let (bff, now) = (TestBff::new(time.clock()), || time.clock().wall().0);
    if is_restart {
        bff.valid("203.0.113.7", "POST", "/");
    }
    let limiter = Limiter::builder(Policy::new()).clock(time.clock()).build().unwrap();
    let builder = Verifier::builder(bff.keys(), limiter)
        .replay_capacity(NonZeroUsize::new(capacity).unwrap());
    let verifier = if strict { builder.strict_start() } else { builder }.build();

    let (started, mut horizon) = (now(), i64::MIN);
    let mut start_horizon = started + if strict { 5_000 } else { -1 };
    let (mut latest, mut proofs, mut kept, mut accepted) =
        (now(), Vec::new(), VecDeque::<Vec<usize>>::new(), HashSet::new());
    let mut is_swept = false;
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

        if !(-5_000..=60_000).contains(&(now() - stamp)) {
            assert!(!attested);
            continue;
        }
        if is_restart && now() - started <= 5_000 {
            start_horizon = start_horizon.max(started - 1 + stamp - now());
        }
        // The background sweep may have forgotten expired proofs at any moment, and so have
        // raised the horizon as far as this. The model cannot follow it from there.
        is_swept |= latest - stamp > 60_000;
        let is_new = *stamp > horizon && !kept.iter().any(|slice| slice.contains(&index));
        assert!(is_swept || attested == (is_new && *stamp > start_horizon));
        if is_new {
            match kept.iter_mut().find(|slice| proofs[slice[0]].0 / slice_ms == stamp / slice_ms) {
                Some(slice) => slice.push(index),
                None => kept.push_back(vec![index]),
            }
            if kept.iter().map(Vec::len).sum::<usize>() > capacity {
                let forgotten = kept.pop_front().unwrap();
                horizon = forgotten.iter().fold(horizon, |newest, &it| newest.max(proofs[it].0));
            }
        }
    }
});
