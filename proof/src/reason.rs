//! Why a proof was not accepted, and what to do about it.

use std::fmt;
use std::sync::Arc;

use crate::{Field, KeyId, Timestamp};

/// Why a request falls back to the direct-access budget, in the order checked.
///
/// Displays as one line for an operator, which never holds a key or a proof.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// No key is configured.
    NoKey,
    /// The request has no proof header.
    Missing,
    /// The request has more than one.
    Duplicated,
    /// The value breaks the grammar.
    Malformed(Field),
    /// No configured key has the proof's key id.
    UnknownKey {
        /// The id in the proof.
        key_id: KeyId,
        /// The ids of the configured keys.
        known: Arc<[KeyId]>,
    },
    /// The MAC differs.
    BadSignature {
        /// The key that the proof names.
        key_id: KeyId,
    },
    /// The proof is for another method or path.
    WrongRoute {
        /// Method and route in the proof, escaped and cut to 200 characters.
        signed: Box<str>,
        /// Those of the request, likewise.
        received: Box<str>,
    },
    /// The proof is more than 60 s old.
    Expired {
        /// Its age.
        age_ms: i64,
    },
    /// The proof is stamped more than 5 s ahead.
    FromFuture {
        /// How far ahead.
        lead_ms: i64,
    },
    /// The proof is no newer than one that the replay cache has forgotten.
    BeforeHorizon {
        /// The proof's stamp.
        issued: Timestamp,
        /// Only later stamps are accepted.
        horizon: Timestamp,
    },
    /// The nonce was already claimed.
    Replayed,
    /// The shared store is down and the policy says `when_down = "refuse"`.
    StoreUnavailable,
}

impl Reason {
    /// Every [`Reason::code`], in the order checked.
    pub const CODES: [&'static str; 12] = [
        "no_key",
        "missing",
        "duplicated",
        "malformed",
        "unknown_key",
        "bad_signature",
        "wrong_route",
        "expired",
        "from_future",
        "before_horizon",
        "replayed",
        "store_unavailable",
    ];

    /// The protocol's name for this reason, such as `wrong_route`.
    pub fn code(&self) -> &'static str {
        Self::CODES[self.index()]
    }

    /// This reason's place in [`Reason::CODES`].
    pub fn index(&self) -> usize {
        match self {
            Self::NoKey => 0,
            Self::Missing => 1,
            Self::Duplicated => 2,
            Self::Malformed(_) => 3,
            Self::UnknownKey { .. } => 4,
            Self::BadSignature { .. } => 5,
            Self::WrongRoute { .. } => 6,
            Self::Expired { .. } => 7,
            Self::FromFuture { .. } => 8,
            Self::BeforeHorizon { .. } => 9,
            Self::Replayed => 10,
            Self::StoreUnavailable => 11,
        }
    }

    /// What to change if honest traffic falls back for this reason.
    pub fn cure(&self) -> &'static str {
        match self {
            Self::NoKey => "set HARMONY_BFF_VISITOR_KEY to the BFF's value",
            Self::Missing => {
                "if the caller is the BFF, give it the key, list this route for attestation, and \
                 check that a budget in its policy admits the visitor's request"
            }
            Self::Duplicated => "find the proxy or middleware that appends the header",
            Self::Malformed(_) => "find the proxy that joins or rewrites the header",
            Self::UnknownKey { .. } => "compare `harmony-visitor key ids` on both sides",
            Self::BadSignature { .. } => "nothing, unless a proxy alters the header",
            Self::WrongRoute { .. } => {
                "stop the proxy rewriting the path, or set the verifier's stripped prefix"
            }
            Self::Expired { .. } | Self::FromFuture { .. } => "synchronise both clocks with NTP",
            Self::BeforeHorizon { .. } => {
                "normal just after a start; otherwise synchronise clocks or raise the replay capacity"
            }
            Self::Replayed => "sign every retry anew, and turn off retries in proxies",
            Self::StoreUnavailable => "restore the store, or set when_down = \"local\"",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoKey => f.write_str("no key is configured"),
            Self::Missing => f.write_str("the request carries no proof"),
            Self::Duplicated => f.write_str("the request carries more than one proof"),
            Self::Malformed(field) => write!(f, "the proof is malformed: {field}"),
            Self::UnknownKey { key_id, known } => {
                write!(f, "key {key_id} is not among {}", KeyId::list(known))
            }
            Self::BadSignature { key_id } => write!(f, "the MAC is not that of key {key_id}"),
            Self::WrongRoute { signed, received } => {
                write!(f, "signed for {signed}, received {received}")
            }
            Self::Expired { age_ms } => write!(
                f,
                "the proof is {} s old: it was held up, or the signer's clock is behind",
                seconds(*age_ms)
            ),
            Self::FromFuture { lead_ms } => {
                write!(f, "signer's clock is {} s ahead", seconds(*lead_ms))
            }
            Self::BeforeHorizon { issued, horizon } => {
                write!(f, "stamped {issued}, not after the replay horizon {horizon}")
            }
            Self::Replayed => f.write_str("the proof was already used"),
            Self::StoreUnavailable => f.write_str("the shared store is down"),
        }
    }
}

impl std::error::Error for Reason {}

/// To a tenth, so that a few milliseconds in transit do not show as 8.997.
fn seconds(milliseconds: i64) -> f64 {
    (milliseconds as f64 / 100.0).round() / 10.0
}
