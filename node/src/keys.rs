//! The keys in force. Nothing here hands one back to JavaScript.

use napi::Result;
use napi_derive::napi;

use crate::error;

/// The keys in force. The first signs; all verify.
#[napi]
#[derive(Debug)]
pub struct Keys(pub(crate) harmony_proof::Keys);

#[napi]
impl Keys {
    /// From the process's environment.
    #[napi(factory, catch_unwind, strict)]
    pub fn from_env() -> Result<Self> {
        harmony_proof::Keys::from_env().map(Self).map_err(error)
    }

    /// From a file, which is then followed.
    #[napi(factory, catch_unwind, strict)]
    pub fn from_file(path: String) -> Result<Self> {
        harmony_proof::Keys::from_file(path).map(Self).map_err(error)
    }

    /// From comma-separated text.
    #[napi(factory, catch_unwind, strict)]
    pub fn parse(text: String) -> Result<Self> {
        harmony_proof::Keys::parse(&text).map(Self).map_err(error)
    }

    /// Fails if there is no key.
    #[napi(catch_unwind, strict)]
    pub fn require(&self) -> Result<()> {
        self.0.clone().required().map(drop).map_err(error)
    }

    /// Puts other keys in force.
    #[napi(catch_unwind, strict)]
    pub fn replace(&self, text: String) -> Result<()> {
        self.0.replace(&text).map_err(error)
    }

    /// The id of each key, the signing key first.
    #[napi(catch_unwind, strict)]
    pub fn ids(&self) -> Vec<String> {
        self.0.ids().iter().map(ToString::to_string).collect()
    }
}
