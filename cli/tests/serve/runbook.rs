//! The commands in `docs/runbook.md`, as they are written.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use harmony_tests::eventually;
use harmony_verifier::{Limiter, Peer, Policy, RequestHead, STORE_URL_VARIABLE};
use serde_json::json;

use crate::service::{A, B, PATIENCE, PROGRAM, Redis, Service, TOKEN, TOKEN_VARIABLE, status};

#[tokio::test]
#[ignore = "needs redis-server and curl: run scripts/test"]
async fn the_four_recipes_work() {
    let (redis, folder) = (Redis::start().await, tempfile::tempdir().unwrap());
    let file = |name| folder.path().join(name);
    let bff_policy = include_str!("../../../examples/harmony/bff.toml").to_owned();
    fs::write(file("bff.toml"), bff_policy + &redis.table("bff")).unwrap();
    let bff = Limiter::new(Policy::from_file(file("bff.toml")).unwrap()).unwrap();
    let backend =
        Service::with_api("backend", include_str!("../../../examples/fastapi/policy.toml")).await;
    symlink(backend.policy.path(), file("backend.toml")).unwrap();

    let page =
        include_str!("../../../docs/runbook.md").replace("sed -i", "sed -i --follow-symlinks");
    let mut recipes = page.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut next_recipe = || {
        fs::write(file("serve.log"), backend.process.output()).unwrap();
        let path = format!(
            "{}:{}",
            Path::new(PROGRAM).parent().unwrap().display(),
            env::var("PATH").unwrap()
        );
        let mut shell = Command::new("bash");
        shell.args(["-euo", "pipefail", "-c", recipes.next().unwrap()]).current_dir(&folder);
        shell.env("PATH", path).env(TOKEN_VARIABLE, TOKEN).env_remove(STORE_URL_VARIABLE);
        shell.env("API", backend.api_url()).env("SERVE", backend.url("")).env("no_proxy", "*");
        let output = shell.env("SERVE_PID", backend.process.id().to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    // Whether the BFF, the backend's address budget and its email budget each admit a login.
    let login = async |visitor: &str| {
        let request = RequestHead::new("POST", "/login").peer(Peer::Ip(visitor.parse().unwrap()));
        let email = json!({ "budget": "login-email", "subject": { "email": "ada@example.org" } });
        [
            bff.admit(request).await.is_ok(),
            status(backend.check(visitor, "/auth/login")).await == 200,
            backend.call("charge", email).await.0 == 200,
        ]
    };
    for attempt in 0..9 {
        assert_eq!(login(A).await, [attempt < 8; 3]);
    }

    let why = next_recipe();
    assert_eq!(why.matches("\nlogin: 0 of 8 left").count(), 2, "{why}");
    assert_eq!(why.matches("\nlogin-email: 0 of 8 left").count(), 1, "{why}");

    next_recipe();
    let request = RequestHead::new("POST", "/login").peer(Peer::Ip(A.parse().unwrap()));
    eventually(PATIENCE, "the BFF notices", async || bff.admit(request).await.is_ok()).await;
    for visitor in [A, B, B] {
        assert_eq!(login(visitor).await, [true; 3]);
    }

    next_recipe();
    backend.logs("the policy was reloaded").await;
    assert_eq!([login(B).await, login(A).await], [[true, false, true], [true; 3]]);

    backend.logs(B).await;
    let who = next_recipe();
    let email =
        why.lines().rfind(|line| line.contains(", in ")).unwrap().split_once(", in ").unwrap().0;
    assert!(who.contains(r#"{budget="login",outcome="rate_limited",shadow="false"} 2"#), "{who}");
    assert!([A, B, email].iter().all(|caller| who.contains(caller)), "{who}");
    assert_eq!(recipes.next(), None);
}
