//! A backend in a process of its own, with its own environment, log and metrics.

use std::io::PipeWriter;
use std::process::Command;

use harmony_budget::STORE_URL_VARIABLE;
use harmony_proof::{Claim, Clock, HEADER, Keys, Nonce};
use harmony_tests::{Process, client, eventually, free_port};
use http::HeaderValue;
use tempfile::NamedTempFile;
use tokio::net::TcpStream;

use super::{PATIENCE, newcomer};

const KEY: &str = "5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a";
const BUDGET: &str = "[budgets.login]\nlimit = 8\nper = '1h'\nroutes = ['POST /login']";

pub(crate) struct Replica {
    pub(crate) process: Process,
    port: u16,
    client: reqwest::Client,
}

impl Replica {
    /// A `[store]` table that never falls back on memory.
    pub(crate) fn strict(url: &str) -> String {
        format!("[store]\nurl = '{url}'\nprefix = 'test'\ntimeout = '30s'\nwhen_down = 'refuse'")
    }

    /// Allows 8 logins an hour. `store` is the rest of its policy.
    pub(crate) async fn start(store: &str) -> Self {
        Self::with_variable(store, "").await
    }

    pub(crate) async fn with_variable(store: &str, url: &str) -> Self {
        let (policy, port) = (NamedTempFile::new().unwrap(), free_port());
        let mut command = command(&policy, port, store, url);
        Self { process: Process::listening(&mut command, port).await, port, client: client() }
    }

    /// Its standard output and error both go to `pipe`.
    pub(crate) async fn logging_to(store: &str, pipe: &PipeWriter) -> Self {
        let (policy, port) = (NamedTempFile::new().unwrap(), free_port());
        let mut command = command(&policy, port, store, "");
        command.stdout(pipe.try_clone().unwrap()).stderr(pipe.try_clone().unwrap());
        let process = Process::adopt(command.spawn().unwrap());
        let listens = async || TcpStream::connect(("127.0.0.1", port)).await.is_ok();
        eventually(PATIENCE, "it listens", listens).await;
        Self { process, port, client: client() }
    }

    /// The output of one that must fail to start.
    pub(crate) async fn failure(store: &str, url: &str) -> String {
        let policy = NamedTempFile::new().unwrap();
        let mut process = Process::start(&mut command(&policy, free_port(), store, url));
        eventually(PATIENCE, "it ends", async || process.exit_status().is_some()).await;
        assert_eq!(process.exit_status().unwrap().code(), Some(1));
        process.output()
    }

    pub(crate) fn proof(address: std::net::IpAddr) -> HeaderValue {
        let claim = Claim { address, method: "POST", route: "/login" };
        let keys = Keys::parse(KEY).unwrap();
        harmony_proof::sign(&keys, claim, Clock::system().wall(), Nonce::random()).unwrap()
    }

    /// The status, and `attested`, a fallback's reason or a refusal's JSON.
    pub(crate) async fn login(&self, proof: HeaderValue) -> (u16, String) {
        let request = self.client.post(format!("http://127.0.0.1:{}/login", self.port));
        let response = request.header(HEADER, proof).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// The status of a newcomer's first login.
    pub(crate) async fn visit(&self) -> u16 {
        self.login(Self::proof(newcomer())).await.0
    }

    pub(crate) async fn metrics(&self) -> String {
        let request = self.client.get(format!("http://127.0.0.1:{}/metrics", self.port));
        request.send().await.unwrap().text().await.unwrap()
    }

    /// A series that has not appeared yet is 0.
    pub(crate) async fn metric(&self, series: &str) -> u64 {
        let metrics = self.metrics().await;
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0, |value| value.parse().unwrap())
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let output = self.process.output();
        output
            .lines()
            .filter(|line| line.contains(" WARN harmony_budget"))
            .map(Into::into)
            .collect()
    }

    /// Waits until it has logged `text`.
    pub(crate) async fn logs(&self, text: &str) {
        eventually(PATIENCE, text, async || self.process.output().contains(text)).await;
    }
}

fn command(policy: &NamedTempFile, port: u16, store: &str, url: &str) -> Command {
    std::fs::write(policy, format!("{BUDGET}\n{store}")).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_store-replica"));
    command.arg(policy.path()).arg(port.to_string()).env_clear().env("NO_COLOR", "1");
    command.env("HARMONY_BFF_VISITOR_KEY", KEY).env(STORE_URL_VARIABLE, url);
    command
}
