//! HTTP by hand, for what a well-behaved client will not send.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use crate::service::PATIENCE;

/// Sends `request` from a loopback address, and returns the status of the answer.
pub(crate) async fn raw_status(from: &str, to: SocketAddr, request: impl AsRef<[u8]>) -> u16 {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(SocketAddr::new(from.parse().unwrap(), 0)).unwrap();
    let mut stream = socket.connect(to).await.unwrap();
    // A server may answer and hang up before it has read everything.
    let _ = stream.write_all(request.as_ref()).await;
    read_status(&mut stream).await
}

/// Reads the head of one answer.
pub(crate) async fn read_status(stream: &mut TcpStream) -> u16 {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(timeout(PATIENCE, stream.read_u8()).await.unwrap().unwrap());
    }
    str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
}

/// Waits until the server hangs up, and returns what it sent before.
pub(crate) async fn until_closed(stream: &mut TcpStream) -> Vec<u8> {
    let mut received = Vec::new();
    // A reset is as good as an end of file.
    let _ = timeout(PATIENCE, stream.read_to_end(&mut received)).await.expect("it hangs up");
    received
}
