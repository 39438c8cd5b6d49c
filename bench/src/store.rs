//! The rows that need Redis. All traffic is on loopback.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use harmony_signer::Signer;
use harmony_verifier::{HEADER, Limiter, Peer, Policy, StoreRule, Verifier, WhenDown};
use http::Request;
use tempfile::TempDir;

use crate::inputs::{METHOD, ROUTE, ipv4, keys, proof, window};
use crate::programs::{Server, command, free_ports, output, start};
use crate::report::Row;
use crate::servers::{ROUNDS, SECONDS, number};
use crate::timing::medians;

const IN_FLIGHT: usize = 64;
const LATENCY: Duration = Duration::from_millis(1);

pub(crate) fn rows() -> Vec<Row> {
    const PEER: &str = "rate-limiter-flexible + ioredis";
    output(&mut command("npm ci --prefix bench/node"));

    let (server, cluster) = (Store::single(false), Store::cluster(false));
    let [charges, peer_charges, cluster_charges] = medians(
        ROUNDS,
        [&mut || server.charges(), &mut || server.peer("charge"), &mut || cluster.charges()],
    );
    drop((server, cluster));

    let (server, cluster) = (Store::single(true), Store::cluster(true));
    let [requests, in_turn, together, cluster_requests] = medians(
        ROUNDS,
        [
            &mut || server.requests(),
            &mut || server.peer("in-turn"),
            &mut || server.peer("together"),
            &mut || cluster.requests(),
        ],
    );
    vec![
        Row::rate("redis", charges, peer_charges, PEER).target(2.0),
        Row::rate("redis_request", requests, together, PEER).target(3.0),
        Row::rate("redis_request_in_turn", requests, in_turn, "the same, one budget at a time"),
        Row::rate("redis_cluster", cluster_charges, charges, "ours, one server"),
        Row::rate("redis_cluster_request", cluster_requests, requests, "ours, one server"),
    ]
}

struct Store(Vec<Node>);

struct Node {
    port: u16,
    bus_port: u16,
    /// The one that clients are given.
    public_port: u16,
    _server: Server,
    _folder: TempDir,
}

impl Store {
    fn single(is_distant: bool) -> Self {
        Self(vec![Node::start(is_distant, "no")])
    }

    fn cluster(is_distant: bool) -> Self {
        let nodes = [(); 3].map(|()| Node::start(is_distant, "yes"));
        for (index, node) in nodes.iter().enumerate() {
            let (first, end) = (16_384 * index / 3, 16_384 * (index + 1) / 3);
            node.ask(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
            node.ask(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
            node.ask(&format!("CLUSTER MEET 127.0.0.1 {} {}", nodes[0].port, nodes[0].bus_port));
        }
        let start = Instant::now();
        while !nodes.iter().all(|node| node.ask("CLUSTER INFO").contains("cluster_state:ok")) {
            assert!(start.elapsed().as_secs() < 30, "the cluster did not form");
            thread::sleep(Duration::from_millis(100));
        }
        Self(nodes.into())
    }

    fn charges(&self) -> f64 {
        let budget = self.limiter(Policy::new().budget("bench", window())).budget("bench").unwrap();
        per_second(move |address| {
            let budget = budget.clone();
            async move { budget.charge(address).await.is_ok() }
        })
    }

    /// Our side also signs and verifies a proof, which the peer is spared.
    fn requests(&self) -> f64 {
        let rule = || window().routes([format!("{METHOD} {ROUTE}")]);
        let limiter = self.limiter(Policy::new().budget("first", rule()).budget("second", rule()));
        let (signer, verifier) = (Signer::new(keys()), Verifier::new(keys(), limiter));
        per_second(move |address| {
            let request = Request::post(ROUTE).header(HEADER, proof(&signer, address, ROUTE));
            let request = request.extension(Peer::Ip([10, 0, 0, 1].into())).body(()).unwrap();
            let (mut request, verifier) = (request.into_parts().0, verifier.clone());
            async move {
                let verdict = verifier.verify(&mut request).await;
                verdict.visitor.is_some_and(|visitor| visitor.reason().is_none())
            }
        })
    }

    fn peer(&self, work: &str) -> f64 {
        self.empty();
        let port = self.0[0].public_port;
        let line = format!("node bench/node/redis-peer.mjs {port} {SECONDS} {work}");
        number(&output(&mut command(&line)), "per_second")
    }

    /// With `Refuse`, what the store did not answer is not counted.
    fn limiter(&self, policy: Policy) -> Limiter {
        self.empty();
        let store =
            StoreRule::new(&format!("redis://127.0.0.1:{}", self.0[0].public_port), "bench");
        Limiter::new(policy.store(store.when_down(WhenDown::Refuse))).unwrap()
    }

    fn empty(&self) {
        self.0.iter().for_each(|node| drop(node.ask("FLUSHALL")));
    }
}

impl Node {
    fn start(is_distant: bool, in_cluster: &str) -> Self {
        let ([port, bus_port], folder) = (free_ports(), TempDir::new().unwrap());
        let mut server = command(&format!("redis-server --bind 127.0.0.1 --port {port} --save"));
        server.args(["", "--cluster-enabled", in_cluster, "--cluster-port", &bus_port.to_string()]);
        let _server = start(server.current_dir(&folder), port).0;
        let public_port = if is_distant { distant(port) } else { port };
        let node = Self { port, bus_port, public_port, _server, _folder: folder };
        node.ask(&format!("CONFIG SET cluster-announce-port {public_port}"));
        node
    }

    fn ask(&self, words: &str) -> String {
        output(&mut command(&format!("redis-cli -e -p {} {words}", self.port)))
    }
}

/// How many attempts succeed, for 10,000 addresses, after a second's warm-up like the peer's.
fn per_second<F>(attempt: impl Fn(IpAddr) -> F + Send + Sync + 'static) -> f64
where
    F: Future<Output = bool> + Send,
{
    let shared = Arc::new((attempt, ipv4(10_000)));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let [_, rate] = [1, SECONDS].map(|seconds| {
        let start = Instant::now();
        let caller = |_| {
            let shared = Arc::clone(&shared);
            runtime.spawn(async move {
                let ((attempt, addresses), mut passed) = (&*shared, 0_u32);
                while start.elapsed().as_secs() < seconds {
                    let address = addresses[rand::random_range(..addresses.len())];
                    passed += u32::from(attempt(address).await);
                }
                passed
            })
        };
        let passed = runtime.block_on(join_all((0..IN_FLIGHT).map(caller)));
        let passed: u32 = passed.into_iter().map(Result::unwrap).sum();
        f64::from(passed) / start.elapsed().as_secs_f64()
    });
    rate
}

/// The port of a relay that holds each reply for [`LATENCY`]. It sleeps in threads, because
/// tokio's timer would round that up to as much again.
fn distant(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let public_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { return };
            let [client, server] = [client, server].map(|stream| {
                stream.set_nodelay(true).unwrap();
                Arc::new(stream)
            });
            let (from_client, to_server) = (Arc::clone(&client), Arc::clone(&server));
            let (hold, held) = mpsc::channel::<(Instant, Vec<u8>)>();
            thread::spawn(move || {
                let _ = each_read(&from_client, |bytes| (&*to_server).write_all(bytes));
                to_server.shutdown(std::net::Shutdown::Both)
            });
            thread::spawn(move || {
                each_read(&server, |bytes| {
                    hold.send((Instant::now() + LATENCY, bytes.into())).map_err(io::Error::other)
                })
            });
            thread::spawn(move || {
                held.iter().try_for_each(|(due, bytes)| {
                    thread::sleep(due - Instant::now());
                    (&*client).write_all(&bytes)
                })
            });
        }
    });
    public_port
}

fn each_read(
    mut from: &TcpStream,
    mut pass_on: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while let length @ 1.. = from.read(&mut buffer)? {
        pass_on(&buffer[..length])?;
    }
    Ok(())
}
