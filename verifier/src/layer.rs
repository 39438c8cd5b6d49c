//! The tower layer that verifies and charges.

use harmony_budget::{
    Admission, Admit, AdmitService, Budget, Eventually, Limiter, PolicyError, RequestHead,
};
use harmony_proof::Keys;
use harmony_proof::Reason::{BeforeHorizon, Replayed, StoreUnavailable};
use http::request::Parts;
use tower_layer::Layer;

use crate::request::{Finding, Lines, take_proof};
use crate::verifier::Verifier;
use crate::visitor::Visitor;

/// Runs [`Verifier::verify`] on each request before its body is read. A refusal is answered
/// here; any other request goes on with a [`Visitor`] in its extensions.
#[derive(Clone, Debug)]
pub struct VerifyLayer {
    verifier: Verifier,
    only: Option<Budget>,
}

impl VerifyLayer {
    /// A layer with a [`Verifier`] of its own. For other settings, build one and use `from`.
    pub fn new(keys: Keys, limiter: Limiter) -> Self {
        Verifier::new(keys, limiter).into()
    }

    /// A layer that charges this one budget whatever the path, to attach to a single route.
    /// It shares this layer's replay cache, and repeats nothing that an outer layer has done.
    pub fn for_budget(&self, name: &str) -> Result<Self, PolicyError> {
        let only = Some(self.verifier.limiter().budget(name)?);
        Ok(Self { verifier: self.verifier.clone(), only })
    }
}

impl From<Verifier> for VerifyLayer {
    fn from(verifier: Verifier) -> Self {
        Self { verifier, only: None }
    }
}

impl<S> Layer<S> for VerifyLayer {
    type Service = AdmitService<S, Verifier>;

    fn layer(&self, inner: S) -> Self::Service {
        AdmitService::new(inner, self.verifier.clone(), self.only.clone())
    }
}

/// What a layer leaves for those inside it, since the proof is used up and off the headers.
#[derive(Clone)]
struct Outer {
    verifier: u64,
    proof: Lines,
    finding: Finding,
}

impl Admit for Verifier {
    type Visitor = Visitor;

    fn limiter(&self) -> &Limiter {
        Verifier::limiter(self)
    }

    #[inline]
    fn decide(&self, mut request: Parts, only: Option<&Budget>) -> Eventually<(Parts, Admission)> {
        let (proof, outer) = match request.extensions.remove::<Outer>() {
            Some(Outer { verifier, proof, finding }) => (proof, Some((verifier, finding))),
            None => (take_proof(&mut request.headers), None),
        };
        let head = RequestHead::from(&request);
        let plan = self.unpaid(&head, only, request.extensions.get());
        if let Some((_, Finding { unlimited: Some(unlimited), .. })) = &outer
            && !plan.is_empty()
        {
            unlimited.withdraw();
        }
        let decided = match outer.filter(|outer| self.shares(outer, &proof, &head)) {
            Some((_, mut finding)) => {
                self.report_late(&mut finding, !plan.is_empty());
                plan.apply(finding.payer).map(|admission| (finding, admission))
            }
            None => Verifier::decide(self, &head, proof.each_ref().map(Option::as_ref), plan),
        };
        let verifier = self.0.id;
        decided.map(move |(finding, admission)| {
            match finding.visitor.clone() {
                Some(visitor) => request.extensions.insert(visitor),
                None => request.extensions.remove(),
            };
            request.extensions.insert(Outer { verifier, proof, finding });
            (request, admission)
        })
    }
}

impl Verifier {
    /// Whether an outer layer's finding holds here too. Another verifier's does if the proof is
    /// good for both, since that one has then claimed it, perhaps in the store that we would ask.
    fn shares(&self, outer: &(u64, Finding), proof: &Lines, head: &RequestHead<'_>) -> bool {
        let (verifier, Finding { visitor, .. }) = outer;
        let was_good = matches!(
            visitor.as_ref().map(Visitor::reason),
            Some(None | Some(BeforeHorizon { .. } | Replayed | StoreUnavailable))
        );
        *verifier == self.0.id
            || (was_good
                && self.authenticate(proof.iter().flatten(), head.method, head.path()).is_ok())
    }

    /// A request without a proof turns out to need one.
    fn report_late(&self, finding: &mut Finding, is_charged: bool) {
        if let Some(Visitor::Direct { address, reason }) = &finding.visitor
            && finding.is_unreported
            && is_charged
        {
            self.0.report.fell_back(reason, Some(*address));
            finding.is_unreported = false;
        }
    }
}
