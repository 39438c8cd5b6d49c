//! Whose counter a charge goes to.

use std::fmt;
use std::net::IpAddr;

use sha2::{Digest, Sha256};

use crate::address::Group;
use crate::email;

/// Whose counter to charge. Kinds never share a counter, even for equal text.
///
/// Text of any length is hashed to 16 bytes and not kept. `Debug` does not show it.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// An address, grouped and exempted as the policy says.
    Address(IpAddr),
    /// A verified account. It gets the budget's `account_multiplier`, if there is one.
    Account(&'a str),
    /// An email address. Spellings that differ only in case, accents, width, surrounding white
    /// space or characters that do not show share a counter.
    Email(&'a str),
    /// An API key.
    ApiKey(&'a str),
    /// A tenant.
    Tenant(&'a str),
    /// An MFA challenge.
    Challenge(&'a str),
    /// Anything else that the application counts by.
    Other(&'a str),
}

impl Subject<'_> {
    /// Stored keys depend on these names.
    fn kind(self) -> &'static str {
        match self {
            Self::Address(_) => "address",
            Self::Account(_) => "account",
            Self::Email(_) => "email",
            Self::ApiKey(_) => "api-key",
            Self::Tenant(_) => "tenant",
            Self::Challenge(_) => "challenge",
            Self::Other(_) => "other",
        }
    }

    #[inline(always)]
    pub(crate) fn id(self, group: impl FnOnce(IpAddr) -> Group) -> CounterId {
        match self {
            Self::Address(address) => CounterId::Address(group(address)),
            Self::Account(text) => CounterId::Account(self.digest(text)),
            Self::Email(text) => CounterId::Key(self.digest_folded(text)),
            Self::ApiKey(text) | Self::Tenant(text) | Self::Challenge(text) | Self::Other(text) => {
                CounterId::Key(self.digest(text))
            }
        }
    }

    fn digest_folded(self, text: &str) -> u128 {
        self.digest(&email::fold(text))
    }

    fn digest(self, text: &str) -> u128 {
        let hash = Sha256::new().chain_update(self.kind()).chain_update(":").chain_update(text);
        let hash = hash.finalize();
        u128::from_be_bytes(std::array::from_fn(|index| hash[index]))
    }
}

impl From<IpAddr> for Subject<'_> {
    #[inline]
    fn from(address: IpAddr) -> Self {
        Self::Address(address)
    }
}

impl fmt::Debug for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subject({})", self.kind())
    }
}

/// A subject in fixed size. Displays as it appears in a store key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CounterId {
    Address(Group),
    Account(u128),
    Key(u128),
}

impl fmt::Display for CounterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(group) => write!(f, "ip:{group}"),
            Self::Account(digest) => write!(f, "account:{digest:032x}"),
            Self::Key(digest) => write!(f, "key:{digest:032x}"),
        }
    }
}
