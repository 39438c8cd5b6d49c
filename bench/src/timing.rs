//! Alternating rounds, and their medians.

use std::hint::black_box;
use std::time::Instant;

/// Runs each contestant once a round, taking turns to go first, and gives each one's median.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    contestants: [&mut dyn FnMut() -> f64; N],
) -> [f64; N] {
    let mut results = [(); N].map(|()| Vec::new());
    for round in 0..rounds {
        for turn in 0..N {
            let who = (round + turn) % N;
            results[who].push(contestants[who]());
        }
    }
    results.map(median)
}

pub(crate) fn median(mut results: Vec<f64>) -> f64 {
    results.sort_by(f64::total_cmp);
    results[results.len() / 2]
}

/// Nanoseconds per input. `call` says whether it got the expected result, and all must.
pub(crate) fn each<I: IntoIterator<IntoIter: ExactSizeIterator>>(
    inputs: I,
    mut call: impl FnMut(I::Item) -> bool,
) -> f64 {
    let inputs = inputs.into_iter();
    let (count, start) = (inputs.len(), Instant::now());
    let expected = inputs.fold(0, |expected, input| expected + usize::from(call(black_box(input))));
    let elapsed = start.elapsed();
    assert_eq!(expected, count, "a contestant gave a wrong result");
    elapsed.as_nanos() as f64 / count as f64
}
