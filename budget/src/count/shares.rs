//! The share rule: no IPv6 network may take more than its part of a table.
//!
//! Whoever holds a /48 holds 65,536 /64s, and could otherwise fill the table alone. A network
//! is held to a fraction of the slots still free, so its share shrinks as the table fills and
//! there is always room for someone else.

use ahash::RandomState;
use harmony_support::Lock;

/// Each prefix length, with the divisor of the free slots that it may hold.
const LEVELS: [(u32, usize); 3] = [(48, 32), (32, 2), (29, 1)];

/// Cells per network, cut from one 64-bit hash.
const ROWS: usize = 3;
const BITS_PER_ROW: usize = 21;

/// Live counters per network, as a count-min sketch: fixed in size, never too low, and too
/// high only if all of a network's cells are shared with busy ones. The hash is keyed, so
/// nobody can aim at another's cells.
#[derive(Debug)]
pub(super) struct Shares {
    /// Held for one counter at a time, so that a sweep does not keep newcomers waiting.
    cells: Lock<Box<[u32]>>,
    mask: usize,
    hasher: RandomState,
}

impl Shares {
    pub(super) fn new(capacity: usize) -> Self {
        let cells = (capacity / 8).clamp(1 << 14, 1 << BITS_PER_ROW).next_power_of_two();
        Self {
            cells: Lock::new(vec![0; cells].into()),
            mask: cells - 1,
            hasher: RandomState::new(),
        }
    }

    /// Counts a new counter in `network`, unless that would exceed a share of `free` slots.
    pub(super) fn try_add(&self, network: u64, free: usize) -> bool {
        let places = self.places(network);
        let mut tallies = self.cells.lock();
        let within_share = |(cells, (_, divisor)): (&[usize; ROWS], (u32, usize))| {
            cells.iter().any(|&cell| tallies[cell] as usize * divisor < free)
        };
        let allowed = places.iter().zip(LEVELS).all(within_share);
        if allowed {
            places.as_flattened().iter().for_each(|&cell| tallies[cell] += 1);
        }
        allowed
    }

    pub(super) fn remove(&self, network: u64) {
        let places = self.places(network);
        let mut tallies = self.cells.lock();
        places.as_flattened().iter().for_each(|&cell| tallies[cell] -= 1);
    }

    fn places(&self, network: u64) -> [[usize; ROWS]; LEVELS.len()] {
        LEVELS.map(|(bits, _)| {
            let hash = self.hasher.hash_one((bits, network >> (64 - bits)));
            let cell = |row: usize| (hash >> (row * BITS_PER_ROW)) as usize & self.mask;
            std::array::from_fn(cell)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Were two rows to share bits of the hash, they would tend to collide together.
    #[test]
    fn each_row_has_its_own_bits_of_the_hash() {
        let shares = Shares::new(usize::MAX);
        let [first, second, third] = shares.places(7 << 16)[0].map(|cell| cell as u64);
        let hash = shares.hasher.hash_one((48_u32, 7_u64));
        assert_eq!(first | second << 21 | third << 42, hash & (u64::MAX >> 1));
    }
}
