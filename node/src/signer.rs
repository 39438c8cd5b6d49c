//! Making proofs, and choosing the calls that get one.

use harmony_budget::Admitted;
use harmony_signer::DestinationError;
use http::HeaderValue;
use napi::bindgen_prelude::{Buffer, Function};
use napi::sys::napi_value;
use napi::{Env, JsValue, Result};
use napi_derive::napi;
use url::Url;

use crate::keys::Keys;
use crate::testing::ManualClock;
use crate::{error, mailbox, ticket};

/// Makes proofs.
#[napi]
#[derive(Debug)]
pub struct Signer(harmony_signer::Signer);

#[napi]
impl Signer {
    /// Signs with the first of `keys`.
    #[napi(constructor, catch_unwind, strict)]
    pub fn new(keys: &Keys, clock: Option<&ManualClock>) -> Self {
        Self(harmony_signer::Signer::new(keys.0.clone()).clock(ManualClock::or_system(clock)))
    }

    /// The header's value for one call, if one can be made.
    #[napi(catch_unwind, strict)]
    pub fn proof(
        &self,
        env: &Env,
        ticket: Vec<i32>,
        method: String,
        path: String,
    ) -> Result<Proof> {
        prove(env, &self.0, &ticket, &method, &path)
    }

    /// [`Signer::proof`] through a mailbox.
    #[napi(catch_unwind, strict)]
    pub fn proof_from<'env>(
        &self,
        env: &'env Env,
        mailbox: Buffer,
    ) -> Result<Function<'env, (), Result<Proof>>> {
        let signer = self.0.clone();
        mailbox::reader(env, mailbox, move |env, ticket, [method, path]| {
            prove(env, &signer, ticket, method, path)
        })
    }

    /// The URL to send a call to, and its proof if it gets one.
    #[napi(catch_unwind, strict)]
    pub fn attest(
        &self,
        env: &Env,
        destination: &Destination,
        method: String,
        url: String,
        ticket: Option<Vec<i32>>,
    ) -> Result<(String, Proof)> {
        let mut parsed = Url::parse(&url).map_err(error)?;
        // The two parsers escape different characters, so a call that is not attested keeps Node's.
        if !destination.0.wants_proof(&method, &parsed) {
            return Ok((url, None));
        }
        let visitor = match ticket.map(|ticket| visitor(&self.0, &ticket)) {
            Some(None) => return Ok((url, None)),
            visitor => visitor.flatten(),
        };
        let proof = self.0.attest(&destination.0, &method, &mut parsed, visitor.as_ref());
        Ok((parsed.into(), to_js(env, proof)?))
    }
}

/// The fields to remove from a call that has this `Connection` field.
#[napi(catch_unwind, strict)]
pub fn unforwarded_headers(connection: String) -> Vec<String> {
    harmony_signer::unforwarded_headers([connection]).iter().map(ToString::to_string).collect()
}

/// A JavaScript string, made straight from the header's bytes, if there is a proof.
pub type Proof = Option<napi_value>;

fn prove(
    env: &Env,
    signer: &harmony_signer::Signer,
    ticket: &[i32],
    method: &str,
    path: &str,
) -> Result<Proof> {
    to_js(env, visitor(signer, ticket).and_then(|visitor| signer.proof(&visitor, method, path)))
}

/// The JavaScript side keeps tickets private, so this one came from a limiter. `None`, and
/// reported, if it has no address.
fn visitor(signer: &harmony_signer::Signer, ticket: &[i32]) -> Option<Admitted> {
    let address = ticket::address(ticket);
    if address.is_none() {
        signer.report_no_address();
    }
    address.map(Admitted::vouched_for_by_own_limiter)
}

fn to_js(env: &Env, proof: Option<HeaderValue>) -> Result<Proof> {
    proof.map(|proof| Ok(env.create_string_latin1(proof)?.raw())).transpose()
}

/// A backend's base URL and its attested routes.
#[napi]
#[derive(Debug)]
pub struct Destination(harmony_signer::Destination);

#[napi]
impl Destination {
    /// The backend at `base`.
    #[napi(constructor, catch_unwind, strict)]
    pub fn new(base: String, attest: Vec<String>, allow_public_http: bool) -> Result<Self> {
        let destination = match allow_public_http {
            true => harmony_signer::Destination::danger_allow_public_http(&base),
            false => harmony_signer::Destination::new(&base),
        };
        destination.and_then(|base| base.attest(attest)).map(Self).map_err(|cause| match cause {
            DestinationError::PublicHttp(host) => error(format!(
                "proofs would travel unencrypted to {host}, which looks public: use https, or if \
                 the network is private, dangerAllowPublicHttp"
            )),
            cause => error(cause),
        })
    }

    /// The URL of a path, which may have a query.
    #[napi(catch_unwind, strict)]
    pub fn url(&self, path: String) -> String {
        self.0.url(&path).into()
    }
}
