//! Making proofs, and choosing the calls that get one.

use harmony_budget::Admitted;
use harmony_signer::DestinationError;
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
}

/// A JavaScript string, made straight from the header's bytes, if there is a proof.
pub type Proof = Option<napi_value>;

/// The JavaScript side keeps tickets private, so this one came from a limiter.
#[inline]
fn prove(
    env: &Env,
    signer: &harmony_signer::Signer,
    ticket: &[i32],
    method: &str,
    path: &str,
) -> Result<Proof> {
    let visitor = ticket::address(ticket).map(Admitted::vouched_for_by_own_limiter);
    let proof = visitor.and_then(|visitor| signer.proof(&visitor, method, path));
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

    /// Whether a call goes to this backend's origin and to an attested route.
    #[napi(catch_unwind, strict)]
    pub fn wants_proof(&self, method: String, url: String) -> bool {
        Url::parse(&url).is_ok_and(|url| self.0.wants_proof(&method, &url))
    }

    /// The URL of a path, which may have a query.
    #[napi(catch_unwind, strict)]
    pub fn url(&self, path: String) -> String {
        self.0.url(&path).into()
    }
}
