//! Verifying proofs at a backend written for Node.

use std::net::Ipv4Addr;

use harmony_budget::Peer;
use http::Request;
use http::request::Parts;
use http::uri::PathAndQuery;
use napi::{Env, Result};
use napi_derive::napi;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::keys::Keys;
use crate::limiter::{Limiter, Outcome, outcome, verified};
use crate::{Eventually, error, request, run, whole_number};

/// Verifies proofs and charges budgets.
#[napi]
#[derive(Debug)]
pub struct Verifier(harmony_verifier::Verifier);

/// An address, and the code and explanation of the reason why it is not attested.
pub type Finding = (Option<String>, Option<(&'static str, String)>);

#[napi]
impl Verifier {
    /// Accepts proofs signed with any of `keys`.
    #[napi(constructor, catch_unwind, strict)]
    pub fn new(
        keys: &Keys,
        limiter: &Limiter,
        stripped_prefix: String,
        replay_capacity: Option<f64>,
        strict_start: bool,
    ) -> Result<Self> {
        let mut builder = harmony_verifier::Verifier::builder(keys.0.clone(), limiter.0.clone())
            .stripped_prefix(&stripped_prefix);
        if let Some(nonces) = replay_capacity {
            let nonces = (whole_number("replayCapacity", nonces)? as usize).try_into();
            builder = builder.replay_capacity(nonces.map_err(|_| error("replayCapacity is 0"))?);
        }
        Ok(Self(if strict_start { builder.strict_start() } else { builder }.build()))
    }

    /// Verifies a proof header, given as one value per line, and charges nothing.
    #[napi(catch_unwind, strict)]
    pub fn attest<'env>(
        &self,
        env: &'env Env,
        lines: Vec<String>,
        method: String,
        path: String,
    ) -> Result<Eventually<'env, Finding>> {
        let verifier = self.0.clone();
        run(env, verifier.limiter().is_shared(), async move {
            match verifier.attest(lines, &method, &path).await {
                Ok(address) => (Some(address.to_string()), None),
                Err(reason) => (None, Some((reason.code(), reason.to_string()))),
            }
        })
    }

    /// Verifies a request and charges its budgets. No peer is a Unix socket.
    #[napi(catch_unwind, strict)]
    pub fn verify<'env>(
        &self,
        env: &'env Env,
        method: String,
        target: String,
        peer: Option<String>,
        raw_headers: Vec<String>,
        account: Option<String>,
    ) -> Result<Eventually<'env, (Finding, Outcome)>> {
        let mut head = head(&method, request::path(&target))?;
        head.headers = request::headers(&raw_headers);
        // A connection that was reset has no address left. Such requests share one counter.
        let nobody = Peer::Ip(Ipv4Addr::UNSPECIFIED.into());
        head.extensions.insert(request::peer(peer.as_deref()).unwrap_or(nobody));
        if let Some(account) = verified(account.as_deref()) {
            head.extensions.insert(account);
        }
        let verifier = self.0.clone();
        run(env, verifier.limiter().is_shared(), async move {
            let limiter = verifier.limiter();
            let bill = request::bill(limiter, &method, &target);
            let verdict = verifier.verify_billed(&mut head, bill).await;
            let (visitor, admission) = (verdict.visitor.as_ref(), verdict.admission);
            let address = visitor.map(|visitor| visitor.address());
            let reason = visitor.and_then(|visitor| visitor.reason());
            let reason = reason.map(|reason| (reason.code(), reason.to_string()));
            ((address.map(|address| address.to_string()), reason), outcome(admission, limiter))
        })
    }
}

/// Node accepts characters in a path that `http` does not. The proof is checked against
/// their escaped form.
fn head(method: &str, path: &str) -> Result<Parts> {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'%');
    let path = path.parse::<PathAndQuery>().or_else(|_| {
        format!("/{}", utf8_percent_encode(path.trim_start_matches('/'), UNSAFE)).parse()
    });
    let request = Request::builder().method(method).uri(path.map_err(error)?).body(());
    Ok(request.map_err(error)?.into_parts().0)
}
