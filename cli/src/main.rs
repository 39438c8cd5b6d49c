//! The command line of Harmony visitor attestation.
//!
//! ```text
//! export HARMONY_BFF_VISITOR_KEY=$(harmony-visitor key new)
//! harmony-visitor sign --address 203.0.113.7 --method POST --route /auth/login |
//!     harmony-visitor verify --method POST --route /auth/login
//! ```

mod api;
mod caller;
mod demo;
mod key;
mod proof;
mod reply;
mod serve;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use harmony_budget::Policy;
use harmony_proof::KEY_VARIABLE;
use harmony_support::{flush_log, log_to_stderr, may_hold_key, write_stderr};
use tracing::Level;

use crate::api::Action;

/// Signs and verifies visitors' addresses between a BFF and its backend.
///
/// Keys come from HARMONY_BFF_VISITOR_KEY or HARMONY_BFF_VISITOR_KEY_FILE, never from arguments.
/// Exit status: 0 fine, 1 the proof or check failed or nothing answered, 2 bad usage or configuration.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a BFF and a backend on loopback: the lock-out without proofs, then the cure
    Demo,
    /// Make, list, rotate and check keys
    #[command(subcommand)]
    Key(key::Command),
    /// Print a proof header's value
    Sign(proof::Sign),
    /// Check a header value on standard input (a line each, if repeated) and explain
    Verify(proof::Verify),
    /// Validate a policy and print it in plain words
    Check {
        /// A TOML policy file
        policy: PathBuf,
    },
    /// Show where one caller stands with each budget
    Peek(caller::Caller),
    /// Give one caller their budgets back, and lift their blocks
    Reset(caller::Caller),
    /// Answer the forward-auth calls of Traefik, Caddy or nginx
    Serve(serve::Serve),
}

/// Whether the command's proof or check passed. An error is bad usage or configuration.
type Outcome = Result<bool, Box<dyn Error>>;

fn main() -> ExitCode {
    let outcome = match Arguments::try_parse() {
        Ok(arguments) => run(arguments.command),
        Err(usage) if may_hold_key(&usage.to_string()) => {
            Err(format!("an argument looks like a key: keys come from {KEY_VARIABLE}").into())
        }
        Err(usage) if usage.use_stderr() => return exit(2, usage.to_string()),
        Err(help) => help.exit(),
    };
    match outcome {
        Ok(passed) => exit(u8::from(!passed), String::new()),
        Err(error) => exit(2, format!("error: {error}\n")),
    }
}

fn exit(status: u8, last_words: String) -> ExitCode {
    write_stderr(last_words);
    flush_log();
    status.into()
}

fn run(command: Command) -> Outcome {
    // A service says what it started with; a command prints only its result.
    let level = if matches!(command, Command::Serve(_)) { Level::INFO } else { Level::WARN };
    log_to_stderr(level, false);
    let out = &mut io::stdout();
    match command {
        Command::Demo => demo::run(out),
        Command::Key(command) => command.run(out),
        Command::Sign(command) => command.run(out),
        Command::Verify(command) => command.run(io::stdin().lock(), out),
        Command::Check { policy } => check(policy, out),
        Command::Peek(caller) => caller.run(Action::Peek, out),
        Command::Reset(caller) => caller.run(Action::Reset, out),
        Command::Serve(command) => command.run(),
    }
}

fn check(path: PathBuf, out: &mut impl Write) -> Outcome {
    match Policy::from_file(&path) {
        Ok(policy) => {
            writeln!(out, "{policy}")?;
            policy.warnings().for_each(|warning| tracing::warn!("{warning}"));
        }
        Err(error) if !path.is_file() => return Err(error.into()),
        Err(error) => {
            write_stderr(format!("error: {error}\n"));
            return Ok(false);
        }
    }
    Ok(true)
}
