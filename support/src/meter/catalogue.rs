//! Every metric, with its help text.

/// A metric's type, and for a gauge, how the values of several limiters make one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Counter,
    Sum,
    Least,
    FurthestFromZero,
}

pub(super) fn describe(name: &str) -> (Kind, &'static str) {
    use Kind::{Counter, FurthestFromZero, Least, Sum};
    match name.trim_start_matches("harmony_") {
        "attested_total" => (Counter, "Attested proofs, by the key that signed them."),
        "budget_capacity" => (Sum, "The most counters that a budget's table holds."),
        "budget_counters" => (Sum, "Counters in a budget's table."),
        "budget_decisions_total" => (Counter, "Charges, by budget and outcome."),
        "clock_skew_seconds" => {
            (FurthestFromZero, "The last authentic proof's stamp less our time.")
        }
        "proofs_total" => (Counter, "Requests verified, by outcome and reason."),
        "replay_capacity" => (Sum, "The most proofs that the replay cache holds."),
        "replay_nonces" => (Sum, "Proofs in the replay cache."),
        "serve_rejected_total" => (Counter, "Calls that could not be judged, by reason."),
        "serve_reloads_total" => (Counter, "Reloads of the policy, by outcome."),
        "signer_calls_total" => (Counter, "Calls on attested routes, by outcome."),
        "store_calls_total" => (Counter, "Calls to the shared store, by outcome."),
        "store_outages_total" => (Counter, "Outages of the shared store."),
        "store_up" => (Least, "1 while the shared store answers, else 0."),
        _ => unreachable!("{name} is not in the catalogue"),
    }
}

impl Kind {
    pub(super) fn combine(self, one: f64, other: f64) -> f64 {
        match self {
            Self::Counter | Self::Sum => one + other,
            Self::Least => one.min(other),
            Self::FurthestFromZero if other.abs() > one.abs() => other,
            Self::FurthestFromZero => one,
        }
    }
}
