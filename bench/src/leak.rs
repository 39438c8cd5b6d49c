//! Does the time to refuse a forged MAC reveal how much of it was right?
//!
//! After Reparaz, Balasch and Verbauwhede's dudect: time two classes of input in random order,
//! drop the slowest samples, and compare the classes with Welch's t-test. A deliberately leaky
//! comparison, behind the same work, shows that the test can see a leak.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::Instant;

use harmony_proof::{Clock, Received, check};

use crate::inputs::{METHOD, ROUTE, ipv4, keys, proofs};

const SAMPLES: usize = 2_000_000;

/// Beyond this, the classes differ.
const THRESHOLD: f64 = 4.5;

pub(crate) fn run() -> ExitCode {
    let (keys, good) = (keys(), proofs(&ipv4(1), ROUTE).remove(0));
    let (good, request, now) =
        (good.as_bytes(), Received::new(METHOD, ROUTE), Clock::system().wall());
    let ours = |proof: &[u8]| check(&keys, [proof], request, now).is_ok();
    let leaky = |proof: &[u8]| {
        let mut words = proof.rchunks_exact(8).zip(good.rchunks_exact(8)).take(8).rev();
        // Stops at the first word that differs, as an ordinary `==` may.
        black_box(ours(proof)) | words.all(|(theirs, right)| black_box(theirs) == right)
    };
    let (ours, control) = (t_statistic(good, ours), t_statistic(good, leaky));
    println!(
        "wrong first digit against wrong last digit, {SAMPLES} samples; |t| > {THRESHOLD} is a leak"
    );
    println!("ours           |t| = {ours:.1}\nleaky control  |t| = {control:.1}");
    if ours < THRESHOLD && control > THRESHOLD { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn t_statistic(good: &[u8], accepts: impl Fn(&[u8]) -> bool) -> f64 {
    // Inputs are made ahead of time and in one place, so that making them is not what differs.
    const BATCH: usize = 100;
    let (mut samples, mut inputs) = (Vec::with_capacity(SAMPLES), vec![0; BATCH * good.len()]);
    while samples.len() < SAMPLES {
        let classes: [bool; BATCH] = rand::random();
        for (input, last) in inputs.chunks_mut(good.len()).zip(classes) {
            input.copy_from_slice(good);
            let at = good.len() - 64 + 63 * usize::from(last);
            input[at] = b'0' + u8::from(good[at] == b'0');
        }
        let times: [f64; BATCH] = std::array::from_fn(|index| {
            let (input, start) = (&inputs[index * good.len()..][..good.len()], Instant::now());
            assert!(!black_box(accepts(black_box(input))));
            start.elapsed().as_nanos() as f64
        });
        samples.extend(times.into_iter().zip(classes));
    }
    samples.sort_by(|a, b| a.0.total_cmp(&b.0));
    samples.truncate(SAMPLES * 9 / 10);

    let [(mean_a, error_a), (mean_b, error_b)] = [false, true].map(|class| {
        let times: Vec<f64> =
            samples.iter().filter(|sample| sample.1 == class).map(|sample| sample.0).collect();
        let count = times.len() as f64;
        let mean = times.iter().sum::<f64>() / count;
        let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
        (mean, variance / count)
    });
    (mean_a - mean_b).abs() / (error_a + error_b).sqrt()
}
