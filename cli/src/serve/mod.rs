//! `serve`: the verifier and the limiter as a forward-auth service. It is not a reverse proxy:
//! a proxy describes each request, and acts on the answer.

mod described;
mod endpoints;
mod idle;
mod judge;
mod rejection;
mod server;

use std::error::Error;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use clap::{Args, ValueEnum};
use harmony_verifier::{AddressRule, Keys, Limiter, Policy, Verifier};
use tokio::runtime::{Builder, Runtime};

use self::endpoints::Endpoints;
use self::judge::Judge;
use crate::Outcome;

#[derive(Args)]
pub(crate) struct Serve {
    /// Where the proxy stands
    #[arg(long)]
    role: Role,
    /// A TOML policy file
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// The IP address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8787")]
    listen: SocketAddr,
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
        let limiter = self.limiter()?;
        let judge = match self.role {
            Role::Backend => Judge::Backend(self.proofs.verifier(limiter)?),
            Role::Edge if self.proofs == ProofSettings::default() => Judge::Edge(limiter),
            Role::Edge => {
                return Err("the edge role reads no proofs: use --role backend, or remove \
                            --stripped-prefix, --strict-start and --replay-capacity"
                    .into());
            }
        };
        let endpoints = Endpoints::new(judge);
        runtime()?.block_on(server::run(self.listen, self.idle_timeout, endpoints))?;
        Ok(true)
    }

    fn limiter(&self) -> Result<Limiter, Box<dyn Error>> {
        let policy = Policy::from_file(&self.policy)?;
        if policy == policy.clone().address(AddressRule::peer()) {
            let who = match self.role {
                Role::Backend => "requests without a good proof",
                Role::Edge => "visitors",
            };
            tracing::warn!(
                "the policy has no [address] table, so all {who} are charged to the proxy and \
                 share one budget: add one with header = \"x-forwarded-for\" and the proxy in \
                 trusted_proxies"
            );
        }
        Ok(Limiter::new(policy)?)
    }
}

impl ProofSettings {
    fn verifier(&self, limiter: Limiter) -> Result<Verifier, Box<dyn Error>> {
        let mut builder = Verifier::builder(Keys::from_env()?, limiter);
        if let Some(prefix) = &self.stripped_prefix {
            builder = builder.stripped_prefix(prefix);
        }
        if let Some(nonces) = self.replay_capacity {
            builder = builder.replay_capacity(nonces);
        }
        if self.strict_start {
            builder = builder.strict_start();
        }
        Ok(builder.build())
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
