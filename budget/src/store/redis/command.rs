//! Format version 1: the keys, and the conversation with `script.lua`.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::aio::ConnectionLike;
use redis::{ErrorKind, RedisResult, Script};

use crate::count::Quota;
use crate::store::{Answer, Operation};
use crate::subject::CounterId;

static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("script.lua")));

/// Longer than any resend can take, since the longest deadline is a minute.
const REFUND_MARK_MS: u64 = 61_000;
const PROBE_LIFETIME: Duration = Duration::from_secs(1);

/// One operation, as the script takes it.
pub(super) struct Command {
    pub(super) key: String,
    /// For a refund, a second key that records it, so that a resend does not refund twice.
    mark: Option<String>,
    argument: [u8; 50],
}

/// Makes commands whose keys start with the policy's prefix and the format version.
///
/// Nothing in a key holds a brace, so `{key}` inside another key puts both in one cluster slot.
#[derive(Clone)]
pub(super) struct Keyspace(Arc<str>);

impl Keyspace {
    pub(super) fn new(prefix: &str) -> Self {
        Self(format!("{prefix}:v1").into())
    }

    pub(super) fn count(
        &self,
        budget: &str,
        id: CounterId,
        quota: Quota,
        operation: Operation,
    ) -> Command {
        // The algorithm is in the key, because each reads the value in its own way.
        let algorithm = if quota.leaky { "bucket" } else { "window" };
        let mut key = String::with_capacity(128);
        let _ = write!(key, "{}:{algorithm}:{budget}:{id}", self.0);
        let (verb, cost, ends) = match operation {
            Operation::Peek => (b'p', 0, 0),
            Operation::Charge { cost } => (b'c', cost, 0),
            Operation::Refund { cost, ends } => (b'r', cost, ends),
            Operation::Reset => (b'z', 0, 0),
        };
        let mark = (verb == b'r').then(|| format!("{}:refund:{{{key}}}:{:x}", self.0, unique()));
        let Quota { rate, room, per_ms, leaky } = quota;
        let numbers = [rate.into(), room.into(), per_ms, cost.into(), ends, REFUND_MARK_MS];
        Command { key, mark, argument: pack(verb, leaky, numbers) }
    }

    pub(super) fn claim(&self, token: &[u8], lifetime: Duration) -> Command {
        once(format!("{}:once:{}", self.0, hex::encode(token)), lifetime)
    }

    /// A write in the slot of `key`. It fails where a read would not: on a read-only replica,
    /// and on a server that is out of memory.
    pub(super) fn probe(&self, key: &str) -> Command {
        once(format!("{}:probe:{{{key}}}", self.0), PROBE_LIFETIME)
    }
}

/// The value tells this claim from any other, so that a resend finds its own record.
fn once(key: String, lifetime: Duration) -> Command {
    let numbers = [0, 0, 0, 0, unique(), lifetime.as_millis().max(1) as u64];
    Command { key, mark: None, argument: pack(b'o', false, numbers) }
}

/// As many random bits as a Lua number holds.
fn unique() -> u64 {
    rand::random::<u64>() >> 11
}

/// One packed argument costs the server far less than eight in text.
fn pack(verb: u8, leaky: bool, numbers: [u64; 6]) -> [u8; 50] {
    let mut argument = [0; 50];
    argument[..2].copy_from_slice(&[verb, leaky.into()]);
    for (bytes, number) in argument[2..].as_chunks_mut().0.iter_mut().zip(numbers) {
        *bytes = (number as f64).to_le_bytes();
    }
    argument
}

/// Runs `commands` in one round trip, or two if the server has forgotten the script.
pub(super) async fn run<'a>(
    connection: &mut impl ConnectionLike,
    commands: impl ExactSizeIterator<Item = &'a Command>,
) -> RedisResult<Vec<Answer>> {
    let count = commands.len();
    let mut call = SCRIPT.prepare_invoke();
    for command in commands {
        call.key(&command.key).key(&command.mark).arg(&command.argument[..]);
    }
    let numbers: Vec<u64> = call.invoke_async(connection).await?;
    match numbers.split_first().map(|(&now, rest)| (now, rest.as_chunks())) {
        Some((now, (answers, []))) if answers.len() == count => {
            let answer = |&[done, ends, amount]: &[u64; 3]| Answer {
                done: done == 1,
                ends,
                left_ms: ends.saturating_sub(now).min(Quota::MAX_SPAN.as_millis() as u64),
                amount: amount.min(Quota::MAX_COUNT.into()),
            };
            Ok(answers.iter().map(answer).collect())
        }
        _ => {
            Err((ErrorKind::UnexpectedReturnType, "the script's reply has the wrong length").into())
        }
    }
}
