//! Without the `redis` feature: a store that cannot exist, so a policy that wants one fails.

use std::time::Duration;

use super::{Answer, Claimed, Operation};
use crate::count::Quota;
use crate::subject::CounterId;
use crate::{PolicyError, StoreRule};

#[derive(Clone)]
pub(crate) enum Store {}

pub(crate) fn check(rule: &StoreRule) -> Result<(), PolicyError> {
    Store::start(rule).map(drop)
}

pub(crate) fn describe(_: &StoreRule) -> String {
    "Redis or Valkey".into()
}

impl Store {
    pub(super) fn start(_: &StoreRule) -> Result<Self, PolicyError> {
        Err(PolicyError::new(
            "this build has no shared store: enable the `redis` feature, or remove the table",
        ))
    }

    pub(crate) fn refuses_when_down(&self) -> bool {
        match *self {}
    }

    pub(crate) async fn count(
        &self,
        _: &str,
        _: CounterId,
        _: Quota,
        _: Operation,
    ) -> Option<Answer> {
        match *self {}
    }

    pub(crate) async fn claim(&self, _: &[u8], _: Duration) -> Claimed {
        match *self {}
    }
}
