//! Redis and Valkey servers on free loopback ports.

use std::fs;
use std::process::Command;

use futures_util::future::join_all;
use harmony_tests::{Process, eventually, free_port};
use redis::aio::MultiplexedConnection;
use redis::{Client, FromRedisValue, InfoDict, RedisResult};
use tempfile::TempDir;

use super::PATIENCE;

pub(crate) const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];

pub(crate) struct Server {
    process: Option<Process>,
    command: Command,
    pub(crate) port: u16,
    _directory: TempDir,
}

impl Server {
    /// `settings` are lines of its configuration file.
    pub(crate) async fn redis(settings: &str) -> Self {
        Self::of("redis-server", settings).await
    }

    pub(crate) async fn valkey(settings: &str) -> Self {
        Self::of("valkey-server", settings).await
    }

    pub(crate) async fn both(settings: &str) -> [Self; 2] {
        [Self::redis(settings).await, Self::valkey(settings).await]
    }

    pub(crate) async fn of(program: &str, settings: &str) -> Self {
        Self::start(program, free_port(), settings, &[]).await
    }

    /// Not running until [`Server::restart`].
    pub(crate) async fn stopped() -> Self {
        let mut server = Self::redis("").await;
        server.kill();
        server
    }

    async fn start(program: &str, port: u16, settings: &str, arguments: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let common = "bind 127.0.0.1\nsave \"\"\nrepl-diskless-sync-delay 0";
        let common = if arguments.is_empty() { common } else { "bind 127.0.0.1" };
        let file = directory.path().join("server.conf");
        fs::write(&file, format!("port {port}\n{common}\n{settings}\n")).unwrap();
        let mut command = Command::new(program);
        command.current_dir(&directory).arg(file).args(arguments);
        let mut server = Self { process: None, command, port, _directory: directory };
        server.restart().await;
        server
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    /// On the same port, with no data.
    pub(crate) async fn restart(&mut self) {
        self.kill();
        self.process = Some(Process::listening(&mut self.command, self.port).await);
    }

    /// The kernel goes on accepting connections, and nothing answers them.
    pub(crate) fn freeze(&self) {
        self.process.as_ref().unwrap().signal("STOP");
    }

    pub(crate) fn thaw(&self) {
        self.process.as_ref().unwrap().signal("CONT");
    }

    /// Runs a command whose words are separated by spaces.
    pub(crate) async fn run(&self, command: &str) {
        self.ask(command).await
    }

    pub(crate) async fn ask<T: FromRedisValue>(&self, command: &str) -> T {
        let words: Vec<_> = command.split(' ').collect();
        self.try_words(&words).await.unwrap_or_else(|cause| panic!("{command}: {cause}"))
    }

    pub(crate) async fn try_words<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(words).query_async(&mut self.connect().await?).await
    }

    pub(crate) async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(PATIENCE))
            .set_response_timeout(Some(PATIENCE));
        Client::open(self.url())?.get_multiplexed_async_connection_with_config(&config).await
    }

    /// Waits until the reply to `command` has this `field:value` line.
    pub(crate) async fn reports(&self, command: &str, field: &str, value: &str) {
        let words: Vec<_> = command.split(' ').collect();
        // An error is no answer yet: a sentinel cuts off the clients of a server that it promotes.
        let is_so = async || {
            let info = self.try_words::<InfoDict>(&words).await;
            info.is_ok_and(|info| info.get::<String>(field).as_deref() == Some(value))
        };
        eventually(PATIENCE, &format!("{field}:{value}"), is_so).await;
    }

    /// Waits until this replica has all that `primary` has now. A link that is up may not be
    /// streaming yet.
    pub(crate) async fn catches_up_with(&self, primary: &Self) {
        let offset = async |server: &Self| {
            server.ask::<InfoDict>("INFO").await.get::<u64>("master_repl_offset").unwrap()
        };
        let goal = offset(primary).await;
        eventually(PATIENCE, "the replica catches up", async || offset(self).await >= goal).await;
    }

    /// Its keys in order.
    pub(crate) async fn keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.ask("KEYS *").await;
        keys.sort();
        keys
    }
}

pub(crate) struct Cluster {
    pub(crate) nodes: Vec<Server>,
    program: &'static str,
    settings: String,
    /// The first node's.
    bus_port: u16,
}

impl Cluster {
    /// Primaries that share the slots evenly.
    pub(crate) async fn start(primaries: usize, settings: &str) -> Self {
        Self::of("redis-server", primaries, settings).await
    }

    pub(crate) async fn of(program: &'static str, primaries: usize, settings: &str) -> Self {
        let mut cluster =
            Self { nodes: Vec::new(), program, settings: settings.into(), bus_port: 0 };
        for index in 0..primaries {
            let (first, end) = (16384 * index / primaries, 16384 * (index + 1) / primaries);
            let setup = [
                format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1),
                format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1),
            ];
            cluster.add_node(&setup).await;
        }
        cluster.is_sound().await;
        cluster
    }

    /// Gives the first node a replica.
    pub(crate) async fn add_replica(&mut self) {
        let primary: String = self.nodes[0].ask("CLUSTER MYID").await;
        self.add_node(&[]).await;
        let replica = self.nodes.last().unwrap();
        let follows =
            async || replica.try_words::<()>(&["CLUSTER", "REPLICATE", &primary]).await.is_ok();
        eventually(PATIENCE, "the replica knows its primary", follows).await;
        replica.reports("INFO", "master_link_status", "up").await;
        for node in &self.nodes {
            let knows = async || node.ask::<String>("CLUSTER NODES").await.contains("slave");
            eventually(PATIENCE, "every node knows the replica", knows).await;
        }
        self.is_sound().await;
    }

    /// Names the first node alone.
    pub(crate) fn url(&self) -> String {
        self.nodes[0].url()
    }

    async fn add_node(&mut self, setup: &[String]) {
        let (bus_port, settings) = (free_port(), &self.settings);
        let settings = format!("cluster-enabled yes\ncluster-port {bus_port}\n{settings}");
        let node = Server::of(self.program, &settings).await;
        for command in setup {
            node.run(command).await;
        }
        match self.nodes.first() {
            Some(first) => {
                node.run(&format!("CLUSTER MEET 127.0.0.1 {} {}", first.port, self.bus_port)).await
            }
            None => self.bus_port = bus_port,
        }
        self.nodes.push(node);
    }

    async fn is_sound(&self) {
        for node in &self.nodes {
            node.reports("CLUSTER INFO", "cluster_state", "ok").await;
        }
    }
}

/// Sentinels that know a primary as `main`.
pub(crate) struct Sentinels(pub(crate) Vec<Server>);

impl Sentinels {
    pub(crate) async fn watching(primary: u16, count: usize, settings: &str) -> Self {
        Self::of("redis-server", primary, count, settings).await
    }

    pub(crate) async fn of(program: &str, primary: u16, count: usize, settings: &str) -> Self {
        let settings = format!(
            "sentinel monitor main 127.0.0.1 {primary} {}\n\
             sentinel down-after-milliseconds main 1500\n\
             sentinel failover-timeout main 3000\n{settings}",
            count / 2 + 1
        );
        let start = |_| Server::start(program, free_port(), &settings, &["--sentinel"]);
        Self(join_all((0..count).map(start)).await)
    }

    pub(crate) fn url(&self) -> String {
        let others = self.0[1..].iter().map(|other| format!("&node=127.0.0.1:{}", other.port));
        format!("{}?sentinel=main{}", self.0[0].url(), others.collect::<String>())
    }

    /// Waits until each knows the others and a replica, so that they could fail over.
    pub(crate) async fn are_ready(&self) {
        let known = format!("slaves=1,sentinels={}", self.0.len());
        for sentinel in &self.0 {
            let knows = async || sentinel.ask::<String>("INFO").await.contains(&known);
            eventually(PATIENCE, "the sentinels know each other", knows).await;
        }
    }
}
