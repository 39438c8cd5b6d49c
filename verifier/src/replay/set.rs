//! A set of fingerprints at eight bytes each. They come from a MAC, so they need no hashing.

use harmony_support::Pages;

const FREE: u64 = 0;

#[derive(Debug, Default)]
pub(super) struct Fingerprints {
    /// A power of two of them, at most three quarters taken.
    slots: Pages,
    len: usize,
}

impl Fingerprints {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, fingerprint: u64) -> bool {
        if self.len * 4 >= self.slots.len() * 3 {
            self.grow();
        }
        let is_new = place(&mut self.slots, fingerprint.max(FREE + 1));
        self.len += usize::from(is_new);
        is_new
    }

    fn grow(&mut self) {
        let mut larger = Pages::zeroed((2 * self.slots.len()).max(4));
        for &fingerprint in self.slots.iter().filter(|&&slot| slot != FREE) {
            place(&mut larger, fingerprint);
        }
        self.slots = larger;
    }
}

#[inline]
fn place(slots: &mut [u64], fingerprint: u64) -> bool {
    let mut at = fingerprint as usize;
    loop {
        let slot = &mut slots[at & (slots.len() - 1)];
        if *slot == FREE || *slot == fingerprint {
            return std::mem::replace(slot, fingerprint) == FREE;
        }
        at = at.wrapping_add(1);
    }
}
