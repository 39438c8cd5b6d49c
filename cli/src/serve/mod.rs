//! `serve`: the verifier and the limiter as a forward-auth service. It is not a reverse proxy:
//! a proxy describes each request, and acts on the answer.

mod described;
mod endpoints;
mod idle;
mod judge;
mod rejection;
mod reload;
mod server;
mod signals;

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use clap::{Args, ValueEnum};
use harmony_verifier::{KeyError, Keys, Limiter, ReceiptSealer, Verifier};
use tokio::runtime::{Builder, Runtime};

use self::endpoints::Endpoints;
use self::judge::Judge;
use self::reload::PolicyFile;
use crate::Outcome;
use crate::api::{Api, Token};

#[derive(Args)]
pub(crate) struct Serve {
    /// Where the proxy stands
    #[arg(long)]
    role: Role,
    /// A TOML policy file. SIGHUP reloads it
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Also reload the policy whenever it changes
    #[arg(long)]
    watch_policy: bool,
    /// The IP address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787")]
    listen: SocketAddr,
    /// Serve the budget API here, behind the token in HARMONY_BFF_VISITOR_API_TOKEN
    #[arg(long, value_name = "ADDRESS")]
    api_listen: Option<SocketAddr>,
    /// Close a connection that completes no request for this long, from 1s to 1h
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = idle::parse_timeout)]
    idle_timeout: Duration,
    #[command(flatten)]
    proofs: ProofSettings,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    /// Behind the BFF: verify proofs, then charge budgets
    Backend,
    /// In front of the BFF: charge budgets. Needs no key
    Edge,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Backend role only")]
struct ProofSettings {
    /// Do not start without a key
    #[arg(long)]
    require_key: bool,
    /// A prefix, such as /api, that is in the BFF's URL but no longer in X-Forwarded-Uri
    #[arg(long, value_name = "PREFIX")]
    stripped_prefix: Option<String>,
    /// Refuse proofs stamped in the first 5 s, so that none is replayed across a restart
    #[arg(long)]
    strict_start: bool,
    /// The most nonces to remember [default: 1048576]
    #[arg(long, value_name = "NONCES")]
    replay_capacity: Option<NonZeroUsize>,
}

impl Serve {
    pub(crate) fn run(self) -> Outcome {
        let Self { role, policy, watch_policy, listen, api_listen, idle_timeout, proofs } = self;
        let token = api_listen.map(|_| Token::from_env()).transpose()?;
        let policy = PolicyFile { path: policy, role, has_api: token.is_some() };
        let (limiter, reload) = policy.start(watch_policy)?;
        let (verifier, keys) = match role {
            Role::Backend => Some(proofs.verifier(limiter.clone())?),
            Role::Edge if proofs == ProofSettings::default() => None,
            Role::Edge => {
                return Err("the edge role reads no proofs: use --role backend, or remove \
                            --require-key, --stripped-prefix, --strict-start and --replay-capacity"
                    .into());
            }
        }
        .unzip();
        let api = token.map(|token| Api {
            limiter: limiter.clone(),
            receipts: ReceiptSealer::new(limiter.clone(), token.expose().as_bytes()).into(),
            device_keys: keys.unwrap_or_else(|| token.device_keys()),
            token,
        });
        let receipts = api.as_ref().map(|api| Arc::clone(&api.receipts));
        let endpoints = Endpoints::new(Judge { limiter, verifier, receipts });
        let (check, api) = ((listen, endpoints), api_listen.zip(api));
        runtime()?.block_on(server::run(check, api, idle_timeout, reload))?;
        Ok(true)
    }
}

impl ProofSettings {
    fn verifier(&self, limiter: Limiter) -> Result<(Verifier, Keys), KeyError> {
        let keys = Keys::from_env()?;
        let keys = if self.require_key { keys.required()? } else { keys };
        let mut builder = Verifier::builder(keys.clone(), limiter);
        if let Some(prefix) = &self.stripped_prefix {
            builder = builder.stripped_prefix(prefix);
        }
        if let Some(nonces) = self.replay_capacity {
            builder = builder.replay_capacity(nonces);
        }
        if self.strict_start {
            builder = builder.strict_start();
        }
        Ok((builder.build(), keys))
    }
}

/// On one core, handing work between threads is pure cost.
fn runtime() -> io::Result<Runtime> {
    let mut builder = match thread::available_parallelism() {
        Ok(NonZeroUsize::MIN) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.enable_all().build()
}
