//! The whole job for one request: verify, fall back if need be, and charge.

use std::net::{IpAddr, Ipv4Addr};

use harmony_budget::support::{at_once, full_path, peer};
use harmony_budget::{Account, Admitted, Bill, Caller, Peer, Refusal};
use harmony_proof::{HEADER, Reason};
use http::HeaderMap;
use http::request::Parts;

use crate::{Verifier, Visitor};

/// What became of a request.
#[derive(Debug)]
#[must_use]
pub struct Verdict {
    /// Who was charged. `None` only if there is no good proof and the server did not say who
    /// connected; any budget then refuses, with the cure.
    pub visitor: Option<Visitor>,
    /// What the budgets said: `Ok(None)` if none matched.
    pub admission: Result<Option<Admitted>, Refusal>,
}

/// What the verifier reads of a request.
#[derive(Clone, Copy)]
pub(crate) struct Incoming<'a> {
    method: &'a str,
    path: &'a str,
    headers: &'a HeaderMap,
    peer: Option<Peer>,
    account: Option<&'a Account>,
    /// Whether an outer layer may have taken a proof off the headers.
    pub(crate) had_proof: bool,
}

impl<'a> Incoming<'a> {
    #[inline]
    pub(crate) fn of(request: &'a Parts) -> Self {
        Self {
            method: request.method.as_str(),
            path: full_path(request),
            headers: &request.headers,
            peer: peer(request),
            account: request.extensions.get(),
            had_proof: false,
        }
    }
}

impl Verifier {
    /// Takes the proof header off `request`, verifies it, and charges the matching budgets to
    /// the visitor or else to whoever connected. A bad proof is never an error.
    ///
    /// The [`Peer`] and any [`Account`] come from the request's extensions.
    pub async fn verify(&self, request: &mut Parts) -> Verdict {
        self.verify_in(request, self.bill(request), self.limiter().is_shared()).await
    }

    /// [`Verifier::verify`] in this process's memory alone, without a runtime.
    pub fn verify_local(&self, request: &mut Parts) -> Verdict {
        at_once(self.verify_in(request, self.bill(request), false))
    }

    /// [`Verifier::verify`] for a server that may read the path in more ways than `http` does.
    #[doc(hidden)]
    pub async fn verify_billed(&self, request: &mut Parts, bill: Bill<'_>) -> Verdict {
        self.verify_in(request, bill, self.limiter().is_shared()).await
    }

    /// [`Verifier::verify`] for a request that a proxy describes, as in forward auth. `path` is
    /// as sent, without the query.
    pub async fn verify_described(
        &self,
        method: &str,
        path: &str,
        peer: Peer,
        headers: &HeaderMap,
    ) -> Verdict {
        let request =
            Incoming { method, path, headers, peer: Some(peer), account: None, had_proof: false };
        self.judge(request, self.limiter().bill(method, path), self.limiter().is_shared()).await
    }

    #[inline]
    fn bill(&self, request: &Parts) -> Bill<'_> {
        self.limiter().bill(request.method.as_str(), full_path(request))
    }

    async fn verify_in(&self, request: &mut Parts, bill: Bill<'_>, shared: bool) -> Verdict {
        let verdict = self.judge(Incoming::of(request), bill, shared).await;
        request.headers.remove(HEADER);
        verdict
    }

    pub(crate) async fn judge(
        &self,
        request: Incoming<'_>,
        bill: Bill<'_>,
        shared: bool,
    ) -> Verdict {
        let outcome =
            match self.check(request.headers.get_all(HEADER), request.method, request.path) {
                // Boxed, so that the common case moves a small future.
                Ok(fresh) if shared => Box::pin(self.claim_everywhere(fresh)).await,
                outcome => outcome.map(|fresh| self.accept(fresh)),
            };
        let visitor = match outcome {
            Ok(address) => Some(Visitor::Attested { address }),
            Err(reason) => self.fall_back(request, reason, !bill.is_empty()),
        };
        let admission = self.charge(request, visitor.as_ref(), bill, shared).await;
        Verdict { visitor, admission }
    }

    fn fall_back(
        &self,
        request: Incoming<'_>,
        reason: Reason,
        is_charged: bool,
    ) -> Option<Visitor> {
        // An unknown address means the peer: a bad proof must not earn an error or a free pass.
        let address = request.peer.map(|peer| {
            self.limiter().address(peer, request.headers).unwrap_or_else(|| own_address(peer))
        });
        // Health checks and the like have no proof and need none.
        if is_charged || request.headers.contains_key(HEADER) {
            self.0.report.fell_back(&reason, address);
        }
        Some(Visitor::Direct { address: address?, reason })
    }

    pub(crate) async fn charge(
        &self,
        request: Incoming<'_>,
        visitor: Option<&Visitor>,
        bill: Bill<'_>,
        shared: bool,
    ) -> Result<Option<Admitted>, Refusal> {
        // Even with a good proof, so that the mistake shows before the first fallback does.
        let (Some(peer), Some(visitor)) = (request.peer, visitor) else {
            return bill.without_peer();
        };
        // Exemptions are for visitors. A BFF whose proof failed, or a proxy that named nobody,
        // stands for everyone behind it.
        let may_be_exempt = match visitor {
            Visitor::Attested { .. } => true,
            Visitor::Direct { address, .. } => {
                let is_proxy = *address == own_address(peer) && self.limiter().trusts(peer);
                !(is_proxy || request.had_proof || request.headers.contains_key(HEADER))
            }
        };
        let caller = Caller::new(Some(visitor.address()))
            .account(request.account)
            .may_be_exempt(may_be_exempt);
        if shared { Box::pin(bill.charge(caller)).await } else { bill.charge_local(caller) }
    }
}

fn own_address(peer: Peer) -> IpAddr {
    peer.address().unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}
