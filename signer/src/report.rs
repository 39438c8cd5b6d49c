//! Counting the calls on attested routes, and saying why one has no proof.

use harmony_proof::{Clock, Field};
use harmony_support::{Throttle, meter};

#[derive(Debug)]
pub(crate) struct Report {
    pub(crate) signed: meter::Counter,
    /// Loading the keys has warned of this.
    pub(crate) no_key: meter::Counter,
    no_admission: Fault,
    no_address: Fault,
    unfit: Fault,
}

impl Report {
    pub(crate) fn new() -> Self {
        let calls =
            |outcome| meter::Counter::new("harmony_signer_calls_total", &[("outcome", outcome)]);
        let fault = |outcome| Fault { calls: calls(outcome), warning: Throttle::new() };
        Self {
            signed: calls("signed"),
            no_key: calls("no_key"),
            no_admission: fault("no_admission"),
            no_address: fault("no_address"),
            unfit: fault("unfit"),
        }
    }

    /// `route` is the route as listed, not the path, which may hold an email.
    pub(crate) fn no_admission<'a>(&self, clock: &Clock, route: impl FnOnce() -> &'a str) {
        if self.no_admission.count(clock) {
            tracing::warn!(
                "a call to {} goes without a proof, because no budget admitted the visitor's \
                 request: list that request's route in this BFF's policy, check its spelling, and \
                 pass the admission to the call",
                route()
            );
        }
    }

    pub(crate) fn no_address(&self, clock: &Clock) {
        if self.no_address.count(clock) {
            tracing::warn!(
                "a call goes without a proof, because the visitor has no known address: make the \
                 [address] table of this BFF's policy fit the proxy in front of it"
            );
        }
    }

    pub(crate) fn unfit(&self, clock: &Clock, rule: Field) {
        if self.unfit.count(clock) {
            tracing::warn!(
                "a call goes without a proof, because {rule}: shorten or escape its path"
            );
        }
    }
}

#[derive(Debug)]
struct Fault {
    calls: meter::Counter,
    warning: Throttle,
}

impl Fault {
    /// Counts one, and tells whether to warn of it.
    fn count(&self, clock: &Clock) -> bool {
        self.calls.increment();
        self.warning.allows(clock.coarse_ms())
    }
}
