//! From header bytes to an attested address: all twelve checks.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use harmony_budget::Limiter;
use harmony_budget::support::Claimed;
use harmony_proof::{Keys, MAX_AGE_MS, Proof, Reason, Received};
use harmony_support::upkeep;

use crate::replay::ReplayCache;
use crate::report::Report;

const DEFAULT_REPLAY_CAPACITY: NonZeroUsize = NonZeroUsize::new(1 << 20).unwrap();
const SWEEP_EVERY: Duration = Duration::from_secs(1);

/// The store keeps a nonce this long after its proof has expired here, for the sake of
/// replicas whose clocks are behind ours.
const REPLICA_LAG_MS: i64 = 30_000;

/// Verifies proofs and charges budgets. Make one per process: clones share its replay cache,
/// and two verifiers would each accept the same proof.
///
/// ```
/// use harmony_verifier::{Keys, Limiter, Peer, Policy, Reason, Verifier, Visitor};
///
/// let verifier = Verifier::new(Keys::parse(&"5a".repeat(32))?, Limiter::new(Policy::new())?);
///
/// let address = "198.51.100.9".parse()?;
/// let request = http::Request::post("/auth/login").extension(Peer::Ip(address)).body(())?;
/// let verdict = verifier.verify_local(&mut request.into_parts().0);
/// assert_eq!(verdict.visitor, Some(Visitor::Direct { address, reason: Reason::Missing }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Verifier(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    keys: Keys,
    pub(crate) limiter: Limiter,
    stripped_prefix: String,
    replays: ReplayCache,
    pub(crate) report: Report,
}

/// A proof that this process has not seen before.
pub(crate) struct Fresh {
    proof: Proof,
    skew_ms: i64,
}

impl Verifier {
    /// Accepts proofs signed with any of `keys`, following them as they are reloaded. It reads
    /// the limiter's clock and shares nonces through its store, if it has one.
    pub fn new(keys: Keys, limiter: Limiter) -> Self {
        Self::builder(keys, limiter).build()
    }

    /// [`Verifier::new`], with settings.
    pub fn builder(keys: Keys, limiter: Limiter) -> VerifierBuilder {
        VerifierBuilder {
            keys,
            limiter,
            stripped_prefix: String::new(),
            replay_capacity: DEFAULT_REPLAY_CAPACITY,
            strict_start: false,
        }
    }

    /// The limiter that it charges.
    pub fn limiter(&self) -> &Limiter {
        &self.0.limiter
    }

    /// Verifies a proof header, given as one value per line, and uses its nonce up. It charges
    /// nothing: [`Verifier::verify`] does the whole job.
    pub async fn attest(
        &self,
        lines: impl IntoIterator<Item: AsRef<[u8]>>,
        method: &str,
        path: &str,
    ) -> Result<IpAddr, Reason> {
        let outcome = async { self.claim_everywhere(self.check(lines, method, path)?).await };
        outcome.await.inspect_err(|reason| self.0.report.fell_back(reason, None))
    }

    /// [`Verifier::attest`] against this process's replay cache alone, without a runtime.
    #[inline]
    pub fn attest_local(
        &self,
        lines: impl IntoIterator<Item: AsRef<[u8]>>,
        method: &str,
        path: &str,
    ) -> Result<IpAddr, Reason> {
        let outcome = self.check(lines, method, path).map(|fresh| self.accept(fresh));
        outcome.inspect_err(|reason| self.0.report.fell_back(reason, None))
    }

    /// Checks 1 to 11, as far as this process knows.
    #[inline]
    pub(crate) fn check(
        &self,
        lines: impl IntoIterator<Item: AsRef<[u8]>>,
        method: &str,
        path: &str,
    ) -> Result<Fresh, Reason> {
        let Inner { keys, limiter, stripped_prefix, replays, .. } = &*self.0;
        let now = limiter.clock().wall();
        let request = Received::new(method, path).under(stripped_prefix);
        let proof = harmony_proof::check(keys, lines, request, now)?;
        replays.claim(proof.nonce(), proof.issued(), now)?;
        Ok(Fresh { proof, skew_ms: proof.issued().since(now) })
    }

    /// Checks 11 and 12 in the shared store. The local claim came first, so whatever becomes
    /// of the store, no replica accepts a proof twice.
    pub(crate) async fn claim_everywhere(&self, fresh: Fresh) -> Result<IpAddr, Reason> {
        let lifetime = Duration::from_millis((fresh.skew_ms + MAX_AGE_MS + REPLICA_LAG_MS) as u64);
        match self.limiter().claim_once(&fresh.proof.nonce().to_bytes(), lifetime).await {
            Claimed::First => Ok(self.accept(fresh)),
            Claimed::Again => Err(Reason::Replayed),
            Claimed::Unavailable => Err(Reason::StoreUnavailable),
        }
    }

    #[inline]
    pub(crate) fn accept(&self, Fresh { proof, skew_ms }: Fresh) -> IpAddr {
        self.0.report.attested(proof.key_id(), skew_ms);
        proof.address()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verifier").field(&self.0.keys).field(self.limiter()).finish()
    }
}

/// The settings of a [`Verifier`].
#[derive(Debug)]
#[must_use]
pub struct VerifierBuilder {
    keys: Keys,
    limiter: Limiter,
    stripped_prefix: String,
    replay_capacity: NonZeroUsize,
    strict_start: bool,
}

impl VerifierBuilder {
    /// The prefix, such as `/api`, that a proxy strips between the BFF and this backend. Proofs
    /// must name the path with it; budgets match the path without it.
    pub fn stripped_prefix(mut self, prefix: &str) -> Self {
        self.stripped_prefix = match prefix.trim_matches('/') {
            "" => String::new(),
            prefix => format!("/{prefix}"),
        };
        self
    }

    /// The most nonces to remember; 1,048,576 by default. Memory is taken as they come. When
    /// the cache is full, proofs must be fresher than the traffic that it holds.
    pub fn replay_capacity(mut self, nonces: NonZeroUsize) -> Self {
        self.replay_capacity = nonces;
        self
    }

    /// Refuses proofs stamped up to 5 s after the start. This stops replays across a quick
    /// restart even if the signer's clock leads, at the price of 5 s of fallback.
    pub fn strict_start(mut self) -> Self {
        self.strict_start = true;
        self
    }

    /// The verifier. Proofs stamped before this moment are refused.
    pub fn build(self) -> Verifier {
        let Self { keys, limiter, stripped_prefix, replay_capacity, strict_start } = self;
        let clock = limiter.clock().clone();
        let replays = ReplayCache::new(replay_capacity, strict_start, clock.wall());
        let report = Report::new(clock.clone());
        let inner = Arc::new(Inner { keys, limiter, stripped_prefix, replays, report });
        upkeep::every(SWEEP_EVERY, &inner, move |inner| {
            inner.report.set_gauges(inner.replays.sweep(|| clock.wall()), replay_capacity);
        });
        Verifier(inner)
    }
}
