//! A bounded table of counters that never evicts a live one.
//!
//! It is cut into shards of about 2,000 counters, so growing or sweeping one takes
//! microseconds however large the table is, and threads rarely meet.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use ahash::RandomState;
use harmony_support::Lock;
use hashbrown::HashTable;

use super::Counter;
use super::shares::Shares;

const SHARD_SIZE: usize = 2048;

/// Bounds the work that one newcomer to a full table can cause.
const SWEEPS_PER_NEWCOMER: usize = 8;

/// There is no slot for a new counter.
#[derive(Debug, PartialEq)]
pub(crate) struct Full;

type Slots = HashTable<(u64, Counter)>;

#[derive(Debug)]
pub(crate) struct Table {
    shards: Box<[Shard]>,
    /// For each shard, a time before which none of its counters ends. Written under its lock.
    first_end: Box<[AtomicU64]>,
    /// Keyed, since callers choose the keys.
    hasher: RandomState,
    capacity: usize,
    /// Gives the IPv6 network that a key belongs to, if the share rule applies to it.
    network_of: fn(u64) -> Option<u64>,
    fill: Fill,
}

/// On a cache line of its own, so that threads at different shards do not slow each other.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Shard(Lock<Slots>);

/// What changes with every newcomer, kept off the cache line that every call reads.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Fill {
    len: AtomicUsize,
    shares: OnceLock<Shares>,
}

impl Table {
    pub(crate) fn new(capacity: usize, network_of: fn(u64) -> Option<u64>) -> Self {
        let shards = capacity.div_ceil(SHARD_SIZE).next_power_of_two();
        Self {
            shards: (0..shards).map(|_| Shard::default()).collect(),
            first_end: (0..shards).map(|_| AtomicU64::new(u64::MAX)).collect(),
            hasher: RandomState::new(),
            capacity,
            network_of,
            fill: Fill::default(),
        }
    }

    /// Atomically offers `key`'s counter to `change`, and stores what that returns. Gives the
    /// counter as it then stands and whether it changed. An absent counter is a default one.
    #[inline(always)]
    pub(crate) fn update(
        &self,
        key: u64,
        now: u64,
        change: impl Fn(Counter) -> Option<Counter>,
    ) -> Result<(Counter, bool), Full> {
        self.try_update(key, now, &change).or_else(|Full| self.make_room(key, now, &change))
    }

    /// Drops every ended counter and gives the memory back.
    pub(crate) fn sweep(&self, now: u64) {
        for shard in self.shards_with_ended_counters(now) {
            self.sweep_shard(shard, &mut self.shards[shard].0.lock(), now);
        }
    }

    /// Counters held, ended ones that await a sweep included.
    pub(crate) fn len(&self) -> usize {
        self.fill.len.load(Relaxed)
    }

    #[inline(always)]
    fn try_update(
        &self,
        key: u64,
        now: u64,
        change: &impl Fn(Counter) -> Option<Counter>,
    ) -> Result<(Counter, bool), Full> {
        let hash = self.hasher.hash_one(key);
        // The table itself uses the lowest and the highest bits.
        let shard = (hash >> 32) as usize & (self.shards.len() - 1);
        let mut slots = self.shards[shard].0.lock();
        let slot = slots.find_mut(hash, |slot| slot.0 == key);
        let old = slot.as_ref().map_or(Counter::default(), |slot| slot.1);
        let Some(new) = change(old) else {
            return Ok((old, false));
        };
        match slot {
            Some(slot) => {
                slot.1 = new;
                if new.ends() < old.ends() {
                    self.first_end[shard].fetch_min(new.ends(), Relaxed);
                }
            }
            None if new.is_live(now) => self.insert(shard, &mut slots, (key, new), now)?,
            None => {}
        }
        Ok((new, true))
    }

    fn insert(
        &self,
        shard: usize,
        slots: &mut Slots,
        slot: (u64, Counter),
        now: u64,
    ) -> Result<(), Full> {
        let first_end = &self.first_end[shard];
        // Sweeping rather than growing keeps memory in step with the live counters.
        if slots.len() == slots.capacity() && first_end.load(Relaxed) <= now {
            self.sweep_shard(shard, slots, now);
        }
        self.reserve(slot.0)?;
        let hash = |slot: &(u64, Counter)| self.hasher.hash_one(slot.0);
        slots.insert_unique(hash(&slot), slot, hash);
        first_end.fetch_min(slot.1.ends(), Relaxed);
        Ok(())
    }

    fn reserve(&self, key: u64) -> Result<(), Full> {
        let take_one = |len| (len < self.capacity).then_some(len + 1);
        let len = self.fill.len.fetch_update(Relaxed, Relaxed, take_one).map_err(|_| Full)?;
        if let Some(network) = (self.network_of)(key)
            && !self.shares().try_add(network, self.capacity - len)
        {
            self.fill.len.fetch_sub(1, Relaxed);
            return Err(Full);
        }
        Ok(())
    }

    /// Ended counters anywhere in the table may be what stands in a newcomer's way.
    #[cold]
    fn make_room(
        &self,
        key: u64,
        now: u64,
        change: &impl Fn(Counter) -> Option<Counter>,
    ) -> Result<(Counter, bool), Full> {
        for shard in self.shards_with_ended_counters(now).take(SWEEPS_PER_NEWCOMER) {
            self.sweep_shard(shard, &mut self.shards[shard].0.lock(), now);
            if let Ok(outcome) = self.try_update(key, now, change) {
                return Ok(outcome);
            }
        }
        Err(Full)
    }

    fn shards_with_ended_counters(&self, now: u64) -> impl Iterator<Item = usize> {
        (0..self.shards.len()).filter(move |&shard| self.first_end[shard].load(Relaxed) <= now)
    }

    fn sweep_shard(&self, shard: usize, slots: &mut Slots, now: u64) {
        let before = slots.len();
        let mut first_end = u64::MAX;
        slots.retain(|&mut (key, counter)| {
            if counter.is_live(now) {
                first_end = first_end.min(counter.ends());
            } else if let Some(network) = (self.network_of)(key) {
                self.shares().remove(network);
            }
            counter.is_live(now)
        });
        self.first_end[shard].store(first_end, Relaxed);
        self.fill.len.fetch_sub(before - slots.len(), Relaxed);
        // Half stays free, so that the next few newcomers do not grow it again.
        slots.shrink_to(slots.len() * 2, |slot| self.hasher.hash_one(slot.0));
    }

    fn shares(&self) -> &Shares {
        self.fill.shares.get_or_init(|| Shares::new(self.capacity))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(table: &Table, key: u64, now: u64, ends: u64) -> Result<(Counter, bool), Full> {
        table.update(key, now, |_| Some(Counter::new(ends, 1)))
    }

    fn bytes(table: &Table) -> usize {
        table.shards.iter().map(|shard| shard.0.lock().allocation_size()).sum()
    }

    #[test]
    fn a_sweep_drops_ended_counters_and_their_memory() {
        let table = Table::new(20_000, |_| None);
        for key in 0..10_000 {
            put(&table, key, 0, if key < 10 { 200 } else { 100 }).unwrap();
        }
        let shard_sizes = table.shards.iter().map(|shard| shard.0.lock().len());
        assert!(shard_sizes.max().unwrap() < 1_500, "keys spread over all shards");

        table.sweep(99);
        assert_eq!(table.len(), 10_000);
        table.sweep(100);
        assert_eq!(table.len(), 10);
        assert!(bytes(&table) < 2_000);
        table.sweep(200);
        assert_eq!((table.len(), bytes(&table)), (0, 0));
    }

    #[test]
    fn newcomers_replace_ended_counters_without_a_sweep() {
        let table = Table::new(2_000, |_| None);
        for now in 0..3_000 {
            put(&table, now, now, now + 10).unwrap();
        }
        assert!(bytes(&table) < 2_000, "{}", bytes(&table));
    }

    #[test]
    fn a_shard_is_swept_only_when_it_would_grow_and_keeps_room_to_spare() {
        let table = Table::new(2_000, |_| None);
        for key in 0..100 {
            put(&table, key, 0, if key < 50 { 10 } else { 99 }).unwrap();
        }
        put(&table, 100, 10, 99).unwrap();
        assert_eq!(table.len(), 101);
        table.sweep(10);
        assert!(table.len() == 51 && table.shards[0].0.lock().capacity() > 56);
    }

    #[test]
    fn a_counter_cut_short_frees_its_slot() {
        let table = Table::new(1, |_| None);
        put(&table, 1, 0, 100).unwrap();
        assert_eq!(put(&table, 2, 0, 100), Err(Full));
        assert!(put(&table, 2, 0, 0).is_ok(), "an ended counter needs no slot");
        put(&table, 1, 0, 0).unwrap();
        assert!(put(&table, 2, 0, 100).is_ok());
    }
}
