//! The tower layer that verifies and charges.

use harmony_budget::support::{Gate, Guard, Guarded};
use harmony_budget::{Admitted, Bill, Limiter, PolicyError, Refusal};
use harmony_proof::{HEADER, Keys, Reason};
use http::request::Parts;
use tower_layer::Layer;

use crate::request::Incoming;
use crate::{Verdict, Verifier, Visitor};

/// Runs [`Verifier::verify`] on each request before its body is read. A refusal is answered
/// here; any other request goes on with a [`Visitor`] in its extensions.
#[derive(Clone, Debug)]
pub struct VerifyLayer(Guard<Verifier>);

impl VerifyLayer {
    /// A layer with a [`Verifier`] of its own. For other settings, build one and use `from`.
    pub fn new(keys: Keys, limiter: Limiter) -> Self {
        Verifier::new(keys, limiter).into()
    }

    /// A layer that charges this one budget whatever the path, to attach to a single route.
    /// It shares this layer's replay cache, and repeats nothing that an outer layer has done.
    pub fn for_budget(&self, name: &str) -> Result<Self, PolicyError> {
        self.0.for_budget(name).map(Self)
    }
}

impl From<Verifier> for VerifyLayer {
    fn from(verifier: Verifier) -> Self {
        Self(Guard::new(verifier))
    }
}

impl<S> Layer<S> for VerifyLayer {
    type Service = Guarded<S, Verifier>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.wrap(inner)
    }
}

impl Gate for Verifier {
    fn limiter(&self) -> &Limiter {
        Verifier::limiter(self)
    }

    async fn pass(&self, request: &mut Parts, bill: Bill<'_>) -> Result<Option<Admitted>, Refusal> {
        let (mut incoming, shared) = (Incoming::of(request), self.limiter().is_shared());
        if let Some(found_by_outer_layer) = request.extensions.get::<Visitor>() {
            incoming.had_proof = found_by_outer_layer.reason() != Some(&Reason::Missing);
            return self.charge(incoming, Some(found_by_outer_layer), bill, shared).await;
        }
        let Verdict { visitor, admission } = self.judge(incoming, bill, shared).await;
        request.headers.remove(HEADER);
        if let Some(visitor) = visitor {
            request.extensions.insert(visitor);
        }
        admission
    }
}
