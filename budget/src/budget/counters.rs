//! One budget's counters in this process's memory.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ahash::RandomState;
use harmony_proof::Clock;
use harmony_support::Lock;

use super::outcome::{Held, Outcome, Target};
use crate::address::Group;
use crate::count::{Counter, Entry, NoSlot, Quota, Standing, Table};
use crate::respond::RefusalKind;
use crate::rules::Rule;
use crate::subject::{CounterId, Kind};

/// The tables' names in metrics, in the order of [`Class`].
pub(super) const TABLES: [&str; 7] =
    ["addresses", "keys", "known", "address_blocks", "key_blocks", "rates", "refused"];

/// A caller who keeps running out of a short budget is logged no more often than this.
const REFUSED_FOR_AT_LEAST_MS: u64 = 60_000;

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
    /// Callers whose running out has been reported.
    Refused,
}

pub(super) struct Counters {
    /// Each is made at first use: most budgets need only one.
    tables: [OnceLock<Table>; TABLES.len()],
    capacity: AtomicUsize,
    clock: Clock,
    /// Keyed, so that nobody can search for a text that shares another's 64-bit table key.
    shortener: RandomState,
    /// The latest rule of each algorithm, by which to read a counter that it left behind.
    by_algorithm: Lock<[Option<Rule>; 2]>,
}

impl Counters {
    pub(super) fn new(rule: &Rule, clock: Clock) -> Self {
        let counters = Self {
            tables: Default::default(),
            capacity: AtomicUsize::new(0),
            clock,
            shortener: RandomState::new(),
            by_algorithm: Lock::default(),
        };
        counters.expect(rule);
        counters
    }

    /// A charge that fits a counter which is already there, with no block or tier to consult.
    /// `None` leaves it to [`Counters::charge`].
    #[inline(always)]
    pub(super) fn charge_quickly(&self, target: &Target, cost: u32) -> Option<Standing> {
        let Target { id, quota, block_ms: 0, rate_varies: false, .. } = *target else {
            return None;
        };
        let (table, mut now) = (self.tables[Class::counting(id) as usize].get()?, 0);
        let counter = table.extend(
            self.key(id),
            quota.is_leaky(),
            #[inline(always)]
            |old| {
                // Here, the clock is read while the counter is on its way from memory.
                now = self.clock.coarse_ms();
                quota.charge(old, now, cost)
            },
        )?;
        Some(Standing::new(quota, counter, now))
    }

    /// Tells `commit` whether `cost` fits, and counts it if it does and `commit` agrees. The
    /// counter stays locked meanwhile, which makes a charge of several budgets atomic.
    pub(super) fn charge(
        &self,
        target: &Target,
        cost: u32,
        commit: impl FnOnce(bool) -> bool,
    ) -> Outcome {
        let now = self.clock.coarse_ms();
        let mut entry = self.counter(target.id);
        let mut standing = self.read(&entry, target, now);
        let charged = standing.charge(cost).or_else(|| {
            // The coarse clock trails, and someone who waited as told must not be refused for that.
            standing.now = self.clock.monotonic_ms();
            standing.charge(cost)
        });
        let Some(charged) = charged else {
            if target.block_ms > 0 && !standing.is_blocked() {
                // A block that ended before there is room would let a later refusal start another.
                let until = standing.now + target.block_ms.max(standing.wait_ms(cost));
                standing.blocked_until = self.block(target.id, until, now);
            }
            // From now on it leaks as the refusal says, if it was read at another rate.
            self.write(&mut entry, target, standing.counter, standing.now);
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

    pub(super) fn peek(&self, target: &Target) -> Standing {
        self.read(&self.counter(target.id), target, self.clock.coarse_ms())
    }

    /// Undoes a charge that left the counter ending at `ends`, and says whether it did. That
    /// lifts a block, which counted this charge against the caller.
    pub(super) fn refund(&self, target: &Target, cost: u32, ends: u64) -> bool {
        let (mut entry, now) = (self.counter(target.id), self.clock.coarse_ms());
        let counter = self.read(&entry, target, now).counter;
        let refunded = target.quota.refund(counter, now, cost, ends);
        let Some(counter) = refunded else { return false };
        self.write(&mut entry, target, counter, now);
        if target.block_ms > 0 {
            self.block(target.id, 0, now);
        }
        true
    }

    pub(super) fn reset(&self, id: CounterId) {
        for class in [Class::counting(id), Class::blocking(id), Class::Refused] {
            if self.tables[class as usize].get().is_some() {
                self.entry(class, id).set(Counter::default(), false);
            }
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
        if theirs.is_blocked() || (may_lower && target.block_ms > 0) {
            self.block(target.id, theirs.blocked_until, now);
        }
    }

    /// A refusal that only memory knows of. The store has no share rule, so one IPv6 network could
    /// fill it; and it keeps each algorithm's counts apart, so a change would refill a spent budget.
    pub(super) fn overrule_store(&self, target: &Target, cost: u32) -> Option<Outcome> {
        let (mut entry, now) = (self.counter(target.id), self.clock.coarse_ms());
        let mut standing = self.read(&entry, target, now);
        if entry.is_leaky() != target.quota.is_leaky()
            && entry.get().is_live(now)
            && standing.charge(cost).is_none()
        {
            standing.blocked_until = standing.blocked_until.max(entry.get().ends());
            return Some(Outcome::refused(RefusalKind::RateLimited, standing));
        }
        let is_ipv6 = matches!(target.id, CounterId::Address(it) if it.ipv6_network().is_some());
        let is_past_share = is_ipv6 && entry.reserve(now) == Err(NoSlot::ShareTaken);
        is_past_share.then(|| Outcome::refused(RefusalKind::OverCapacity, standing))
    }

    /// Whether this is the caller's first refusal since its budget was last whole.
    pub(super) fn is_first_refusal(&self, id: CounterId, standing: &Standing) -> bool {
        let (mut mark, now) = (self.entry(Class::Refused, id), standing.now);
        let ends = now + (standing.reset().as_millis() as u64).max(REFUSED_FOR_AT_LEAST_MS);
        !mark.get().is_live(now) && mark.put(Counter::new(ends, 0), now).is_ok()
    }

    /// Prepares for counters written under `rule`.
    pub(super) fn expect(&self, rule: &Rule) {
        self.by_algorithm.lock()[usize::from(rule.quota.is_leaky())] = Some(rule.clone());
        self.capacity.store(rule.capacity, Relaxed);
        self.tables.iter().flat_map(OnceLock::get).for_each(|table| table.resize(rule.capacity));
    }

    /// Keeps a bucket's count if its rate has changed since `former`, and cuts short whatever would
    /// outlast the periods of `rule`.
    pub(super) fn adjust(&self, former: &Rule, rule: &Rule) {
        let span_ms = rule.longest_span_ms();
        for (class, longest_ms, is_bucket_rescaled) in [
            (Class::Addresses, span_ms, true),
            // A tier's rate is noted with each counter, and applied as that is read.
            (Class::Keys, span_ms, rule.tiers.is_empty()),
            (Class::KnownEmails, span_ms, true),
            (Class::AddressBlocks, span_ms.max(rule.block_ms), false),
            (Class::KeyBlocks, span_ms.max(rule.block_ms), false),
        ] {
            let Some(table) = self.tables[class as usize].get() else { continue };
            table.rewrite(|mut counter, is_leaky| {
                let now = self.clock.coarse_ms();
                if is_leaky && is_bucket_rescaled {
                    counter = rule.quota.rescale(counter, now, &former.quota);
                }
                // The coarse clock trails the one that a counter may have been written by.
                let latest = now + longest_ms;
                let is_too_long = counter.ends() > latest + Clock::COARSE_LAG_MS;
                if is_too_long { Counter::new(latest, counter.amount()) } else { counter }
            });
        }
    }

    /// Drops what has ended. Tells `report` the place and length of the two usual tables, and of
    /// any other in use.
    pub(super) fn sweep(&self, mut report: impl FnMut(usize, usize)) {
        for (place, table) in self.tables.iter().enumerate() {
            let len = table.get().map(|table| table.sweep(self.clock.coarse_ms()));
            if let Some(len) = len.or((place <= Class::Keys as usize).then_some(0)) {
                report(place, len);
            }
        }
    }

    fn read(&self, entry: &Entry<'_>, target: &Target, now: u64) -> Standing {
        let mut standing = Standing::new(target.quota, entry.get(), now);
        if standing.counter.is_live(now)
            && (target.rate_varies || entry.is_leaky() != target.quota.is_leaky())
        {
            standing.counter = self.convert(entry.get(), entry.is_leaky(), *target, now);
        }
        if target.block_ms > 0 {
            standing.blocked_until = self.blocked_until(target.id);
        }
        standing
    }

    fn write(&self, entry: &mut Entry<'_>, target: &Target, counter: Counter, now: u64) {
        if !target.rate_varies || self.note_rate(*target, counter, now) {
            entry.set(counter, target.quota.is_leaky());
        }
    }

    /// A counter that may have been written on another tier or by the other algorithm.
    fn convert(&self, counter: Counter, is_leaky: bool, target: Target, now: u64) -> Counter {
        let noted = (is_leaky && target.id.may_have_a_tier())
            .then(|| self.entry(Class::Rates, target.id).get());
        let rate = noted.filter(|noted| noted.is_live(now)).map(|noted| noted.amount() as u32);
        let at_its_rate = |quota: Quota| rate.map_or(quota, |rate| quota.at_rate(rate));
        if is_leaky == target.quota.is_leaky() {
            return target.quota.adopt(counter, now, &at_its_rate(target.quota));
        }
        let former = self.by_algorithm.lock()[usize::from(is_leaky)]
            .as_ref()
            .map(|rule| rule.account_quota.filter(|_| target.is_account).unwrap_or(rule.quota));
        former.map_or(counter, |former| target.quota.adopt(counter, now, &at_its_rate(former)))
    }

    /// A bucket's level is kept as the time that it takes to drain, which depends on the rate.
    /// Says no to one that overflows this tier: it stays as it is, so that none of it is lost.
    fn note_rate(&self, target: Target, counter: Counter, now: u64) -> bool {
        let rate = Counter::new(counter.ends(), target.quota.rate.into());
        let fits = !target.quota.overflows(counter, now);
        if fits {
            // There are no more rates than counters, so there is a slot.
            let _ = self.entry(Class::Rates, target.id).put(rate, now);
        }
        fits
    }

    fn blocked_until(&self, id: CounterId) -> u64 {
        self.entry(Class::blocking(id), id).get().ends()
    }

    /// Gives the block's end. With no slot for it, the caller is only refused as usual.
    fn block(&self, id: CounterId, until: u64, now: u64) -> u64 {
        self.entry(Class::blocking(id), id).put(Counter::new(until, 0), now).map_or(0, |()| until)
    }

    fn counter(&self, id: CounterId) -> Entry<'_> {
        self.entry(Class::counting(id), id)
    }

    fn entry(&self, class: Class, id: CounterId) -> Entry<'_> {
        let table = self.tables[class as usize].get_or_init(|| {
            let network_of: fn(u64) -> _ = match class {
                Class::Addresses | Class::AddressBlocks => |key| Group(key).ipv6_network(),
                _ => |_| None,
            };
            Table::new(self.capacity.load(Relaxed), network_of, self.clock.coarse_ms())
        });
        table.entry(self.key(id))
    }

    #[inline(always)]
    fn key(&self, id: CounterId) -> u64 {
        match id {
            CounterId::Address(group) => group.0,
            CounterId::Digest(_, digest) => self.shortener.hash_one(u128::from_ne_bytes(digest)),
        }
    }
}

impl Class {
    #[inline]
    fn counting(id: CounterId) -> Self {
        match id {
            CounterId::Address(_) => Self::Addresses,
            CounterId::Digest(Kind::KnownEmail, _) => Self::KnownEmails,
            CounterId::Digest(..) => Self::Keys,
        }
    }

    fn blocking(id: CounterId) -> Self {
        if matches!(id, CounterId::Address(_)) { Self::AddressBlocks } else { Self::KeyBlocks }
    }
}
