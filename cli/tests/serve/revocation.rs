//! Revoking a key while standard error or the open-file limit is in the way.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use harmony_proof::{HEADER, KEY_FILE_VARIABLE, Keys};
use harmony_tests::{Process, client, eventually, free_port, repository};
use tokio::net::TcpStream;

use crate::service::{
    A, B, KEY, OTHER_KEY, PATIENCE, POLICY, PROGRAM, Service, file_with, proof, serve, status,
    verdict,
};

/// Rotates twice, provokes warnings, and stops the service.
async fn works_with_standard_error(stderr: impl Into<Stdio>) {
    let (keys, policy, address) = (file_with(KEY), file_with(POLICY), free_port());
    let address = format!("127.0.0.1:{address}");
    let mut command = serve(Command::new(PROGRAM), "backend");
    command.env(KEY_FILE_VARIABLE, keys.path());
    command.args(["--listen", &address, "--policy"]).arg(policy.path());
    let mut process = Process::with_stderr(&mut command, stderr);
    eventually(PATIENCE, "serve listens", async || {
        assert_eq!(process.exit_status(), None);
        TcpStream::connect(&address).await.is_ok()
    })
    .await;

    let get = |path| client().get(format!("http://{address}{path}")).timeout(PATIENCE);
    let signed_with = |key| {
        let call = get("/check").header("x-forwarded-method", "POST");
        let call = call.header("x-forwarded-uri", "/").header("x-forwarded-for", B);
        verdict(call.header(HEADER, proof(key, A, "/")))
    };
    for (old, new) in [(KEY, OTHER_KEY), (OTHER_KEY, KEY)] {
        fs::write(&keys, new).unwrap();
        let is_revoked = async || signed_with(old).await.ends_with("unknown_key");
        eventually(PATIENCE, "the old key is revoked", is_revoked).await;
        assert_eq!(signed_with(new).await, format!("{A} attested"));
        assert_eq!((status(get("/check")).await, status(get("/healthz")).await), (400, 200));
    }

    process.signal("TERM");
    eventually(PATIENCE, "serve ends", async || process.exit_status().is_some()).await;
    assert_eq!(process.exit_status().unwrap().code(), Some(0));
}

fn without_a_reader() -> io::PipeWriter {
    io::pipe().unwrap().1
}

/// A stream that takes no more, and its reader. Unlike a pipe, it can say when it is full.
fn full() -> (OwnedFd, UnixStream) {
    let (mut writer, reader) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while writer.write(b".").is_ok() {}
    writer.set_nonblocking(false).unwrap();
    (writer.into(), reader)
}

#[tokio::test]
async fn a_log_without_a_reader_changes_nothing() {
    works_with_standard_error(without_a_reader()).await;
}

#[tokio::test]
async fn a_log_on_a_full_disk_changes_nothing() {
    works_with_standard_error(File::options().write(true).open("/dev/full").unwrap()).await;
}

#[tokio::test]
async fn a_log_that_is_never_read_changes_nothing() {
    let (writer, _reader) = full();
    works_with_standard_error(writer).await;
}

#[tokio::test]
async fn other_commands_keep_their_exit_status_without_a_log() {
    let ((stuck, _reader), junk) = (full(), file_with("junk"));
    let junk = junk.path().to_str().unwrap();
    for (arguments, code) in [
        (&["key", "rotate"][..], 0),
        (&["key", "check", junk], 1),
        (&["check", junk], 1),
        (&["check", "no/such.toml"], 2),
        (&["key", "ids", KEY], 2),
        (&["no-such-command"], 2),
    ] {
        for stderr in [without_a_reader().into(), stuck.try_clone().unwrap()] {
            let mut command = Command::new(PROGRAM);
            command.env_clear().env(harmony_proof::KEY_VARIABLE, KEY).args(arguments);
            let mut process = Process::with_stderr(&mut command, stderr);
            eventually(PATIENCE, "it ends", async || process.exit_status().is_some()).await;
            assert_eq!(process.exit_status().unwrap().code(), Some(code), "{arguments:?}");
        }
    }
}

#[tokio::test]
async fn a_key_file_is_followed_at_the_open_file_limit() {
    fn rewrite(path: &Path, key: &str) {
        fs::write(path, key).unwrap();
    }
    fn rename(path: &Path, key: &str) {
        fs::write(path.with_extension("new"), key).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }
    fn swap_link(path: &Path, key: &str) {
        fs::write(path.with_extension(key), key).unwrap();
        symlink(path.with_extension(key), path.with_extension("new")).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    rewrite(&path, KEY);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 32 && exec "$0" "$@""#, PROGRAM]);
    let mut command = serve(limited, "backend");
    command.env(KEY_FILE_VARIABLE, &path).args(["--idle-timeout", "1h"]);
    let service = Service::start(&mut command, POLICY).await;

    // The client keeps this first connection, and the crowd takes every other descriptor.
    let signed_with = |key| verdict(service.check(B, "/").header(HEADER, proof(key, A, "/")));
    let attested = format!("{A} attested");
    assert_eq!(signed_with(KEY).await, attested);
    let mut crowd = Vec::new();
    for _ in 0..60 {
        crowd.push(TcpStream::connect(service.address).await.unwrap());
    }
    service.logs("Too many open files").await;

    let (mut old, mut new) = (KEY, OTHER_KEY);
    for change in [rewrite, rename, swap_link, swap_link] {
        change(&path, new);
        eventually(PATIENCE, "the new key works", async || signed_with(new).await == attested)
            .await;
        assert_eq!(signed_with(old).await, format!("{B} direct unknown_key"));
        (old, new) = (new, old);
    }
}

#[tokio::test]
async fn the_manuals_command_revokes_every_key() {
    let file = file_with(&format!("{KEY},{OTHER_KEY}"));
    let keys = Keys::from_file(file.path()).unwrap();
    let page = fs::read_to_string(repository("docs/keys.md")).unwrap();
    let section = page.split_once("## Revoking").unwrap().1;
    let script = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;

    let (old, mut shell) = (keys.ids(), Command::new("/bin/sh"));
    shell.env("PATH", Path::new(PROGRAM).parent().unwrap()).env(KEY_FILE_VARIABLE, file.path());
    assert!(shell.args(["-ec", script]).status().unwrap().success());
    let is_replaced = async || matches!(keys.ids()[..], [new] if !old.contains(&new));
    eventually(PATIENCE, "only a new key is in force", is_replaced).await;
}
