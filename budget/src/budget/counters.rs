//! One budget's counters in this process's memory.

use std::sync::OnceLock;

use ahash::RandomState;
use harmony_proof::Clock;

use super::outcome::{Held, Outcome, Target};
use crate::address::Group;
use crate::count::{Counter, Entry, NoSlot, Standing, Table};
use crate::respond::RefusalKind;
use crate::subject::{CounterId, Kind};

/// The tables' names in metrics, in the order of [`Class`].
const NAMES: [&str; 6] = ["addresses", "keys", "known", "address_blocks", "key_blocks", "rates"];

/// Each has a table of its own, so that a flood of one keeps none of the others out.
#[derive(Clone, Copy)]
enum Class {
    Addresses,
    Keys,
    KnownEmails,
    /// These entries end with the block.
    AddressBlocks,
    KeyBlocks,
    /// The rate that a bucket leaks at, where that depends on a tier.
    Rates,
}

pub(super) struct Counters {
    /// Each is made at first use: most budgets need only one.
    tables: [OnceLock<Table>; NAMES.len()],
    capacity: usize,
    /// Keyed, so that nobody can search for a text that shares another's 64-bit table key.
    shortener: RandomState,
}

impl Counters {
    pub(super) fn new(capacity: usize) -> Self {
        Self { tables: Default::default(), capacity, shortener: RandomState::new() }
    }

    /// Tells `commit` whether `cost` fits, and counts it if it does and `commit` agrees. The
    /// counter stays locked meanwhile, which makes a charge of several budgets atomic.
    #[inline(always)]
    pub(super) fn charge(
        &self,
        target: &Target,
        cost: u32,
        clock: &Clock,
        commit: impl FnOnce(bool) -> bool,
    ) -> Outcome {
        let now = clock.coarse_ms();
        let mut entry = self.counter(target.id);
        let mut standing = self.read(&entry, target, now);
        let charged = standing.charge(cost).or_else(|| {
            // The coarse clock trails, and someone who waited as told must not be refused for that.
            standing.now = clock.monotonic_ms();
            standing.charge(cost)
        });
        let Some(charged) = charged else {
            if target.block_ms > 0 && !standing.is_blocked() {
                standing.blocked_until = self.block(target.id, standing.now + target.block_ms, now);
            }
            if target.rate_varies {
                self.write_with_rate(&mut entry, target, standing.counter, standing.now);
            }
            commit(false);
            return Outcome::refused(RefusalKind::RateLimited, standing);
        };
        if entry.reserve(now).is_err() {
            commit(false);
            return Outcome::refused(RefusalKind::OverCapacity, standing);
        }
        let held = if commit(true) { Held::InMemory } else { Held::Nowhere };
        if held == Held::InMemory {
            standing.counter = charged;
        }
        self.write(&mut entry, target, standing.counter, standing.now);
        Outcome { standing, held, refusal: None }
    }

    pub(super) fn peek(&self, target: &Target, now: u64) -> Standing {
        self.read(&self.counter(target.id), target, now)
    }

    /// Undoes a charge that left the counter ending at `ends`, and says whether it did.
    pub(super) fn refund(&self, target: &Target, cost: u32, ends: u64, now: u64) -> bool {
        let mut entry = self.counter(target.id);
        let counter = self.read(&entry, target, now).counter;
        let refunded = target.quota.refund(counter, now, cost, ends);
        refunded.inspect(|&counter| self.write(&mut entry, target, counter, now)).is_some()
    }

    pub(super) fn reset(&self, target: &Target) {
        self.counter(target.id).set(Counter::default());
        if target.block_ms > 0 {
            self.blocks(target.id).set(Counter::default());
        }
    }

    /// Follows the store, so that an outage does not hand everyone a fresh budget. A count is
    /// lowered only if `may_lower`: answers arrive in any order, and memory may have counted on
    /// alone. If the table is full, the store's answer stands all the same.
    pub(super) fn follow(&self, target: &Target, theirs: &Standing, may_lower: bool) {
        let (mut entry, now) = (self.counter(target.id), theirs.now);
        let ours = self.read(&entry, target, now).counter;
        let is_higher = target.quota.level(theirs.counter, now) >= target.quota.level(ours, now);
        if (may_lower || is_higher) && (!theirs.counter.is_live(now) || entry.reserve(now).is_ok())
        {
            self.write(&mut entry, target, theirs.counter, now);
        }
        if theirs.is_blocked() {
            self.block(target.id, theirs.blocked_until, now);
        }
    }

    /// Whether `id` is a newcomer from an IPv6 network that already holds its share.
    pub(super) fn is_past_its_share(&self, id: CounterId, now: u64) -> bool {
        matches!(id, CounterId::Address(group) if group.ipv6_network().is_some()) && {
            let mut entry = self.counter(id);
            let reserved = entry.reserve(now);
            entry.set(entry.get());
            reserved == Err(NoSlot::ShareTaken)
        }
    }

    /// Drops what has ended, and tells `report` the name and length of each table in use.
    pub(super) fn sweep(&self, now: u64, mut report: impl FnMut(&'static str, usize)) {
        for (name, table) in NAMES.into_iter().zip(&self.tables) {
            let Some(table) = table.get() else { continue };
            table.sweep(now);
            report(name, table.len());
        }
    }

    #[inline(always)]
    fn read(&self, entry: &Entry<'_>, target: &Target, now: u64) -> Standing {
        let mut standing = Standing::new(target.quota, entry.get(), now);
        if target.rate_varies {
            standing.counter = self.at_this_rate(entry.get(), target, now);
        }
        if target.block_ms > 0 {
            standing.blocked_until = self.blocked_until(target.id);
        }
        standing
    }

    #[inline(always)]
    fn write(&self, entry: &mut Entry<'_>, target: &Target, counter: Counter, now: u64) {
        match target.rate_varies {
            true => self.write_with_rate(entry, target, counter, now),
            false => entry.set(counter),
        }
    }

    /// A bucket's level is kept as the time that it takes to drain, which depends on the rate.
    fn at_this_rate(&self, counter: Counter, target: &Target, now: u64) -> Counter {
        let noted = self.entry(Class::Rates, target.id).get();
        let rate = noted.amount() as u32;
        let is_other = noted.is_live(now) && rate != target.quota.rate;
        if is_other { target.quota.convert(counter, now, rate) } else { counter }
    }

    /// A bucket that overflows this tier stays as it is, so that none of its count is lost.
    fn write_with_rate(&self, entry: &mut Entry<'_>, target: &Target, counter: Counter, now: u64) {
        if target.quota.overflows(counter, now) {
            return entry.set(entry.get());
        }
        entry.set(counter);
        let rate = Counter::new(counter.ends(), target.quota.rate.into());
        // There are no more rates than counters, so there is a slot.
        let _ = self.entry(Class::Rates, target.id).put(rate, now);
    }

    fn blocked_until(&self, id: CounterId) -> u64 {
        self.blocks(id).get().ends()
    }

    /// Gives the block's end. With no slot for it, the caller is only refused as usual.
    fn block(&self, id: CounterId, until: u64, now: u64) -> u64 {
        self.blocks(id).put(Counter::new(until, 0), now).map_or(0, |()| until)
    }

    #[inline(always)]
    fn counter(&self, id: CounterId) -> Entry<'_> {
        let class = match id {
            CounterId::Address(_) => Class::Addresses,
            CounterId::Digest(Kind::KnownEmail, _) => Class::KnownEmails,
            CounterId::Digest(..) => Class::Keys,
        };
        self.entry(class, id)
    }

    fn blocks(&self, id: CounterId) -> Entry<'_> {
        let is_address = matches!(id, CounterId::Address(_));
        self.entry(if is_address { Class::AddressBlocks } else { Class::KeyBlocks }, id)
    }

    #[inline(always)]
    fn entry(&self, class: Class, id: CounterId) -> Entry<'_> {
        let (key, network_of): (_, fn(u64) -> _) = match id {
            CounterId::Address(group) => (group.0, |key| Group(key).ipv6_network()),
            CounterId::Digest(_, digest) => (self.shortener.hash_one(digest), |_| None),
        };
        self.tables[class as usize].get_or_init(|| Table::new(self.capacity, network_of)).entry(key)
    }
}
