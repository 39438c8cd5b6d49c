//! Receipts as text, for a client in another process.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use harmony_proof::Nonce;
use harmony_support::Lock;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::admitted::Admitted;
use crate::budget::portable::{Portable, take};
use crate::budget::{Budget, Receipt};
use crate::limiter::Limiter;
use crate::plan::{Claimed, Payer, Plan};
use crate::request::RequestHead;

/// Names the layout too, so that a receipt in any other is simply not authentic.
const LABEL: &[u8] = b"harmony-bff-visitor receipt v1 ";

const MAX_AGE: Duration = Duration::from_secs(3600);

/// Replicas' clocks differ by less than this.
const MAX_SKEW: Duration = Duration::from_secs(60);

/// So many fit the 4 KiB in which nginx reads an answer's head.
const MAX_CHARGES: usize = 16;

const MAX_REMEMBERED: usize = 1 << 20;

/// Turns receipts into text that cannot be forged, and refunds each such text once.
///
/// The text is good for an hour. A charge in the store can be refunded by any replica that has
/// the same secret; a charge in memory, only by the `ReceiptSealer` that sealed it.
///
/// ```
/// use std::time::Duration;
/// use harmony_budget::{BudgetRule, Email, Limiter, Policy, ReceiptSealer};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let secret = [7; 32];
/// let hourly = BudgetRule::new(3, Duration::from_secs(3600));
/// let limiter = Limiter::new(Policy::new().budget("contact-email", hourly))?;
/// let emails = limiter.budget("contact-email")?;
/// let sealer = ReceiptSealer::new(limiter, &secret);
///
/// let text = sealer.seal(&emails, emails.charge(Email("ada@example.org")).await?);
/// assert!(sealer.refund(&text).await);
/// assert!(!sealer.refund(&text).await);
/// # Ok(()) }
/// ```
pub struct ReceiptSealer {
    limiter: Limiter,
    keyed: Hmac<Sha256>,
    /// Tells this sealer from those of other replicas and of earlier processes.
    id: [u8; 12],
    used: Lock<Used>,
}

impl ReceiptSealer {
    /// Whoever knows `secret` can undo any charge of `limiter`, so it should be 32 random bytes.
    pub fn new(limiter: Limiter, secret: &[u8]) -> Self {
        let keyed = Hmac::new_from_slice(secret).expect("HMAC takes any key length");
        let (keyed, id) = (Mac::chain_update(keyed, LABEL), Nonce::random().to_bytes());
        Self { limiter, keyed, id, used: Lock::default() }
    }

    /// A charge of `budget` as hex digits. They hold the address, or any other subject's digest.
    pub fn seal(&self, budget: &Budget, receipt: Receipt) -> String {
        self.seal_all([(budget, &receipt)])
    }

    /// One text for what [`Admitted::succeeded`] would give back, up to 16 charges. That call
    /// then does nothing. `None` if no budget that was paid counts failures.
    pub fn seal_refundable(&self, admitted: &Admitted) -> Option<String> {
        let charges = admitted.take_refundable();
        let kept = charges.iter().take(MAX_CHARGES).map(|(budget, receipt)| (budget, receipt));
        (!charges.is_empty()).then(|| self.seal_all(kept))
    }

    /// Undoes the charges in `text`, and says whether it undid any. It does not if the text is
    /// forged, used or too old, or where [`Budget::refund`] would not.
    pub async fn refund(&self, text: &str) -> bool {
        let Some(Opened { issued, nonce, charges }) = self.open(text) else { return false };
        // A used receipt must be remembered for as long as any of its charges stands.
        let in_store = charges.iter().filter_map(Portable::time_in_store).max();
        let is_first = match in_store {
            Some(left) => self.claim_in_store(nonce, left.min(MAX_AGE) + MAX_SKEW).await,
            None => self.used.lock().claim(issued, nonce, self.oldest()),
        };
        let mut refunded = false;
        for charge in charges.into_iter().filter(|_| is_first) {
            if let Ok(budget) = self.limiter.budget(&charge.budget) {
                refunded |= budget.refund(charge.into_receipt(&budget)).await;
            }
        }
        refunded
    }

    fn seal_all<'a>(&self, charges: impl IntoIterator<Item = (&'a Budget, &'a Receipt)>) -> String {
        let mut bytes = Vec::with_capacity(160);
        bytes.extend(self.limiter.clock().wall().0.to_be_bytes());
        bytes.extend(Nonce::random().to_bytes());
        bytes.extend(self.id);
        for (budget, receipt) in charges {
            Portable::write(budget, receipt, &mut bytes);
        }
        bytes.extend(self.keyed.clone().chain_update(&bytes).finalize().into_bytes());
        const_hex::encode(bytes)
    }

    /// Nothing is read until the MAC has been compared, in constant time.
    fn open(&self, text: &str) -> Option<Opened> {
        let bytes = const_hex::decode(text).ok()?;
        let (mut rest, mac) = bytes.split_last_chunk::<32>()?;
        self.keyed.clone().chain_update(rest).verify_slice(mac).ok()?;

        let (issued, nonce) = (i64::from_be_bytes(take(&mut rest)?), take(&mut rest)?);
        let is_ours = take(&mut rest)? == self.id;
        let charges = std::iter::from_fn(|| Portable::read(&mut rest));
        let charges = charges.filter(|it| is_ours || it.time_in_store().is_some()).collect();
        (issued > self.oldest()).then_some(Opened { issued, nonce, charges })
    }

    async fn claim_in_store(&self, nonce: [u8; 12], lifetime: Duration) -> bool {
        let no_budgets = Plan::new(&self.limiter, &RequestHead::new("", ""));
        let Some(claim) = no_budgets.apply_once(Payer::NoPeer, nonce, lifetime) else {
            return false;
        };
        matches!(claim.await, Claimed::First(_))
    }

    fn oldest(&self) -> i64 {
        self.limiter.clock().wall().0 - MAX_AGE.as_millis() as i64
    }
}

impl fmt::Debug for ReceiptSealer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReceiptSealer(..)")
    }
}

struct Opened {
    issued: i64,
    nonce: [u8; 12],
    charges: Vec<Portable>,
}

/// The used receipts of charges in memory. Forgetting one voids all that are no newer.
#[derive(Default)]
struct Used {
    receipts: BTreeSet<(i64, [u8; 12])>,
    horizon: i64,
}

impl Used {
    fn claim(&mut self, issued: i64, nonce: [u8; 12], oldest: i64) -> bool {
        let is_first = issued > self.horizon && self.receipts.insert((issued, nonce));
        // Two at a time: the set shrinks, and no call pays for a whole hour.
        for _ in 0..2 {
            if let Some(&(first, _)) = self.receipts.first()
                && (first <= oldest || self.receipts.len() > MAX_REMEMBERED)
            {
                self.receipts.pop_first();
                self.horizon = first;
            }
        }
        is_first
    }
}
