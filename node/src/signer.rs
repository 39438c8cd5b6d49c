//! Making proofs, and choosing the calls that get one.

use harmony_budget::Admitted;
use harmony_signer::DestinationError;
use napi::{Env, JsString, Result};
use napi_derive::napi;
use url::Url;

use crate::keys::Keys;
use crate::testing::ManualClock;
use crate::{error, request, ticket};

/// Makes proofs.
#[napi]
#[derive(Debug)]
pub struct Signer(harmony_signer::Signer);

#[napi]
impl Signer {
    /// Signs with the first of `keys`.
    #[napi(constructor, catch_unwind)]
    pub fn new(keys: &Keys, clock: Option<&ManualClock>) -> Self {
        Self(harmony_signer::Signer::new(keys.0.clone()).clock(ManualClock::or_system(clock)))
    }

    /// The header's value for one call, if one can be made.
    #[napi(catch_unwind)]
    pub fn proof<'env>(
        &self,
        env: &'env Env,
        ticket: String,
        method: String,
        path: String,
    ) -> Result<Option<JsString<'env>>> {
        // The JavaScript side keeps tickets private, so this one came from a limiter.
        let visitor = ticket::address(&ticket).map(Admitted::vouched_for_by_own_limiter);
        let proof = visitor.and_then(|visitor| self.0.proof(&visitor, &method, &path));
        proof.map(|proof| env.create_string_latin1(proof)).transpose()
    }
}

/// The ticket of a visitor whom some other limiter admitted.
#[napi(catch_unwind)]
pub fn vouch_for(address: String) -> Result<String> {
    let address = request::address(&address).ok_or_else(|| error("this is not an IP address"))?;
    Ok(ticket::write(&Admitted::vouched_for_by_own_limiter(address)))
}

/// A backend's base URL and its attested routes.
#[napi]
#[derive(Debug)]
pub struct Destination(harmony_signer::Destination);

#[napi]
impl Destination {
    /// The backend at `base`.
    #[napi(constructor, catch_unwind)]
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
    #[napi(catch_unwind)]
    pub fn wants_proof(&self, method: String, url: String) -> bool {
        Url::parse(&url).is_ok_and(|url| self.0.wants_proof(&method, &url))
    }

    /// The URL of a path, which may have a query.
    #[napi(catch_unwind)]
    pub fn url(&self, path: String) -> String {
        self.0.url(&path).into()
    }
}
