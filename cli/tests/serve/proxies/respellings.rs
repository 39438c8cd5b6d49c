//! Generated spellings of the login path, through nginx and `serve` to real routers.
//!
//! The routers decide which spellings are the login route, so the test holds no model of them.
//! `HARMONY_RESPELLINGS` sets how many each is sent.

use std::collections::BTreeSet;
use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use harmony_tests::{Process, free_port, repository, serve};
use rand::prelude::*;

use super::site::{Proxy, Site};
use super::{LOGIN, LOGIN_LIMIT};
use crate::wire::raw_status;

/// What every login handler answers, and nothing else does.
const REACHED: StatusCode = StatusCode::ACCEPTED;

/// Each of these defeats a limiter that lists the readings of the more usual routers.
const HARD: [&str; 4] =
    ["/auth/login;x/y", "/auth;%2Fx/login", "//x/auth/login", "/auth/x%2Fy/..\\login"];

const DEBIAN_TOMCAT: &str =
    "/usr/share/java/tomcat10-embed-core.jar:/usr/share/java/jakarta-annotation-api.jar";

#[tokio::test]
#[ignore = "needs nginx: run scripts/test"]
async fn axum() {
    let router = Router::new().route(LOGIN, post(async || REACHED));
    none_passes_a_spent_budget(serve(router).await, "127.0.0.20").await;
}

#[tokio::test]
#[ignore = "needs nginx and Express: run scripts/test"]
async fn express() {
    behind(&["node-with-routers", &fixture("node.cjs"), "express"], "127.0.0.21").await;
}

#[tokio::test]
#[ignore = "needs nginx and Fastify: run scripts/test"]
async fn fastify() {
    behind(&["node-with-routers", &fixture("node.cjs"), "fastify"], "127.0.0.22").await;
}

#[tokio::test]
#[ignore = "needs nginx and Node: run scripts/test"]
async fn new_url() {
    behind(&["node", &fixture("node.cjs"), "url"], "127.0.0.23").await;
}

#[tokio::test]
#[ignore = "needs nginx and Starlette: run scripts/test"]
async fn starlette() {
    // Debian's own Python, which sees Debian's packages.
    behind(&["/usr/bin/python3", &fixture("login.py")], "127.0.0.24").await;
}

#[tokio::test]
#[ignore = "needs nginx and Tomcat: run scripts/test"]
async fn tomcat() {
    behind(&["java", "-cp", DEBIAN_TOMCAT, &fixture("Login.java")], "127.0.0.25").await;
}

fn fixture(name: &str) -> String {
    repository("cli/tests/serve/proxies/routers").join(name).display().to_string()
}

/// Runs the test against a program that takes its port as a last argument.
async fn behind(program: &[&str], guesser: &str) {
    let (port, folder) = (free_port(), tempfile::tempdir().unwrap());
    let mut command = Command::new(program[0]);
    command.args(&program[1..]).arg(port.to_string()).current_dir(&folder);
    let _router = Process::listening(&mut command, port).await;
    none_passes_a_spent_budget((Ipv4Addr::LOCALHOST, port).into(), guesser).await;
}

/// Each test has a `guesser` of its own, or a long run would use up one address's ports.
async fn none_passes_a_spent_budget(application: SocketAddr, guesser: &str) {
    let site = Site::in_front_of(application, Proxy::Nginx).await;
    let post = async |from: &str, target: &str| {
        let head = "host: a\r\ncontent-length: 0\r\nconnection: close";
        raw_status(from, site.backend, format!("POST {target} HTTP/1.1\r\n{head}\r\n\r\n")).await
    };
    for _ in 0..LOGIN_LIMIT {
        assert_eq!(post(guesser, LOGIN).await, REACHED);
    }

    let count = env::var("HARMONY_RESPELLINGS").map_or(400, |count| count.parse().unwrap());
    let (mut logins, mut uncounted) = (0, Vec::new());
    for (newcomer, target) in
        (Ipv4Addr::new(127, 1, 0, 1)..=Ipv4Addr::BROADCAST).zip(targets(count))
    {
        // The control: the same request from an address that has its whole budget.
        let is_login = post(&newcomer.to_string(), &target).await == REACHED;
        let status = post(guesser, &target).await;
        logins += usize::from(is_login);
        if status == REACHED || (is_login && status != 429) {
            uncounted.push((target, status));
        }
    }
    println!("{logins} of {count} are the login route, and {} were not refused", uncounted.len());
    assert_eq!(uncounted, []);
    assert!(logins >= count / 50, "only {logins} reach the handler, so this shows too little");
}

/// That many different spellings, the same in every run.
fn targets(count: usize) -> BTreeSet<String> {
    let mut random = StdRng::seed_from_u64(1);
    let mut targets = BTreeSet::from(HARD.map(String::from));
    while targets.len() < count {
        let mut target = LOGIN.to_owned();
        for _ in 0..random.random_range(1..=3) {
            respell(&mut target, &mut random);
        }
        if random.random_ratio(1, 8) {
            target.insert_str(0, pick("http://a HTTPS://a:1 http://a?", &mut random));
        }
        targets.insert(target);
    }
    targets
}

/// Makes one change that some router may undo.
fn respell(target: &mut String, random: &mut StdRng) {
    const SLASH: &str = r"/ / / // \ %2F %2f %5C %252F";
    const NOISE: &str =
        r"x x y7 auth login / \ ; . .. %2F %5C %2e %3B %3F %23 %25 %20 %09 %ff = @ #";
    let noise: String = (0..random.random_range(1..4)).map(|_| pick(NOISE, random)).collect();
    let at = random.random_range(1..target.len());
    let byte = target.as_bytes()[at];
    let slash = target.match_indices('/').map(|(at, _)| at).choose(random).unwrap();
    let (up, other_slash) = (pick(".. .. %2e%2E .%2e ..;", random), pick(SLASH, random));
    match random.random_range(0..12) {
        0 => target.replace_range(at..=at, &format!("%{byte:02x}")),
        1 => target.replace_range(at..=at, &format!("%25{byte:02X}")),
        2 => target[at..=at].make_ascii_uppercase(),
        3 => target.insert_str(at, &noise),
        4 if slash > 0 => target.replace_range(slash..=slash, other_slash),
        4 | 5 => target.insert_str(slash, pick("/ /. /%2e /; /.;x", random)),
        6 => target.replace_range(slash..=slash, &format!("/{noise}/{up}{other_slash}")),
        7 if slash > 0 => target.insert_str(slash, &format!(";{noise}")),
        7 | 8 => target.push_str(&format!("{}{noise}", pick("; ; . #", random))),
        9 => target.insert_str(0, &format!("{}{noise}", pick(r"// /\ ///", random))),
        10 => target.push_str(pick(r"/ // /. \ %2F %20 %0A %00 .json", random)),
        _ => target.push_str(&format!("?{noise}")),
    }
}

fn pick<'a>(choices: &'a str, random: &mut StdRng) -> &'a str {
    choices.split(' ').choose(random).unwrap()
}
