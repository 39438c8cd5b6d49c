//! Format version 1: the keys, and the conversation with `script.lua`.

use std::fmt::Write;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::aio::ConnectionLike;
use redis::{Cmd, ErrorKind, RedisResult, Script, ServerErrorKind};

use crate::count::Quota;
use crate::store::{Answer, Operation};
use crate::subject::CounterId;

const SOURCE: &str = include_str!("script.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

const PROBE_LIFETIME: Duration = Duration::from_millis(100);

/// One operation, as the script takes it.
pub(super) struct Command {
    pub(super) key: String,
    argument: [u8; 42],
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
        let algorithm = if quota.is_leaky() { "bucket" } else { "window" };
        let mut key = String::with_capacity(128);
        let _ = write!(key, "{}:{algorithm}:{budget}:{id}", self.0);
        let (verb, cost, ends) = match operation {
            Operation::Peek => (b'p', 0, 0),
            Operation::Charge { cost } => (b'c', cost, 0),
            Operation::Refund { cost, ends } => (b'r', cost, ends),
            Operation::Reset => (b'z', 0, 0),
        };
        let Quota { rate, room, per_ms, .. } = quota;
        let numbers = [rate.into(), room.into(), per_ms, cost.into(), ends];
        Command { key, argument: pack(verb, quota.is_leaky(), numbers) }
    }

    pub(super) fn claim(&self, token: &[u8], lifetime: Duration) -> Command {
        once(format!("{}:once:{}", self.0, hex::encode(token)), lifetime)
    }

    /// A write in the slot of `key`. It fails where a read would not: on a read-only replica,
    /// and on a server that is out of memory. Its key is new, or it might only be read.
    pub(super) fn probe(&self, key: &str) -> Command {
        once(format!("{}:probe:{{{key}}}:{:x}", self.0, rand::random::<u64>()), PROBE_LIFETIME)
    }
}

/// The value tells this claim from any other, so that one which a proxy resends finds its own
/// record. It has as many random bits as a Lua number holds.
fn once(key: String, lifetime: Duration) -> Command {
    let numbers = [0, 0, lifetime.as_millis().max(1) as u64, 0, rand::random::<u64>() >> 11];
    Command { key, argument: pack(b'o', false, numbers) }
}

/// One packed argument costs the server far less than seven in text.
fn pack(verb: u8, leaky: bool, numbers: [u64; 5]) -> [u8; 42] {
    let mut argument = [0; 42];
    argument[..2].copy_from_slice(&[verb, leaky.into()]);
    for (bytes, number) in argument[2..].as_chunks_mut().0.iter_mut().zip(numbers) {
        *bytes = (number as f64).to_le_bytes();
    }
    argument
}

/// Runs `commands` in one round trip, or two if the server has forgotten the script.
pub(super) async fn run<'a>(
    connection: &mut impl ConnectionLike,
    commands: impl ExactSizeIterator<Item = &'a Command> + Clone,
) -> RedisResult<Vec<Answer>> {
    let count = commands.len();
    let by_hash = script_call("EVALSHA", SCRIPT.get_hash(), commands.clone());
    let numbers: Vec<u64> = match by_hash.query_async(connection).await {
        // Not `SCRIPT LOAD`: a cluster sends that to every node, and fails if one is down.
        Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
            script_call("EVAL", SOURCE, commands).query_async(connection).await?
        }
        reply => reply?,
    };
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

fn script_call<'a>(
    name: &str,
    script: &str,
    commands: impl ExactSizeIterator<Item = &'a Command> + Clone,
) -> Cmd {
    let mut call = redis::cmd(name);
    call.arg(script).arg(commands.len());
    for command in commands.clone() {
        call.arg(&command.key);
    }
    for command in commands {
        call.arg(&command.argument[..]);
    }
    call
}
