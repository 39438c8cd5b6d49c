//! The fixed window and the leaky bucket, as pure functions. `store/redis/script.lua` is their twin.

use std::time::Duration;

const AMOUNT_BITS: u32 = 24;

/// One caller's state in eight bytes: when it ends (40 bits of milliseconds, 34 years) and an
/// amount. Once it has ended it is as good as absent, so it can be dropped.
///
/// | Algorithm | Ends when | Amount |
/// |---|---|---|
/// | Window | the window closes | attempts so far |
/// | Bucket | the bucket is empty, rounded up | drops that the rounding added |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counter(u64);

impl Counter {
    #[inline]
    pub(crate) fn new(ends: u64, amount: u64) -> Self {
        Self((ends << AMOUNT_BITS) + amount)
    }

    /// As a table keeps it: from `epoch`, with one bit of its end given up to name its algorithm.
    /// That leaves a table 17 years.
    #[inline]
    pub(super) fn pack(self, is_leaky: bool, epoch: u64) -> u64 {
        self.0.saturating_sub(epoch << AMOUNT_BITS) << 1 | u64::from(is_leaky)
    }

    #[inline]
    pub(super) fn unpack(word: u64, epoch: u64) -> (Self, bool) {
        (Self((word >> 1) + (epoch << AMOUNT_BITS)), word & 1 == 1)
    }

    #[inline]
    pub(crate) fn ends(self) -> u64 {
        self.0 >> AMOUNT_BITS
    }

    #[inline]
    pub(crate) fn is_live(self, now: u64) -> bool {
        self.ends() > now
    }

    #[inline]
    pub(crate) fn amount(self) -> u64 {
        self.0 % (1 << AMOUNT_BITS)
    }
}

/// What one caller may spend.
///
/// A bucket counts in drops: an attempt adds `per_ms` of them and `rate` leak out each
/// millisecond. So every rate is exact, with no rounding to build up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quota {
    /// The policy's `limit`: attempts per `per_ms`.
    pub(crate) rate: u32,
    /// How many attempts pass at once.
    pub(crate) room: u32,
    pub(crate) per_ms: u64,
    algorithm: Algorithm,
}

/// A whole word, so that a quota has no padding. Copying padding in odd pieces stalls the
/// processor for as long as the rest of a charge takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
enum Algorithm {
    Window,
    Bucket,
}

impl Quota {
    /// The largest limit or burst. It fits a counter's amount.
    pub(crate) const MAX_COUNT: u32 = 10_000_000;

    /// The longest that a counter lives.
    pub(crate) const MAX_SPAN: Duration = Duration::from_secs(366 * 86_400);

    /// `None` for a bucket too deep for [`Self::MAX_SPAN`], or for Lua's 53-bit numbers.
    pub(crate) fn new(limit: u32, per_ms: u64, burst: Option<u32>) -> Option<Self> {
        let quota = Self {
            rate: limit,
            room: burst.map_or(limit, |burst| burst + 1),
            per_ms,
            algorithm: burst.map_or(Algorithm::Window, |_| Algorithm::Bucket),
        };
        let fits = quota.depth() < 1 << 51 && quota.span() <= Self::MAX_SPAN;
        fits.then_some(quota)
    }

    pub(crate) fn window(limit: u32, per_ms: u64) -> Self {
        Self { rate: limit, room: limit, per_ms, algorithm: Algorithm::Window }
    }

    pub(crate) fn at_rate(self, rate: u32) -> Self {
        Self { rate, ..self }
    }

    #[inline]
    pub(crate) fn is_leaky(&self) -> bool {
        self.algorithm == Algorithm::Bucket
    }

    /// The counter after `cost` more attempts, or `None` if they do not fit.
    #[inline(always)]
    pub(crate) fn charge(&self, counter: Counter, now: u64, cost: u32) -> Option<Counter> {
        let level = self.level(counter, now) + self.weight(cost);
        if level > self.depth() {
            None
        } else if self.is_leaky() {
            Some(self.bucket(now, level))
        } else if counter.is_live(now) {
            Some(Counter::new(counter.ends(), level))
        } else {
            Some(Counter::new(now + self.per_ms, level))
        }
    }

    /// The counter less a charge that left it ending at `ends`, or `None` if that charge no
    /// longer counts: its window has closed, or it has leaked out.
    pub(crate) fn refund(
        &self,
        counter: Counter,
        now: u64,
        cost: u32,
        ends: u64,
    ) -> Option<Counter> {
        if ends <= now || !counter.is_live(now) {
            return None;
        }
        let level = self.level(counter, now);
        if self.is_leaky() {
            let not_yet_leaked = self.weight(cost).min((ends - now) * u64::from(self.rate));
            return Some(self.bucket(now, level.saturating_sub(not_yet_leaked)));
        }
        (counter.ends() == ends).then(|| match level.saturating_sub(self.weight(cost)) {
            // With no attempt left in it, the window was never opened.
            0 => Counter::default(),
            level => Counter::new(ends, level),
        })
    }

    /// Milliseconds until `cost` fits. One that never will waits a whole span.
    #[inline]
    pub(crate) fn wait_ms(&self, counter: Counter, now: u64, cost: u32) -> u64 {
        if cost > self.room {
            self.span().as_millis() as u64
        } else if self.is_leaky() {
            let excess =
                (self.level(counter, now) + self.weight(cost)).saturating_sub(self.depth());
            excess.div_ceil(self.rate.into())
        } else if cost > self.remaining(counter, now) {
            counter.ends().saturating_sub(now)
        } else {
            0
        }
    }

    /// How many attempts would pass now.
    pub(crate) fn remaining(&self, counter: Counter, now: u64) -> u32 {
        (self.depth().saturating_sub(self.level(counter, now)) / self.weight(1)) as u32
    }

    /// A live counter that `former` wrote, with the same attempts in it.
    pub(crate) fn adopt(&self, counter: Counter, now: u64, former: &Self) -> Counter {
        let level = former.level(counter, now);
        if self.is_leaky() && former.is_leaky() {
            // What does not fit leaks on at its rate, or a smaller plan would take weeks over it.
            let overflow_ms = level.saturating_sub(self.depth()).div_ceil(former.rate.into());
            return self.bucket(now + overflow_ms, level.min(self.depth()));
        }
        // A caller who was spent stays spent.
        let attempts = match former.remaining(counter, now) {
            0 => self.room,
            left => (former.room - left).min(self.room),
        };
        match self.algorithm {
            Algorithm::Bucket => self.bucket(now, self.weight(attempts)),
            Algorithm::Window => {
                Counter::new(counter.ends().min(now + self.per_ms), attempts.into())
            }
        }
    }

    /// A bucket that leaked as `former` does, with as many attempts in it at this rate.
    pub(crate) fn rescale(&self, counter: Counter, now: u64, former: &Self) -> Counter {
        let is_alike = (self.rate, self.per_ms) == (former.rate, former.per_ms);
        if is_alike || !(self.is_leaky() && former.is_leaky()) {
            return counter;
        }
        let drops = u128::from(former.level(counter, now)) * u128::from(self.per_ms);
        self.bucket(now, drops.div_ceil(former.per_ms.into()).min(self.depth().into()) as u64)
    }

    pub(crate) fn overflows(&self, counter: Counter, now: u64) -> bool {
        self.level(counter, now) > self.depth()
    }

    /// How long a spent quota takes to come back whole.
    pub(crate) fn span(&self) -> Duration {
        let drain = || self.depth().div_ceil(self.rate.into());
        Duration::from_millis(if self.is_leaky() { drain() } else { self.per_ms })
    }

    /// How full a counter is: attempts for a window, drops for a bucket.
    #[inline]
    pub(crate) fn level(&self, counter: Counter, now: u64) -> u64 {
        if self.is_leaky() {
            let drops = counter.ends().saturating_sub(now) * u64::from(self.rate);
            drops.saturating_sub(counter.amount())
        } else if counter.is_live(now) {
            counter.amount()
        } else {
            0
        }
    }

    #[inline]
    fn depth(&self) -> u64 {
        self.weight(self.room)
    }

    /// Any cost beyond the room is refused alike, so capping it only prevents overflow.
    #[inline]
    fn weight(&self, cost: u32) -> u64 {
        u64::from(cost.min(self.room + 1)) * if self.is_leaky() { self.per_ms } else { 1 }
    }

    #[inline]
    fn bucket(&self, now: u64, drops: u64) -> Counter {
        let drain_ms = drops.div_ceil(self.rate.into());
        Counter::new(now + drain_ms, drain_ms * u64::from(self.rate) - drops)
    }
}
