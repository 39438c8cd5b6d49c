//! A running `serve`.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use harmony_proof::{Claim, Clock, KEY_FILE_VARIABLE, KEY_VARIABLE, Keys, Nonce};
use harmony_tests::{Process, client, eventually, free_port};
use harmony_verifier::STORE_URL_VARIABLE;
use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_harmony-visitor");
pub(crate) const KEY: &str = "5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a";
pub(crate) const OTHER_KEY: &str =
    "c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3";
pub(crate) const TOKEN_VARIABLE: &str = "HARMONY_BFF_VISITOR_API_TOKEN";
pub(crate) const TOKEN: &str = "a-token-of-just-thirty-two-chars";
pub(crate) const A: &str = "203.0.113.7";
pub(crate) const B: &str = "198.51.100.23";

/// Long enough for a loaded machine. Nothing waits for it unless a test is failing.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) const POLICY: &str = r#"
    [address]
    header = "x-forwarded-for"
    trusted_proxies = ["127.0.0.1"]

    [budgets.login]
    limit = 2
    per = "15m"
    routes = ["POST /login", "POST /{lang}/login"]
"#;

pub(crate) struct Service {
    pub(crate) process: Process,
    pub(crate) address: SocketAddr,
    pub(crate) policy: NamedTempFile,
    client: Client,
}

impl Service {
    /// With [`KEY`].
    pub(crate) async fn backend(policy: &str, options: &[&str]) -> Self {
        let mut command = serve(Command::new(PROGRAM), "backend");
        Self::start(command.args(options).env(KEY_VARIABLE, KEY), policy).await
    }

    pub(crate) async fn edge(policy: &str, options: &[&str]) -> Self {
        Self::start(serve(Command::new(PROGRAM), "edge").args(options), policy).await
    }

    /// With [`KEY`], and the budget API behind [`TOKEN`].
    pub(crate) async fn with_api(role: &str, policy: &str) -> Self {
        let mut command = serve(Command::new(PROGRAM), role);
        command.args(["--api-listen", "127.0.0.1:0"]).env(TOKEN_VARIABLE, TOKEN);
        Self::start(command.env(KEY_VARIABLE, KEY), policy).await
    }

    /// Runs a command made by [`serve`] on a free port.
    pub(crate) async fn start(command: &mut Command, policy: &str) -> Self {
        let policy = file_with(policy);
        command.args(["--listen", "127.0.0.1:0", "--policy"]).arg(policy.path());
        let mut process = Process::start(command);
        let mut address = None;
        eventually(PATIENCE, "serve says where it listens", async || {
            assert_eq!(process.exit_status(), None);
            let output = process.output();
            let rest =
                output.split_once("listening on ").and_then(|(_, rest)| rest.split_once('\n'));
            address = rest.map(|(address, _)| address.parse().unwrap());
            address.is_some()
        })
        .await;
        Self { process, address: address.unwrap(), policy, client: client() }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) fn api_address(&self) -> SocketAddr {
        let output = self.process.output();
        output.split_once("API is at ").unwrap().1.lines().next().unwrap().parse().unwrap()
    }

    pub(crate) fn api_url(&self) -> String {
        format!("http://{}", self.api_address())
    }

    /// A call to the budget API, as yet without a token or a body.
    pub(crate) fn api(&self, verb: &str) -> RequestBuilder {
        self.client.post(format!("{}/v1/{verb}", self.api_url()))
    }

    /// The status and the body of the budget API's answer.
    pub(crate) async fn call(&self, verb: &str, body: Value) -> (u16, Value) {
        let response = self.api(verb).bearer_auth(TOKEN).json(&body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// The body of an answer that must be 200.
    pub(crate) async fn ok(&self, verb: &str, body: Value) -> Value {
        let (status, answer) = self.call(verb, body).await;
        assert_eq!(status, 200, "{answer}");
        answer
    }

    pub(crate) fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(self.url(path))
    }

    /// The call that a proxy makes when `caller` posts to `uri`.
    pub(crate) fn check(&self, caller: &str, uri: &str) -> RequestBuilder {
        self.get("/check")
            .header("x-forwarded-for", caller)
            .header("x-forwarded-method", "POST")
            .header("x-forwarded-uri", uri)
    }

    pub(crate) async fn metrics(&self) -> String {
        self.get("/metrics").send().await.unwrap().text().await.unwrap()
    }

    pub(crate) async fn logs(&self, text: &str) {
        eventually(PATIENCE, text, async || self.process.output().contains(text)).await;
    }

    pub(crate) async fn exit_code(&mut self) -> Option<i32> {
        eventually(PATIENCE, "serve ends", async || self.process.exit_status().is_some()).await;
        self.process.exit_status().unwrap().code()
    }
}

/// Adds `serve` to `program`, and keeps the developer's own settings out.
pub(crate) fn serve(mut program: Command, role: &str) -> Command {
    program.args(["serve", "--role", role]);
    program.env_remove(KEY_VARIABLE).env_remove(KEY_FILE_VARIABLE).env_remove(STORE_URL_VARIABLE);
    program.env_remove(TOKEN_VARIABLE).env_remove(format!("{TOKEN_VARIABLE}_FILE"));
    program
}

pub(crate) struct Redis {
    port: u16,
    _process: Process,
    _folder: TempDir,
}

impl Redis {
    pub(crate) async fn start() -> Self {
        let (port, _folder) = (free_port(), tempfile::tempdir().unwrap());
        let mut redis = Command::new("redis-server");
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()]);
        let _process = Process::listening(redis.current_dir(&_folder), port).await;
        Self { port, _process, _folder }
    }

    /// A `[store]` table that names this server.
    pub(crate) fn table(&self, prefix: &str) -> String {
        format!(
            "\n[store]\nurl = 'redis://127.0.0.1:{}'\nprefix = '{prefix}'\ntimeout = '5s'\n",
            self.port
        )
    }
}

pub(crate) fn file_with(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

/// A fresh proof that `address` posts to `route`.
pub(crate) fn proof(key: &str, address: &str, route: &str) -> String {
    let claim = Claim { address: address.parse().unwrap(), method: "POST", route };
    let (keys, now) = (Keys::parse(key).unwrap(), Clock::system().wall());
    harmony_proof::sign(&keys, claim, now, Nonce::random()).unwrap().to_str().unwrap().into()
}

pub(crate) async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

/// The address, source and reason that an admitted request was given, joined by spaces.
pub(crate) async fn verdict(request: RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200);
    let field = |name| response.headers().get_all(format!("x-harmony-visitor-{name}"));
    let fields = ["address", "source", "reason"].into_iter().flat_map(field);
    fields.map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join(" ")
}
