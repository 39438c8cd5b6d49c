//! Making proofs, and choosing the calls that get one.

use harmony_signer::DestinationError;
use napi::Result;
use napi_derive::napi;
use url::Url;

use crate::admission::Admission;
use crate::keys::Keys;
use crate::testing::ManualClock;
use crate::{error, headers};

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
    pub fn proof(&self, admission: &Admission, method: String, path: String) -> Option<String> {
        self.0.proof(&admission.admitted, &method, &path).as_ref().map(headers::text)
    }

    /// The URL to send a call to, and its proof if it gets one.
    #[napi(catch_unwind, strict)]
    pub fn attest(
        &self,
        destination: &Destination,
        method: String,
        url: String,
        admission: Option<&Admission>,
    ) -> Result<(String, Option<String>)> {
        let mut parsed = Url::parse(&url).map_err(error)?;
        // The two parsers escape different characters, so a call that is not attested keeps Node's.
        if !destination.0.wants_proof(&method, &parsed) {
            return Ok((url, None));
        }
        let visitor = admission.map(|admission| &admission.admitted);
        let proof = self.0.attest(&destination.0, &method, &mut parsed, visitor);
        Ok((parsed.into(), proof.as_ref().map(headers::text)))
    }
}

/// The fields to remove from a call that has this `Connection` field.
#[napi(catch_unwind, strict)]
pub fn unforwarded_headers(connection: String) -> Vec<String> {
    harmony_signer::unforwarded_headers([connection]).iter().map(ToString::to_string).collect()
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
