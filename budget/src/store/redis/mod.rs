//! Redis or Valkey: one server, a cluster, or a primary behind Sentinel.
//!
//! Callers put commands in a queue. A thread of our own sends them in batches and enforces
//! the deadline, so callers need no particular runtime and never wait for a reconnection.

mod command;
mod health;
mod link;
mod node;
mod pump;
mod target;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use self::command::{Command, Keyspace};
use self::health::Health;
use self::pump::Job;
use self::target::Target;
use super::{Answer, Claimed, Operation, url_from_env};
use crate::count::Quota;
use crate::subject::CounterId;
use crate::{PolicyError, STORE_URL_VARIABLE, StoreRule};

/// A handle on the store. The thread ends when the last one is dropped.
#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>);

struct Shared {
    queue: mpsc::UnboundedSender<Job>,
    health: Arc<Health>,
    keyspace: Keyspace,
    timeout: Duration,
}

/// The URL may be left to the environment of the process that will use the policy.
pub(crate) fn check(rule: &StoreRule) -> Result<(), PolicyError> {
    target(rule).map(drop)
}

/// Where the store is, without credentials.
pub(crate) fn describe(rule: &StoreRule) -> String {
    match target(rule) {
        Ok(Some(target)) => target.to_string(),
        _ => format!("the store that {STORE_URL_VARIABLE} names"),
    }
}

fn target(rule: &StoreRule) -> Result<Option<Target>, PolicyError> {
    let target = match (url_from_env(), &rule.url) {
        (Some(url), _) => {
            Target::parse(&url).map_err(|problem| format!("{STORE_URL_VARIABLE} {problem}"))
        }
        (None, Some(url)) => Target::parse(&url.0).map_err(|problem| format!("this {problem}")),
        (None, None) => return Ok(None),
    };
    target.map(Some).map_err(|problem| PolicyError::at("url", problem))
}

impl Store {
    pub(super) fn start(rule: &StoreRule) -> Result<Self, PolicyError> {
        let mut target = target(rule)?.ok_or_else(|| {
            PolicyError::new(format!("there is no URL: add `url`, or set {STORE_URL_VARIABLE}"))
        })?;
        target.prepare_tls().map_err(|problem| PolicyError::at("url", problem))?;
        let keyspace = Keyspace::new(&rule.prefix);
        let (health, timeout) = (Arc::new(Health::new(&target, rule.when_down)), rule.timeout);
        let queue = pump::spawn(target, keyspace.clone(), timeout, Arc::clone(&health)).map_err(
            |cause| PolicyError::new(format!("cannot start the store's thread: {cause}")),
        )?;
        Ok(Self(Arc::new(Shared { queue, health, keyspace, timeout })))
    }

    pub(crate) fn refuses_when_down(&self) -> bool {
        self.0.health.refuses_when_down()
    }

    /// `None` if the store is down.
    pub(crate) async fn count(
        &self,
        budget: &str,
        id: CounterId,
        quota: Quota,
        operation: Operation,
    ) -> Option<Answer> {
        self.run(|keyspace| keyspace.count(budget, id, quota, operation)).await
    }

    pub(crate) async fn claim(&self, token: &[u8], lifetime: Duration) -> Claimed {
        match self.run(|keyspace| keyspace.claim(token, lifetime)).await {
            Some(Answer { done: false, .. }) => Claimed::Again,
            None if self.refuses_when_down() => Claimed::Unavailable,
            _ => Claimed::First,
        }
    }

    async fn run(&self, command: impl FnOnce(&Keyspace) -> Command) -> Option<Answer> {
        let Shared { queue, health, keyspace, timeout } = &*self.0;
        let mut answer = None;
        if !health.is_down() {
            let (reply, answered) = oneshot::channel();
            let deadline = Instant::now() + *timeout;
            // A job that fails, here or later, is dropped, and its reply channel with it.
            let _ = queue.send(Job { command: command(keyspace), deadline, reply });
            answer = answered.await.ok();
        }
        health.count_call(answer.is_some());
        answer
    }
}
