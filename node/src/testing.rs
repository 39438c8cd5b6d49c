//! Chosen times and nonces, for tests.

use std::time::Duration;

use harmony_proof::{Claim, Clock, Timestamp};
use napi::Result;
use napi_derive::napi;

use crate::keys::Keys;
use crate::{address, error, whole_number};

/// A clock that moves only when told to.
#[napi]
#[derive(Debug)]
pub struct ManualClock(harmony_proof::ManualClock);

#[napi]
impl ManualClock {
    /// A clock standing at this Unix time.
    #[napi(constructor, catch_unwind, strict)]
    pub fn new(unix_ms: i64) -> Self {
        let clock = Self(harmony_proof::ManualClock::new());
        clock.set_wall(unix_ms);
        clock
    }

    /// Lets time pass.
    #[napi(catch_unwind, strict)]
    pub fn advance(&self, milliseconds: f64) -> Result<()> {
        self.0.advance(Duration::from_millis(whole_number("the time", milliseconds)?.into()));
        Ok(())
    }

    /// Sets wall time alone.
    #[napi(catch_unwind, strict)]
    pub fn set_wall(&self, unix_ms: i64) {
        self.0.step_wall(Timestamp(unix_ms).since(self.0.clock().wall()));
    }

    pub(crate) fn or_system(clock: Option<&Self>) -> Clock {
        clock.map_or_else(Clock::system, |clock| clock.0.clock())
    }
}

/// A proof with every field chosen.
#[napi(catch_unwind, strict)]
pub fn sign_exactly(
    keys: &Keys,
    address: String,
    method: String,
    route: String,
    issued_ms: i64,
    nonce: String,
) -> Result<String> {
    let address = address::parse(&address).ok_or_else(|| error("this is not an IP address"))?;
    let claim = Claim { address, method: &method, route: &route };
    let nonce = nonce.parse().map_err(error)?;
    let proof = harmony_proof::sign(&keys.0, claim, Timestamp(issued_ms), nonce).map_err(error)?;
    proof.to_str().map(Into::into).map_err(error)
}
