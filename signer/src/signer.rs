//! Signing for an admitted visitor.

use std::sync::Arc;

use harmony_budget::Admitted;
use harmony_proof::{Claim, Clock, HEADER, Keys, Nonce, SignError};
use harmony_support::{Throttle, meter};
use http::{HeaderValue, Request};

/// Makes proofs, for any HTTP client.
///
/// It signs what it is given. Sending the request to the right host, once, without following
/// redirects is then up to the caller; `Backend` does all of that.
///
/// ```
/// use harmony_signer::{Admitted, HEADER, Keys, Signer};
///
/// let signer = Signer::new(Keys::parse(&"5a".repeat(32))?);
/// let visitor = Admitted::vouched_for_by_own_limiter("203.0.113.7".parse()?);
///
/// let mut request = http::Request::post("http://api:8080/auth/login").body(())?;
/// signer.sign(&mut request, &visitor);
/// assert!(request.headers().contains_key(HEADER));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// An address alone will not do:
///
/// ```compile_fail,E0308
/// # fn sign(signer: harmony_signer::Signer, mut request: http::Request<()>) {
/// signer.sign(&mut request, &std::net::IpAddr::from([203, 0, 113, 7]));
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Signer {
    keys: Keys,
    clock: Clock,
    report: Arc<Report>,
}

#[derive(Debug)]
struct Report {
    signed: meter::Counter,
    no_key: meter::Counter,
    no_address: meter::Counter,
    unfit: meter::Counter,
    unfit_warning: Throttle,
}

impl Signer {
    /// Signs with the first of `keys`, following them as they are reloaded.
    pub fn new(keys: Keys) -> Self {
        let calls =
            |outcome| meter::Counter::new("harmony_signer_calls_total", &[("outcome", outcome)]);
        let report = Report {
            signed: calls("signed"),
            no_key: calls("no_key"),
            no_address: calls("no_address"),
            unfit: calls("unfit"),
            unfit_warning: Throttle::default(),
        };
        Self { keys, clock: Clock::system(), report: Arc::new(report) }
    }

    /// Reads this clock instead of the system's.
    #[must_use]
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Removes any proof that `request` has, and adds a new one if [`Signer::proof`] makes one.
    /// Sign last, once the path is final, and anew for every retry.
    pub fn sign<B>(&self, request: &mut Request<B>, visitor: &Admitted) {
        request.headers_mut().remove(HEADER);
        if let Some(proof) = self.proof(visitor, request.method().as_str(), request.uri().path()) {
            request.headers_mut().insert(HEADER, proof);
        }
    }

    /// The value of [`HEADER`] for one call. `path` is as finally sent, without the query.
    ///
    /// `None` without a key, without an address, or for a path that the format cannot carry.
    /// Send the call anyway: the backend charges it to the BFF.
    pub fn proof(&self, visitor: &Admitted, method: &str, path: &str) -> Option<HeaderValue> {
        let report = &*self.report;
        let Some(address) = visitor.address() else {
            report.no_address.increment();
            return None;
        };
        let claim = Claim { address, method, route: path };
        let proof = harmony_proof::sign(&self.keys, claim, self.clock.wall(), Nonce::random());
        match proof {
            Ok(_) => report.signed.increment(),
            // Loading the keys has warned of this.
            Err(SignError::NoKey) => report.no_key.increment(),
            Err(SignError::Unfit(rule)) => {
                report.unfit.increment();
                if report.unfit_warning.allows(self.clock.coarse_ms()) {
                    tracing::warn!(
                        "a call goes without a proof, because {rule}: shorten or escape its path"
                    );
                }
            }
        }
        proof.ok()
    }
}
