//! Format version 1: the keys, and the conversation with `script.lua`.

use std::fmt::Write;
use std::slice;
use std::sync::LazyLock;

use redis::aio::ConnectionLike;
use redis::{Cmd, ErrorKind, RedisResult, Script, ServerErrorKind, Value};
use smallvec::SmallVec;

use crate::count::Quota;
use crate::store::{Answer, Claim, Entry, Operation, Reply};

const SOURCE: &str = include_str!("script.lua");
static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

/// What the script does atomically: a transaction, or the part of one that lies in one slot.
pub(super) struct Command {
    pub(super) keys: SmallVec<[String; 3]>,
    plan: String,
    claim_ms: Option<u64>,
    entries: usize,
}

/// A charge does both. Across slots, each is a command of its own.
pub(super) enum Half {
    /// Counts if there is room.
    Count,
    /// Blocks if there is none.
    Block,
}

/// Makes commands whose keys start with the policy's prefix and the format version.
///
/// No counter's key holds a brace, so `{key}` inside another key puts both in one cluster slot.
pub(super) struct Keyspace(String);

impl Keyspace {
    pub(super) fn new(prefix: &str) -> Self {
        Self(format!("{prefix}:v1"))
    }

    pub(super) fn command(
        &self,
        claim: Option<Claim>,
        operation: Operation,
        entries: &[Entry],
    ) -> Command {
        let action = match operation {
            Operation::Peek => ("peek", 0, 0),
            Operation::Charge { cost } => ("charge", cost, 0),
            Operation::Refund { cost, ends } => ("refund", cost, ends),
            Operation::Reset => ("reset", 0, 0),
        };
        self.build(claim, action, entries)
    }

    pub(super) fn half(&self, half: Half, cost: u32, entry: &Entry) -> Command {
        let verb = match half {
            Half::Count => "count",
            Half::Block => "block",
        };
        self.build(None, (verb, cost, 0), slice::from_ref(entry))
    }

    fn build(
        &self,
        claim: Option<Claim>,
        (verb, cost, ends): (&str, u32, u64),
        entries: &[Entry],
    ) -> Command {
        let mut plan = String::with_capacity(128);
        let _ = write!(plan, "{verb} {} {cost} {ends}", u8::from(claim.is_some()));
        let mut keys = SmallVec::new();
        keys.extend(claim.map(|claim| format!("{}:once:{}", self.0, hex::encode(claim.token))));
        for Entry { budget, id, quota, block_ms, rate_varies, shadow } in entries {
            let [leaky, varies, shadow] = [quota.is_leaky(), *rate_varies, *shadow].map(u8::from);
            let Quota { rate, room, per_ms, .. } = quota;
            let _ = write!(plan, ",{leaky}{varies}{shadow} {rate} {room} {per_ms} {block_ms}");
            // The algorithm is in the key, because each reads the value in its own way.
            let algorithm = if quota.is_leaky() { "bucket" } else { "window" };
            let mut key = String::with_capacity(128);
            let _ = write!(key, "{}:{algorithm}:{budget}:{id}", self.0);
            let beside = |kind| format!("{}:{kind}:{{{key}}}", self.0);
            let block = (*block_ms > 0).then(|| beside("block"));
            let rate = rate_varies.then(|| beside("rate"));
            keys.extend([key].into_iter().chain(block).chain(rate));
        }
        let claim_ms = claim.map(|claim| claim.lifetime.as_millis().max(1) as u64);
        Command { keys, plan, claim_ms, entries: entries.len() }
    }

    /// A write in the slot of `tag`. It fails where a read would not: on a read-only replica,
    /// and on a server that is out of memory.
    pub(super) fn probe(&self, tag: &str) -> Command {
        let keys = [format!("{}:probe:{{{tag}}}", self.0)].into_iter().collect();
        Command { keys, plan: "probe 0 0 0".into(), claim_ms: None, entries: 0 }
    }
}

/// Runs `commands` in one round trip, or two if the server has forgotten the script.
pub(super) async fn run<'a>(
    connection: &mut impl ConnectionLike,
    commands: impl Iterator<Item = &'a Command> + Clone,
    asking: bool,
) -> RedisResult<Vec<Reply>> {
    let mut send = async |call: Cmd| {
        if !asking {
            return call.query_async::<Vec<u64>>(connection).await;
        }
        // `ASKING` holds for the next command only, so nothing may come between them.
        let mut both = redis::pipe();
        both.cmd("ASKING").add_command(call);
        let reply = connection.req_packed_commands(&both, 1, 1).await?.pop();
        Ok(redis::from_redis_value(reply.unwrap_or(Value::Nil).extract_error()?)?)
    };
    let by_hash = script_call("EVALSHA", SCRIPT.get_hash(), commands.clone());
    let numbers = match send(by_hash).await {
        Err(error) if error.kind() == ServerErrorKind::NoScript.into() => {
            send(script_call("EVAL", SOURCE, commands.clone())).await?
        }
        reply => reply?,
    };
    replies(&numbers, commands).ok_or_else(|| {
        (ErrorKind::UnexpectedReturnType, "the script's reply has the wrong length").into()
    })
}

fn script_call<'a>(
    name: &str,
    script: &str,
    commands: impl Iterator<Item = &'a Command> + Clone,
) -> Cmd {
    let keys = commands.clone().flat_map(|command| &command.keys);
    let mut call = redis::cmd(name);
    call.arg(script).arg(keys.clone().count());
    for key in keys {
        call.arg(key);
    }
    // As many random bits as a Lua number holds.
    call.arg(rand::random::<u64>() >> 11);
    for command in commands {
        call.arg(&command.plan).arg(command.claim_ms);
    }
    call
}

fn replies<'a>(
    mut numbers: &[u64],
    commands: impl Iterator<Item = &'a Command>,
) -> Option<Vec<Reply>> {
    let now = *numbers.split_off_first()?;
    let longest = Quota::MAX_SPAN.as_millis() as u64;
    let answer = |&[done, ends, amount, blocked_ms]: &[u64; 4]| Answer {
        done: done == 1,
        ends,
        left_ms: ends.saturating_sub(now).min(longest),
        amount: amount.min(Quota::MAX_COUNT.into()),
        blocked_ms: blocked_ms.min(longest),
    };
    let reply = |command: &Command| {
        if command.claim_ms.is_some() && *numbers.split_off_first()? == 0 {
            return Some(Reply::Replayed);
        }
        let (answers, _) = numbers.split_off(..4 * command.entries)?.as_chunks();
        Some(Reply::Answered(answers.iter().map(answer).collect()))
    };
    let replies = commands.map(reply).collect::<Option<_>>()?;
    numbers.is_empty().then_some(replies)
}
