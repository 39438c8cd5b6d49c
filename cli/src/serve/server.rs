//! Connections: accepting them, their limits, and shutting down.

use std::convert::Infallible;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use harmony_proof::Clock;
use harmony_support::Throttle;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};

use super::endpoints::Endpoints;
use super::idle::Activity;

/// Proxies pass the visitor's headers on, cookies included. hyper also stops at 100 lines.
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// Under load a proxy opens connections in bursts, and a dropped one costs it a second.
const BACKLOG: u32 = 4096;

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Half of what Docker allows before it kills.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// Serves until SIGTERM or SIGINT, then finishes the requests under way.
pub(super) async fn run(
    address: SocketAddr,
    idle_timeout: Duration,
    endpoints: Endpoints,
) -> Result<(), Box<dyn Error>> {
    let mut stop = pin!(stop_signal()?);
    let listener =
        listen(address).map_err(|cause| format!("cannot listen on {address}: {cause}"))?;
    tracing::info!("listening on {}", listener.local_addr()?);

    let (endpoints, connections) = (Arc::new(endpoints), GracefulShutdown::new());
    let accept_warnings = Throttle::default();
    loop {
        let (stream, peer) = tokio::select! {
            accepted = accept(&listener, &accept_warnings) => accepted,
            () = &mut stop => break,
        };
        let (endpoints, watcher) = (Arc::clone(&endpoints), connections.watcher());
        tokio::spawn(converse(stream, peer.ip(), endpoints, idle_timeout, watcher));
    }

    drop(listener);
    tracing::info!("shutting down");
    if timeout(SHUTDOWN_GRACE, connections.shutdown()).await.is_err() {
        tracing::warn!("closing the connections that did not finish in {SHUTDOWN_GRACE:?}");
    }
    Ok(())
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// No error is final: file descriptors come back as idle connections are closed.
async fn accept(listener: &TcpListener, warnings: &Throttle) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(cause) if cause.kind() == ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                if warnings.allows(Clock::system().coarse_ms()) {
                    tracing::warn!("cannot accept connections for now: {cause}");
                }
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(
    stream: TcpStream,
    peer: IpAddr,
    endpoints: Arc<Endpoints>,
    idle_timeout: Duration,
    shutdown: Watcher,
) {
    let (endpoints, activity) = (&*endpoints, &Activity::new());
    let service = service_fn(|request: Request<Incoming>| async move {
        activity.answering();
        // The body is never read.
        let response = endpoints.answer(&request.map(drop), peer).await;
        activity.answered();
        Ok::<_, Infallible>(response)
    });
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(2 * MAX_HEAD_BYTES)
        .header_read_timeout(None)
        // Hanging up must not cancel a charge half-way.
        .half_close(true)
        // Answers are small, so one buffer is cheaper than a list of them.
        .writev(false)
        .serve_connection(TokioIo::new(stream), service);
    tokio::select! {
        biased;
        // An error is the peer's doing, and hyper has told it what it could.
        _ = shutdown.watch(connection) => {}
        () = activity.idle_for(idle_timeout) => {}
    }
}

/// The handlers are in place when this returns, so that an early signal is not fatal.
#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
