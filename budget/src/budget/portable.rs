//! A receipt in bytes, which mean the same to every replica.

use std::time::Duration;

use super::Budget;
use super::outcome::{Held, Receipt};
use crate::address::Group;
use crate::count::{Counter, Quota, Standing};
use crate::respond::RateLimitFields;
use crate::subject::{CounterId, Kind};

/// A kind is written as its place here, and an address as the next number.
const KINDS: [Kind; 8] = {
    use Kind::{Account, ApiKey, Challenge, Email, KnownEmail, Other, Pair, Tenant};
    [Account, Email, KnownEmail, ApiKey, Tenant, Challenge, Other, Pair]
};

/// A charge, with its budget by name.
pub(crate) struct Portable {
    pub(crate) budget: String,
    id: CounterId,
    cost: u32,
    held: Held,
    standing: Standing,
}

impl Portable {
    pub(crate) fn write(budget: &Budget, receipt: &Receipt, bytes: &mut Vec<u8>) {
        let Receipt { id, cost, standing: Standing { quota, counter, now, .. }, .. } = *receipt;
        let (kind, subject) = match id {
            CounterId::Address(group) => (KINDS.len(), u128::from(group.0).to_be_bytes()),
            CounterId::Digest(kind, digest) => {
                (KINDS.iter().take_while(|&&it| it != kind).count(), digest)
            }
        };
        let (place, ends) = match receipt.held {
            Held::InMemory if receipt.budget == budget.0.id => (1, counter.ends()),
            Held::InStore { ends } if receipt.budget == budget.0.id => (2, ends),
            _ => (0, 0),
        };
        bytes.extend([budget.name().len() as u8, kind as u8, place, quota.is_leaky().into()]);
        bytes.extend(subject);
        bytes.extend([cost, quota.rate, quota.room].map(u32::to_be_bytes).as_flattened());
        let left = counter.ends().saturating_sub(now);
        bytes.extend([quota.per_ms, ends, left].map(u64::to_be_bytes).as_flattened());
        bytes.extend(budget.name().as_bytes());
    }

    /// Takes one charge off `bytes`, which must be known to come from [`Portable::write`].
    pub(crate) fn read(bytes: &mut &[u8]) -> Option<Self> {
        let ([name_length, kind, place, is_leaky], subject) = (take(bytes)?, take(bytes)?);
        let [cost, rate, room] = [take(bytes)?, take(bytes)?, take(bytes)?].map(u32::from_be_bytes);
        let [per_ms, ends, left] =
            [take(bytes)?, take(bytes)?, take(bytes)?].map(u64::from_be_bytes);
        let budget = str::from_utf8(bytes.split_off(..name_length.into())?).ok()?.into();

        let id = match KINDS.get(usize::from(kind)) {
            Some(&kind) => CounterId::Digest(kind, subject),
            None => CounterId::Address(Group(u128::from_be_bytes(subject) as u64)),
        };
        let (held, ends_here) = match place {
            1 => (Held::InMemory, ends),
            2 => (Held::InStore { ends }, left),
            _ => (Held::Nowhere, left),
        };
        let quota = Quota::new(rate, per_ms, room.checked_sub(1).filter(|_| is_leaky == 1))?;
        let standing = Standing::new(quota, Counter::new(ends_here, 0), ends_here - left);
        Some(Self { budget, id, cost, held, standing })
    }

    /// If the store holds the charge, for how long it would have when it was made.
    pub(crate) fn time_in_store(&self) -> Option<Duration> {
        matches!(self.held, Held::InStore { .. }).then(|| self.standing.reset())
    }

    pub(crate) fn into_receipt(self, budget: &Budget) -> Receipt {
        let Self { id, cost, held, standing, .. } = self;
        let (budget, fields) = (budget.0.id, RateLimitFields::Off);
        Receipt { budget, id, cost, held, standing, fields, name: None }
    }
}

pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
