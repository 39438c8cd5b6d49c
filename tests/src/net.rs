//! Servers and clients on loopback.

use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use reqwest::Client;
use tokio::net::{TcpListener, TcpSocket};

/// Serves `app` on a free port until the test's runtime ends.
pub async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// A client that follows no redirect and uses no proxy.
pub fn client() -> Client {
    client_from("127.0.0.1")
}

/// A [`client`] that connects from another loopback address, such as `127.0.0.2`.
pub fn client_from(address: &str) -> Client {
    let address: IpAddr = address.parse().unwrap();
    assert!(address.is_loopback());
    let client = Client::builder().local_address(address).no_proxy().tls_certs_only([]);
    client
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(30))
        .build()
        .unwrap()
}

/// A proxy to `upstream` that overwrites `CF-Connecting-IP` with `visitor`, as Cloudflare would.
pub async fn proxy_as(visitor: &'static str, upstream: SocketAddr) -> SocketAddr {
    let client = client();
    let forward = async move |request: Request| {
        let (mut parts, body) = request.into_parts();
        parts.headers.insert("cf-connecting-ip", visitor.parse().unwrap());
        let request = client.request(parts.method, format!("http://{upstream}{}", parts.uri));
        let request =
            request.headers(parts.headers).body(to_bytes(body, usize::MAX).await.unwrap());
        http::Response::from(request.send().await.unwrap()).map(Body::new)
    };
    serve(Router::new().fallback(forward)).await
}

/// A free port for a program that cannot pick its own.
///
/// It is below the range that the kernel hands out, so no other socket takes it meanwhile, and
/// this process never gives the same one twice.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || {
        10_000 + ((std::process::id() * 997 % 20_000 + TRIED.fetch_add(1, Relaxed)) % 20_000) as u16
    };
    // It must not listen: a child that another test is starting holds a copy for a moment, and
    // would accept the connection meant for the program.
    let is_free = |&port: &u16| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(([127, 0, 0, 1], port).into()).is_ok()
    };
    std::iter::repeat_with(next).take(20_000).find(is_free).expect("a free port")
}

/// Waits for something that another process or a real timer brings about.
pub async fn eventually(within: Duration, what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + within;
    while !is_so().await {
        assert!(Instant::now() < deadline, "not within {within:?}: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
