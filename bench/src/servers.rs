//! The rows that need other programs: Node, nginx and wrk. All traffic is on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::footprint::resident;
use crate::programs::{command, free_ports, output, start};
use crate::report::Row;
use crate::timing::medians;

pub(crate) const ROUNDS: usize = 5;
pub(crate) const SECONDS: u64 = 2;

const TOKEN: &str = "a-token-of-just-thirty-two-chars";

pub(crate) fn number(json: &str, key: &str) -> f64 {
    serde_json::from_str::<Value>(json).unwrap()[key].as_f64().unwrap()
}

pub(crate) fn node() -> Vec<Row> {
    for step in
        ["npm ci --prefix node", "npm run build --prefix node", "npm ci --prefix bench/node"]
    {
        output(&mut command(step));
    }
    let result = output(&mut command("node bench/node/admit.mjs"));
    let row = |name, framework| {
        let time = |server| number(&result, &format!("{framework}_{server}"));
        let [ours, peer] = ["ours", "peer"].map(|server| time(server) - time("bare"));
        Row::time(name, ours, peer, "rate-limiter-flexible + node:crypto").target(2.0)
    };
    vec![row("sveltekit_request", "sveltekit"), row("next_request", "next")]
}

pub(crate) fn serve() -> Vec<Row> {
    output(&mut command("cargo build --quiet --release --package harmony-visitor"));
    let folder = tempfile::tempdir().unwrap();
    let [our_port, nginx_port] = free_ports();
    let mut programs = [
        (our_server(folder.path(), our_port, ""), our_port),
        (nginx(folder.path(), nginx_port), nginx_port),
    ];

    let [(our_command, _), (nginx_command, _)] = &mut programs;
    let [our_start, nginx_start] = medians(
        9,
        [&mut || start(our_command, our_port).1, &mut || start(nginx_command, nginx_port).1],
    );
    let servers = programs.map(|(mut command, port)| start(&mut command, port).0);
    let [our_idle, nginx_idle] =
        servers.each_ref().map(|server| resident(&server.0.id().to_string()) / 1e6);
    let refusals = |port| Call::check("login").rate(port, 429);
    let [ours, peer] = medians(ROUNDS, [&mut || refusals(our_port), &mut || refusals(nginx_port)]);
    let [admitted, refused] = budget_api(folder.path());
    vec![
        Row::rate("serve", ours, peer, "nginx limit_req").target(1.0),
        admitted,
        refused,
        Row::cost("start_serve", our_start, nginx_start, "ms", "nginx"),
        Row::cost("idle_memory_serve", our_idle, nginx_idle, "MB", "nginx"),
    ]
}

fn our_server(folder: &Path, port: u16, more_policy: &str) -> Command {
    let policy = "address = { header = 'x-forwarded-for', trusted_proxies = ['127.0.0.1'] }
        budgets.login = { limit = 1, per = '1m', burst = 0, routes = ['POST /login'] }";
    fs::write(folder.join("policy.toml"), format!("{policy}\n{more_policy}")).unwrap();
    let mut server = command("taskset -c 0");
    server.arg(std::env::current_exe().unwrap().with_file_name("harmony-visitor"));
    server.args(["serve", "--role", "edge", "--listen", &format!("127.0.0.1:{port}"), "--policy"]);
    server.arg(folder.join("policy.toml"));
    server
}

/// One process, no logs, and connections kept for ever.
fn nginx(folder: &Path, port: u16) -> Command {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path tmp;"));
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; error_log error.log crit; events {{}}
         http {{
           {} access_log off; keepalive_requests 1000000000; server_tokens off;
           set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For;
           limit_req_zone $binary_remote_addr zone=login:10m rate=1r/m; limit_req_status 429;
           server {{ listen 127.0.0.1:{port}; location = /check {{ limit_req zone=login; empty_gif; }} }}
         }}",
        temporary.concat()
    );
    fs::write(folder.join("nginx.conf"), configuration).unwrap();
    let mut server = command("taskset -c 0 nginx -c nginx.conf -e error.log -p");
    server.arg(folder);
    server
}

/// `/v1/charge` against `/check` on one server: once admitting every call, once refusing it.
fn budget_api(folder: &Path) -> [Row; 2] {
    let [port, api_port] = free_ports();
    let open = "budgets.open = { limit = 10000000, per = '1s', routes = ['POST /open'] }";
    let mut server = our_server(folder, port, open);
    server.args(["--api-listen", &format!("127.0.0.1:{api_port}")]);
    let _server = start(server.env("HARMONY_BFF_VISITOR_API_TOKEN", TOKEN), api_port).0;

    [("serve_charge", "open", 200), ("serve_charge_refused", "login", 429)].map(
        |(row, budget, status)| {
            let charge = Call {
                path: "/v1/charge",
                headers: vec![
                    format!("Authorization: Bearer {TOKEN}"),
                    "Content-Type: application/json".into(),
                ],
                body: format!(r#"{{"budget":"{budget}","subject":{{"email":"ada@example.org"}}}}"#),
            };
            let check = Call::check(budget);
            let [ours, peer] = medians(
                ROUNDS,
                [&mut || charge.rate(api_port, status), &mut || check.rate(port, status)],
            );
            Row::rate(row, ours, peer, "our /check").target(0.8)
        },
    )
}

struct Call {
    path: &'static str,
    headers: Vec<String>,
    /// Empty for a GET.
    body: String,
}

impl Call {
    fn check(route: &str) -> Self {
        let described = format!("X-Forwarded-Uri: /{route}");
        let headers = ["X-Forwarded-For: 203.0.113.7", "X-Forwarded-Method: POST", &described];
        Self { path: "/check", headers: headers.map(String::from).into(), body: String::new() }
    }

    /// Answers a second, all of which should have `status`.
    fn rate(&self, port: u16, status: u16) -> f64 {
        let Self { path, headers, body } = self;
        let method = if body.is_empty() { "GET" } else { "POST" };
        let [_may_pass, second] = [(); 2].map(|()| {
            let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let head = format!("{}\r\nContent-Length: {}", headers.join("\r\n"), body.len());
            let request = format!("{method} {path} HTTP/1.0\r\n{head}\r\n\r\n{body}");
            stream.write_all(request.as_bytes()).unwrap();
            BufReader::new(stream).lines().next().unwrap().unwrap()
        });
        assert!(second.contains(&format!(" {status} ")), "{second}");

        let url = format!("http://127.0.0.1:{port}{path}");
        let mut wrk = command(&format!("taskset -c 1 wrk -t1 -c64 -d{SECONDS}s {url}"));
        wrk.args(headers.iter().flat_map(|header| ["-H", header]));
        let script = tempfile::NamedTempFile::new().unwrap();
        if !body.is_empty() {
            fs::write(&script, format!("wrk.method = 'POST' wrk.body = '{body}'")).unwrap();
            wrk.arg("-s").arg(script.path());
        }
        let report = output(&mut wrk);
        let after = |label| report.split_once(label)?.1.split_whitespace().next()?.parse().ok();
        let rate: f64 = after("Requests/sec:").unwrap();
        let refused = after("Non-2xx or 3xx responses:").unwrap_or(0.0) / (rate * SECONDS as f64);
        assert!(if status == 200 { refused == 0.0 } else { refused > 0.9 }, "{report}");
        rate
    }
}
