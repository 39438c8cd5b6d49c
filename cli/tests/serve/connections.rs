//! Limits on connections, and shutting down.

use std::process::Command;
use std::time::Duration;

use harmony_tests::eventually;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::service::{A, PATIENCE, POLICY, PROGRAM, Service, serve, status};
use crate::wire::{raw_status, read_status, until_closed};

/// A call that lacks only its last, empty line.
const OPEN_CALL: &str = "GET /check HTTP/1.1\r\nx-forwarded-method: GET\r\nx-forwarded-uri: /\r\n";

async fn connect(service: &Service) -> TcpStream {
    TcpStream::connect(service.address).await.unwrap()
}

#[tokio::test]
async fn a_head_has_at_most_64_kib_and_100_lines() {
    let service = Service::edge(POLICY, &[]).await;
    let with =
        |lines: String| raw_status("127.0.0.1", service.address, format!("{OPEN_CALL}{lines}\r\n"));
    let of_size = |bytes: usize| {
        with(format!("cookie: {}\r\n", "c".repeat(bytes - OPEN_CALL.len() - "cookie: ".len() - 4)))
    };
    assert_eq!(of_size(64 * 1024 - 1).await, 200);
    assert_eq!(of_size(64 * 1024 + 1).await, 431);
    assert_eq!(of_size(16 * 1024 * 1024).await, 431);

    let of_lines = |lines: usize| with("a: b\r\n".repeat(lines - 2));
    assert_eq!(of_lines(100).await, 200);
    assert_eq!(of_lines(101).await, 431);
    assert_eq!(of_lines(100_000).await, 431);
}

#[tokio::test]
async fn junk_is_400_and_a_body_is_never_waited_for() {
    let service = Service::edge(POLICY, &[]).await;
    assert_eq!(raw_status("127.0.0.1", service.address, b"\x16\x03\x01\x02\0\r\n\r\n").await, 400);

    let mut stream = connect(&service).await;
    let call = format!("{OPEN_CALL}content-length: 1000000000\r\n\r\n");
    stream.write_all(call.as_bytes()).await.unwrap();
    assert_eq!(read_status(&mut stream).await, 200);
    assert_eq!(until_closed(&mut stream).await, b"");
}

#[tokio::test]
async fn a_connection_that_gets_nothing_done_is_closed() {
    let service = Service::edge(POLICY, &["--idle-timeout", "1s"]).await;
    let call = format!("{OPEN_CALL}\r\n");

    let silent = async { assert_eq!(until_closed(&mut connect(&service).await).await, b"") };
    let dripping = async {
        let mut stream = connect(&service).await;
        let _ = stream.write_all(format!("{OPEN_CALL}cookie: ").as_bytes()).await;
        while stream.write_all(b"c").await.is_ok() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    let never_reading = async {
        let (mut stream, calls) = (connect(&service).await, call.repeat(1000));
        while stream.write_all(calls.as_bytes()).await.is_ok() {}
    };
    let all = async { tokio::join!(silent, dripping, never_reading) };
    timeout(2 * PATIENCE, all).await.expect("each is closed");
}

#[tokio::test]
async fn a_connection_outlives_the_time_out_only_while_in_use() {
    let service = Service::edge(POLICY, &["--idle-timeout", "3s"]).await;
    let mut stream = connect(&service).await;
    for _ in 0..35 {
        sleep(Duration::from_millis(100)).await;
        stream.write_all(format!("{OPEN_CALL}\r\n").as_bytes()).await.unwrap();
        assert_eq!(read_status(&mut stream).await, 200);
    }
    assert_eq!(until_closed(&mut stream).await, b"");
}

#[tokio::test]
async fn running_out_of_file_descriptors_is_survived() {
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 32 && exec "$0" "$@""#, PROGRAM]);
    let service = Service::start(&mut serve(limited, "edge"), POLICY).await;

    let mut crowd = Vec::new();
    for _ in 0..40 {
        crowd.push(connect(&service).await);
    }
    service.logs("cannot accept connections for now: Too many open files").await;
    drop(crowd);
    assert_eq!(status(service.check(A, "/login")).await, 200);
}

/// A connection on which the service has begun to read a call.
async fn half_way(service: &Service) -> TcpStream {
    let mut stream = connect(service).await;
    stream.write_all(OPEN_CALL.as_bytes()).await.unwrap();
    // Its receive queue, in the kernel's table of sockets, is empty again.
    let ports = [service.address.port(), stream.local_addr().unwrap().port()];
    let socket = format!(":{:04X} 0100007F:{:04X} 01 00000000:00000000", ports[0], ports[1]);
    let is_read = async || std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&socket);
    eventually(PATIENCE, "the call is read", is_read).await;
    stream
}

#[tokio::test]
async fn a_signal_lets_a_call_under_way_finish() {
    for signal in ["TERM", "INT"] {
        let mut service = Service::edge(POLICY, &["--idle-timeout", "1h"]).await;
        let mut idle = connect(&service).await;
        let mut under_way = half_way(&service).await;

        service.process.signal(signal);
        service.logs("shutting down").await;
        assert_eq!(until_closed(&mut idle).await, b"");
        under_way.write_all(b"\r\n").await.unwrap();
        assert_eq!(read_status(&mut under_way).await, 200);
        assert_eq!(service.exit_code().await, Some(0));
        assert!(!service.process.output().contains("did not finish"));
    }
}

#[tokio::test]
async fn a_stalled_call_cannot_prevent_the_shutdown() {
    let mut service = Service::edge(POLICY, &["--idle-timeout", "1h"]).await;
    let _stalled = half_way(&service).await;
    service.process.signal("TERM");
    assert_eq!(service.exit_code().await, Some(0));
    assert!(service.process.output().contains("did not finish in 5s"));
}
