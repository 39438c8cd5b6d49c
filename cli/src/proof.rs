//! `sign` and `verify`.

use std::io::{Read, Write};
use std::net::IpAddr;

use clap::{Args, value_parser};
use harmony_proof::{Claim, Clock, HEADER, Keys, Nonce, Proof, Reason, Received, Timestamp};
use serde_json::{Value, json};

use crate::Outcome;

/// Far more than any proof. The rest is not read.
const MAX_INPUT_BYTES: u64 = 1024 * 1024;

#[derive(Args)]
struct Call {
    /// The request's method, such as POST
    #[arg(long)]
    method: String,
    /// The request's path, as sent and without the query
    #[arg(long)]
    route: String,
    /// The time, in Unix milliseconds [default: now]
    #[arg(long, value_name = "MS", value_parser = value_parser!(i64).range(0..))]
    at: Option<i64>,
}

impl Call {
    fn time(&self) -> Timestamp {
        self.at.map_or_else(|| Clock::system().wall(), Timestamp)
    }
}

#[derive(Args)]
pub(crate) struct Sign {
    /// The visitor's IP address
    #[arg(long)]
    address: IpAddr,
    #[command(flatten)]
    call: Call,
    /// 24 lower-case hex digits [default: random]
    #[arg(long, value_name = "HEX")]
    nonce: Option<Nonce>,
}

impl Sign {
    pub(crate) fn run(self, out: &mut impl Write) -> Outcome {
        let Self { address, call, nonce } = self;
        let claim = Claim { address, method: &call.method, route: &call.route };
        let nonce = nonce.unwrap_or_else(Nonce::random);
        let proof = harmony_proof::sign(&Keys::from_env()?, claim, call.time(), nonce)?;
        writeln!(out, "{}", proof.to_str()?)?;
        Ok(true)
    }
}

#[derive(Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    call: Call,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(crate) fn run(self, input: impl Read, out: &mut impl Write) -> Outcome {
        let keys = Keys::from_env()?;
        let mut text = Vec::new();
        input.take(MAX_INPUT_BYTES).read_to_end(&mut text)?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let lines = text.split(|&byte| byte == b'\n').map(value_of).filter(|line| !line.is_empty());

        let request = Received::new(&self.call.method, &self.call.route);
        let outcome = harmony_proof::check(&keys, lines, request, self.call.time());
        match &outcome {
            _ if self.json => writeln!(out, "{}", to_json(&outcome))?,
            Ok(proof) => writeln!(
                out,
                "attested: {}\nSigned with key {} at {}. Replay is not checked here.",
                proof.address(),
                proof.key_id(),
                proof.issued()
            )?,
            Err(reason) => writeln!(
                out,
                "not attested: {}\nCause: {reason}\nCure: {}",
                reason.code(),
                reason.cure()
            )?,
        }
        Ok(outcome.is_ok())
    }
}

/// A pasted line as HTTP would deliver it: trimmed, and without the header's name.
fn value_of(line: &[u8]) -> &[u8] {
    match line.trim_ascii().split_at_checked(HEADER.as_str().len()) {
        Some((name, [b':', value @ ..])) if name.eq_ignore_ascii_case(HEADER.as_ref()) => value,
        _ => line,
    }
    .trim_ascii()
}

fn to_json(outcome: &Result<Proof, Reason>) -> Value {
    match outcome {
        Ok(proof) => json!({
            "attested": true,
            "address": proof.address(),
            "key_id": proof.key_id().to_string(),
            "issued_ms": proof.issued().0,
        }),
        Err(reason) => json!({
            "attested": false,
            "reason": reason.code(),
            "detail": reason.to_string(),
            "cure": reason.cure(),
        }),
    }
}
