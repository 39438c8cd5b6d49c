//! visitor -> Rust BFF -> proxy (which asks `serve`) -> plain application, all on loopback.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use harmony_signer::{
    AddressRule, AdmitLayer, Admitted, Backend, BudgetRule, Keys, Limiter, Policy,
};
use harmony_tests::{Process, client_from, eventually, free_port, repository, serve};
use reqwest::RequestBuilder;
use tempfile::TempDir;

use crate::service::{KEY, PATIENCE, Service};

/// Stands in for the examples' 192.0.2.10.
pub(super) const LOAD_BALANCER: &str = "127.0.0.10";

/// An address that a visitor claims. The application reports any header that holds it.
pub(super) const SPOOFED: &str = "198.51.100.166";

/// The example is part of an `http` block. This is the rest, kept inside the test's folder.
const NGINX_MAIN: &str = "daemon off; master_process off; pid nginx.pid; error_log stderr warn;
    events {}
    http {
        access_log off;
        client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
        scgi_temp_path scgi; uwsgi_temp_path uwsgi;
        include nginx.conf;
    }";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Proxy {
    Traefik,
    Caddy,
    Nginx,
}

pub(crate) struct Site {
    pub(super) service: Service,
    pub(super) proxy: Process,
    /// The proxy, in front of the application.
    pub(crate) backend: SocketAddr,
    /// nginx's other server, in front of the BFF.
    pub(super) public: SocketAddr,
    pub(super) bff: SocketAddr,
    application_calls: Arc<AtomicUsize>,
    _folder: TempDir,
}

impl Site {
    pub(crate) async fn with_backend_role(proxy: Proxy) -> Self {
        Self::start(proxy, Service::backend(&policy(), &[]).await, None).await
    }

    /// The backend role, with another application in place of the plain one.
    pub(super) async fn in_front_of(application: SocketAddr, proxy: Proxy) -> Self {
        Self::start(proxy, Service::backend(&policy(), &[]).await, Some(application)).await
    }

    pub(super) async fn with_edge_role(proxy: Proxy, more_policy: &str) -> Self {
        Self::start(proxy, Service::edge(&(policy() + more_policy), &[]).await, None).await
    }

    /// Runs the example files with nothing changed but their addresses.
    pub(crate) async fn start(proxy: Proxy, service: Service, other: Option<SocketAddr>) -> Self {
        let local = |port| SocketAddr::from(([127, 0, 0, 1], port));
        let (backend, public) = (local(free_port()), local(free_port()));
        let application_calls = Arc::default();
        let application = Router::new().fallback(echo).with_state(Arc::clone(&application_calls));
        let (application, bff) = (serve(application).await, serve(bff(backend)).await);

        let folder = tempfile::tempdir().unwrap();
        let ports = [
            (8080, backend),
            (8000, public),
            (8787, service.address),
            (9000, other.unwrap_or(application)),
            (3000, bff),
        ];
        for name in ["traefik.yml", "traefik-routes.yml", "Caddyfile", "nginx.conf"] {
            fs::write(folder.path().join(name), with_ports(&example(name), &ports)).unwrap();
        }
        fs::write(folder.path().join("main.conf"), NGINX_MAIN).unwrap();

        let (program, arguments): (_, &[&str]) = match proxy {
            Proxy::Traefik => ("traefik", &["--configFile=traefik.yml"]),
            Proxy::Caddy => ("caddy", &["run"]),
            Proxy::Nginx => ("nginx", &["-p", folder.path().to_str().unwrap(), "-c", "main.conf"]),
        };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&folder);
        command
            .envs(["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, folder.path())));
        let process = Process::listening(&mut command, backend.port()).await;

        let site = Self {
            service,
            proxy: process,
            backend,
            public,
            bff,
            application_calls,
            _folder: folder,
        };
        // Traefik listens before it has read its routes.
        let is_routed = async || site.post("127.0.0.99", "/").send().await.unwrap().status() != 404;
        if proxy == Proxy::Traefik {
            eventually(PATIENCE, "the proxy has its routes", is_routed).await;
        }
        site.application_calls.store(0, Relaxed);
        site
    }

    /// A request from a loopback address straight to the proxy, as if the BFF were not there.
    pub(super) fn post(&self, from: &str, path: &str) -> RequestBuilder {
        client_from(from).post(format!("http://{}{path}", self.backend)).body("password")
    }

    pub(super) fn application_calls(&self) -> usize {
        self.application_calls.load(Relaxed)
    }
}

/// Every header about a visitor that the application received, as `name: value`, sorted.
pub(super) async fn seen(request: RequestBuilder) -> Vec<String> {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200);
    response.json().await.unwrap()
}

pub(super) fn policy() -> String {
    example("policy.toml")
}

fn example(name: &str) -> String {
    let text = fs::read_to_string(repository("examples/proxies").join(name)).unwrap();
    text.replace("192.0.2.10", LOAD_BALANCER)
}

/// In one pass, so that a new port is never taken for an old one.
fn with_ports(text: &str, ports: &[(u16, SocketAddr)]) -> String {
    let replace = |piece: &str| {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = piece[..piece.len() - rest.len()].parse().ok();
        let new = ports.iter().find(|(old, _)| Some(*old) == number);
        new.map_or(piece.into(), |(_, new)| format!("{}{rest}", new.port()))
    };
    text.split(':').map(replace).collect::<Vec<_>>().join(":")
}

/// A plain application that reports what it received.
async fn echo(State(calls): State<Arc<AtomicUsize>>, request: Request) -> Response {
    calls.fetch_add(1, Relaxed);
    if request.uri().query() == Some("hand-over") {
        return [("x-accel-redirect", "/handed-over")].into_response();
    }
    if request.uri().query() == Some("own-fields") {
        let fields = ["ratelimit-limit", "ratelimit-remaining", "ratelimit-reset"];
        return fields.map(|name| (name, "77")).into_response();
    }
    let ours = request.headers().iter().filter(|(name, value)| {
        name.as_str().contains("harmony") || value.to_str().unwrap().contains(SPOOFED)
    });
    let mut lines: Vec<_> =
        ours.map(|(name, value)| format!("{name}: {}", value.to_str().unwrap())).collect();
    lines.sort();
    let (head, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap().len();
    ([("x-received", format!("{} {} {bytes}", head.method, head.uri))], Json(lines)).into_response()
}

/// Its own budget is wide, so that a refusal comes from elsewhere.
fn bff(backend: SocketAddr) -> Router {
    let policy = Policy::new()
        .address(AddressRule::header("cf-connecting-ip", ["127.0.0.1"]))
        .budget("wide", BudgetRule::new(100_000, PATIENCE).as_default());
    let backend = Backend::new(&format!("http://{backend}"), Keys::parse(KEY).unwrap()).unwrap();
    let login = async |visitor: Admitted, State(backend): State<Backend>| {
        backend.post("/auth/login?next=%2Fhome", &visitor).body("password").relay().await
    };
    Router::new()
        .route("/login", post(login))
        .route("/echo", post(echo).with_state(Arc::default()))
        .with_state(backend.timeout(PATIENCE).attest(["POST /auth/login"]).unwrap())
        .layer(AdmitLayer::new(Limiter::new(policy).unwrap()))
}
