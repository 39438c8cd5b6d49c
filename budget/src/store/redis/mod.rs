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

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use self::command::Keyspace;
use self::health::Health;
use self::pump::Job;
use self::target::Target;
use super::{Reply, Store, Transaction, url_from_env};
use crate::{PolicyError, STORE_URL_VARIABLE, StoreRule};

/// A handle on the store. The thread ends when the last one is dropped.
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

pub(super) fn start(rule: &StoreRule) -> Result<Arc<dyn Store>, PolicyError> {
    let mut target = target(rule)?.ok_or_else(|| {
        PolicyError::new(format!("there is no URL: add `url`, or set {STORE_URL_VARIABLE}"))
    })?;
    target.prepare_tls().map_err(|problem| PolicyError::at("url", problem))?;
    let keyspace = Keyspace::new(&rule.prefix);
    let (health, timeout) = (Arc::new(Health::new(&target, rule.when_down)), rule.timeout);
    let queue = pump::spawn(target, keyspace.clone(), timeout, Arc::clone(&health))
        .map_err(|cause| PolicyError::new(format!("cannot start the store's thread: {cause}")))?;
    Ok(Arc::new(Shared { queue, health, keyspace, timeout }))
}

impl Store for Shared {
    fn send(&self, transaction: Transaction) -> Pin<Box<dyn Future<Output = Reply> + Send>> {
        let Transaction { claim, operation, entries } = transaction;
        if claim.is_none() && entries.is_empty() {
            return Box::pin(async { Reply::Answered(Default::default()) });
        }
        let (reply, answered) = oneshot::channel();
        if !self.health.is_down() {
            let command = self.keyspace.command(claim, operation, &entries);
            // A job that fails, here or later, is dropped, and its reply channel with it.
            let _ =
                self.queue.send(Job { command, deadline: Instant::now() + self.timeout, reply });
        }
        let health = Arc::clone(&self.health);
        Box::pin(async move {
            let reply = answered.await;
            health.count_call(reply.is_ok());
            reply.unwrap_or(if health.refuses_when_down() {
                Reply::Unavailable
            } else {
                Reply::Down
            })
        })
    }
}
