//! A policy as plain data. Whether it came from code, TOML or JSON, one set of checks applies.

mod check;
#[cfg(feature = "serde")]
mod de;
mod describe;
mod duration;
mod error;
#[cfg(feature = "toml")]
mod file;

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;

pub(crate) use check::{Checked, within};
pub use duration::parse_duration;
pub use error::PolicyError;

/// The environment variable that overrides `store.url`.
pub const STORE_URL_VARIABLE: &str = "HARMONY_BFF_VISITOR_STORE_URL";

/// Who is calling, what each caller may spend, and where the counters live.
///
/// Displays in plain words. [`Limiter::new`](crate::Limiter::new) checks it and puts it to work.
#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields))]
pub struct Policy {
    pub(crate) address: AddressRule,
    pub(crate) budgets: IndexMap<String, BudgetRule>,
    pub(crate) store: Option<StoreRule>,
    /// A name given twice in code, kept for the check to report.
    #[cfg_attr(feature = "serde", serde(skip))]
    repeated: Option<String>,
}

impl Policy {
    /// No budgets yet; the caller is the TCP peer and counters live in memory.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how the caller's address is found.
    pub fn address(mut self, rule: AddressRule) -> Self {
        self.address = rule;
        self
    }

    /// Adds a budget. Budgets are charged in the order added.
    pub fn budget(mut self, name: &str, rule: BudgetRule) -> Self {
        if self.budgets.insert(name.into(), rule).is_some() {
            self.repeated = Some(name.into());
        }
        self
    }

    /// Shares counters and nonces through Redis or Valkey. Needs the `redis` feature.
    pub fn store(mut self, rule: StoreRule) -> Self {
        self.store = Some(rule);
        self
    }
}

/// The `[address]` table: how to find the caller's address.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(default, deny_unknown_fields, expecting = "a table"))]
pub struct AddressRule {
    pub(crate) header: Option<String>,
    pub(crate) trusted_proxies: Vec<String>,
    pub(crate) hops: Option<u32>,
    pub(crate) lenient: bool,
    pub(crate) ipv6_prefix: u32,
    pub(crate) when_unknown: WhenUnknown,
    pub(crate) exempt: Vec<String>,
}

impl AddressRule {
    /// The caller is whoever connected.
    pub fn peer() -> Self {
        Self {
            header: None,
            trusted_proxies: Vec::new(),
            hops: None,
            lenient: false,
            ipv6_prefix: 64,
            when_unknown: WhenUnknown::Refuse,
            exempt: Vec::new(),
        }
    }

    /// The caller is named by this header, when one of `trusted_proxies` connected: addresses,
    /// ranges, `loopback`, `private` or `unix`. Whoever is trusted can name any address.
    pub fn header(name: &str, trusted_proxies: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            header: Some(name.into()),
            trusted_proxies: strings(trusted_proxies),
            ..Self::peer()
        }
    }

    /// Takes a list header's Nth entry from the right, instead of skipping trusted entries.
    pub fn hops(mut self, hops: u32) -> Self {
        self.hops = Some(hops);
        self
    }

    /// With `hops`: a short chain gives its first entry, and no address means `X-Real-IP`.
    pub fn lenient(mut self) -> Self {
        self.lenient = true;
        self
    }

    /// Counts IPv6 callers per prefix of this length, 32 to 64. The default is 64.
    pub fn ipv6_prefix(mut self, bits: u32) -> Self {
        self.ipv6_prefix = bits;
        self
    }

    /// Sets what happens when a trusted proxy names no address.
    pub fn when_unknown(mut self, choice: WhenUnknown) -> Self {
        self.when_unknown = choice;
        self
    }

    /// Never counts visitors in these ranges.
    pub fn exempt(mut self, ranges: impl IntoIterator<Item: Into<String>>) -> Self {
        self.exempt = strings(ranges);
        self
    }
}

impl Default for AddressRule {
    fn default() -> Self {
        Self::peer()
    }
}

/// What the BFF or the edge does with a caller whose address is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenUnknown {
    /// Answers 503. The default.
    Refuse,
    /// Suspends address limits for that request. Accounts stay limited.
    Allow,
}

/// One `[budgets.<name>]` table.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields, expecting = "a table"))]
pub struct BudgetRule {
    pub(crate) limit: u32,
    #[cfg_attr(feature = "serde", serde(deserialize_with = "de::duration"))]
    pub(crate) per: Duration,
    pub(crate) burst: Option<u32>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) routes: Vec<String>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) default: bool,
    pub(crate) account_multiplier: Option<u32>,
    #[cfg_attr(feature = "serde", serde(default = "default_capacity"))]
    pub(crate) capacity: u32,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) shadow: bool,
}

impl BudgetRule {
    /// `limit` attempts in a fixed window of length `per`, opened by the first attempt.
    pub fn new(limit: u32, per: Duration) -> Self {
        Self {
            limit,
            per,
            burst: None,
            routes: Vec::new(),
            default: false,
            account_multiplier: None,
            capacity: default_capacity(),
            shadow: false,
        }
    }

    /// Makes it a leaky bucket, as nginx's `burst=N nodelay`: `burst + 1` pass at once.
    pub fn burst(mut self, burst: u32) -> Self {
        self.burst = Some(burst);
        self
    }

    /// Charges requests that match one of these, such as `POST /{lang}/login` or `* /api/{*rest}`.
    pub fn routes(mut self, routes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.routes = strings(routes);
        self
    }

    /// Charges every request that matches no budget's routes.
    pub fn as_default(mut self) -> Self {
        self.default = true;
        self
    }

    /// Gives each verified [`Account`](crate::Account) a counter of its own, with limit and
    /// burst multiplied. Without this, accounts are counted by address like anyone else.
    pub fn account_multiplier(mut self, multiplier: u32) -> Self {
        self.account_multiplier = Some(multiplier);
        self
    }

    /// The most live address counters in memory, and separately the most for accounts and
    /// handler keys. The default is a million.
    pub fn capacity(mut self, counters: u32) -> Self {
        self.capacity = counters;
        self
    }

    /// Counts and reports, but never refuses.
    pub fn shadow(mut self) -> Self {
        self.shadow = true;
        self
    }
}

/// The `[store]` table: Redis or Valkey, shared by several replicas.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(deny_unknown_fields, expecting = "a table"))]
pub struct StoreRule {
    pub(crate) url: Option<SecretUrl>,
    pub(crate) prefix: String,
    #[cfg_attr(feature = "serde", serde(default = "default_timeout"))]
    #[cfg_attr(feature = "serde", serde(deserialize_with = "de::duration"))]
    pub(crate) timeout: Duration,
    #[cfg_attr(feature = "serde", serde(default))]
    pub(crate) when_down: WhenDown,
}

impl StoreRule {
    /// The server at `url`, which `HARMONY_BFF_VISITOR_STORE_URL` overrides. Every key starts
    /// with `prefix`, which keeps BFF, backend and environments apart.
    pub fn new(url: &str, prefix: &str) -> Self {
        Self {
            url: Some(SecretUrl(url.into())),
            prefix: prefix.into(),
            timeout: default_timeout(),
            when_down: WhenDown::Local,
        }
    }

    /// The deadline of every call, reconnecting included. The default is 100 ms.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets what happens during an outage.
    pub fn when_down(mut self, choice: WhenDown) -> Self {
        self.when_down = choice;
        self
    }
}

/// What a replica does while the store is down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenDown {
    /// Carries on in its own memory. The default.
    #[default]
    Local,
    /// Budgets answer 503, and proofs fall back.
    Refuse,
}

/// A URL that may hold a password.
#[derive(Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Deserialize), serde(transparent))]
pub(crate) struct SecretUrl(pub(crate) String);

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretUrl(..)")
    }
}

fn default_capacity() -> u32 {
    1_000_000
}

fn default_timeout() -> Duration {
    Duration::from_millis(100)
}

fn strings(items: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
