//! Finding the store and connecting to it.
//!
//! A link is thrown away at its first failure and made anew. The `redis` crate's own manager
//! would stay on a server that is frozen or has become a replica.

use std::collections::HashMap;
use std::future::pending;
use std::time::Duration;

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClientBuilder;
use redis::cluster_async::ClusterConnection;
use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, RedisResult, TlsMode, Value,
};
use tokio::time::sleep;

use super::command::{self, Command};
use super::node::Node;
use super::target::Target;
use crate::store::Reply;

const ASK_SENTINELS_EVERY: Duration = Duration::from_secs(1);

/// Enough to follow a slot that is being moved, or has been.
const CLUSTER_RETRIES: u32 = 3;

#[derive(Clone)]
pub(super) enum Link {
    Server(MultiplexedConnection, Box<ConnectionAddr>),
    Cluster(ClusterConnection<Node>),
}

/// What the servers say about themselves.
pub(super) struct Survey {
    /// An eviction policy that may drop keys, if any server has one.
    pub(super) eviction_policy: Option<String>,
    /// A cluster's primaries, to try when the hosts in the URL are gone.
    pub(super) nodes: Vec<ConnectionAddr>,
}

impl Link {
    pub(super) async fn connect(target: &Target, learnt: &[ConnectionAddr]) -> RedisResult<Self> {
        if let Some(name) = &target.sentinel {
            let primary = sentinels(target, name)?.async_get_client().await?;
            let address = primary.get_connection_info().addr().clone();
            return Ok(Self::Server(open(&primary).await?, address.into()));
        }
        let seeds = target.seeds.iter().chain(learnt);
        let attempts = seeds.map(|seed| Box::pin(Self::through(target, seed)));
        Ok(select_ok(attempts).await?.0)
    }

    pub(super) async fn run<'a>(
        &self,
        commands: impl ExactSizeIterator<Item = &'a Command> + Clone,
    ) -> RedisResult<Vec<Reply>> {
        match self.clone() {
            Self::Server(mut connection, _) => command::run(&mut connection, commands).await,
            Self::Cluster(mut connection) => command::run(&mut connection, commands).await,
        }
    }

    /// Empty if the server will not answer `INFO`.
    pub(super) async fn survey(&self, target: &Target) -> RedisResult<Survey> {
        let mut info = redis::cmd("INFO");
        info.arg("memory");
        let by_node: RedisResult<HashMap<String, String>> = match self.clone() {
            Self::Cluster(mut connection) => info.query_async(&mut connection).await,
            Self::Server(mut connection, _) => {
                let text = info.query_async(&mut connection).await;
                text.map(|text| HashMap::from([(String::new(), text)]))
            }
        };
        let by_node = match by_node {
            Err(refused) if refused.code().is_some() => HashMap::new(),
            by_node => by_node?,
        };
        let lines = by_node.values().flat_map(|text| text.lines());
        let mut policies = lines.filter_map(|line| line.strip_prefix("maxmemory_policy:"));
        Ok(Survey {
            eviction_policy: policies.find(|&policy| policy != "noeviction").map(Into::into),
            nodes: by_node.keys().filter_map(|node| target.address(node)).collect(),
        })
    }

    /// Returns when the sentinels name another primary. The old one can go on taking writes
    /// for seconds, so waiting for an error would split the replicas between the two.
    pub(super) async fn superseded(&self, target: &Target) {
        if let (Self::Server(_, address), Some(name)) = (self, &target.sentinel)
            && let Ok(mut sentinels) = sentinels(target, name)
        {
            loop {
                sleep(ASK_SENTINELS_EVERY).await;
                let primary = sentinels.async_get_client().await;
                if primary.is_ok_and(|primary| *primary.get_connection_info().addr() != **address) {
                    return;
                }
            }
        }
        pending().await
    }

    /// The server at `seed`, or the cluster that it says it belongs to.
    async fn through(target: &Target, seed: &ConnectionAddr) -> RedisResult<Self> {
        let info = target.first.clone().set_addr(seed.clone());
        let client = match target.certificates.clone() {
            Some(certificates) => Client::build_with_tls(info.clone(), certificates)?,
            None => Client::open(info.clone())?,
        };
        let mut connection = open(&client).await?;
        let misnamed = |cure| Err((ErrorKind::InvalidClientConfig, cure).into());
        match mode(&mut connection).await?.as_deref() {
            Some("cluster") => {}
            Some("sentinel") => return misnamed("this is a sentinel: add `sentinel` to the URL"),
            _ if target.seeds == [seed.clone()] => {
                return Ok(Self::Server(connection, seed.clone().into()));
            }
            // Each replica would count on whichever server answered it first.
            _ => return misnamed("this server is in no cluster: remove `node` from the URL"),
        }
        let mut cluster = ClusterClientBuilder::new([info])
            .retries(CLUSTER_RETRIES)
            .min_retry_wait(1)
            .max_retry_wait(10);
        if let Some(certificates) = target.certificates.clone() {
            cluster = cluster.certs(certificates);
        }
        cluster.build()?.get_async_generic_connection().await.map(Self::Cluster)
    }
}

async fn open(client: &Client) -> RedisResult<MultiplexedConnection> {
    // The pump sets every deadline.
    let config =
        AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    client.get_multiplexed_async_connection_with_config(&config).await
}

/// Asks with `HELLO`, which no access rule can forbid. A proxy may not know the command.
async fn mode(connection: &mut MultiplexedConnection) -> RedisResult<Option<String>> {
    let hello = redis::cmd("HELLO").query_async::<HashMap<String, Value>>(connection).await;
    let hello = match hello {
        Err(unknown) if unknown.code() == Some("ERR") => return Ok(None),
        hello => hello?,
    };
    let text = |name| redis::from_redis_value_ref::<String>(hello.get(name)?).ok();
    // The script needs `PEXPIRETIME`. Servers before 6 have no `HELLO`, and fail the probe.
    if text("version").is_some_and(|version| version.starts_with("6.")) {
        return Err((ErrorKind::InvalidClientConfig, "this is Redis 6: upgrade to 7").into());
    }
    Ok(text("mode"))
}

fn sentinels(target: &Target, name: &str) -> RedisResult<SentinelClient> {
    let data = target.first.redis_settings();
    let mut builder =
        SentinelClientBuilder::new(target.seeds.clone(), name, SentinelServerType::Master)?
            .set_client_to_redis_db(data.db());
    if let Some(username) = data.username() {
        builder = builder.set_client_to_redis_username(username);
    }
    if let Some(password) = data.password() {
        builder = builder.set_client_to_redis_password(password);
    }
    if let Some(username) = &target.sentinel_username {
        builder = builder.set_client_to_sentinel_username(username);
    }
    if let Some(password) = &target.sentinel_password {
        builder = builder.set_client_to_sentinel_password(password);
    }
    if target.uses_tls() {
        builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
    }
    if let Some(certificates) = &target.certificates {
        builder = builder
            .set_client_to_redis_certificates(certificates.clone())
            .set_client_to_sentinel_certificates(certificates.clone());
    }
    builder.build()
}
