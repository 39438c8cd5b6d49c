//! Commands that run although their answer is lost.

use std::sync::{Arc, Mutex};

use harmony_budget::Clock;
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{
    Cluster, PATIENCE, Server, limiter, login, newcomer, remaining, shared_within, strict,
};

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_resent_claim_is_no_replay() {
    let server = Server::redis("").await;
    let relay = Relay::to(server.port).await;
    let bff = TestBff::new(Clock::system());
    let [here, there] =
        [relay.url(), server.url()].map(|url| Verifier::new(bff.keys(), limiter(strict(&url))));
    let proof = bff.valid("203.0.113.7", "POST", "/login");
    relay.arm(":once:", Fault::Resend);
    assert!(here.attest([&proof], "POST", "/login").await.is_ok());
    assert!(relay.has_struck());
    assert_eq!(there.attest([&proof], "POST", "/login").await, Err(Reason::Replayed));
}

#[tokio::test]
#[ignore = "needs redis-server: run scripts/test"]
async fn a_broken_connection_repeats_no_charge_or_refund() {
    let (server, cluster) = (Server::redis("").await, Cluster::start(1, "").await);
    for node in [&server, &cluster.nodes[0]] {
        let relay = Relay::to(node.port).await;
        node.run(&format!("CONFIG SET cluster-announce-port {}", relay.port)).await;
        let (budget, witness) = (login(strict(&relay.url())), login(strict(&node.url())));
        let visitor = newcomer();
        budget.charge_cost(visitor, 3).await.unwrap();
        let receipt = budget.charge(visitor).await.unwrap();

        relay.arm(":window:", Fault::HangUp);
        assert!(!budget.refund(receipt).await);
        shared_within(PATIENCE, &budget, &witness).await;
        assert_eq!(remaining(&witness, visitor).await, 5);

        // Sent again, it would find the budget spent by itself.
        relay.arm(":window:", Fault::HangUp);
        assert_eq!(budget.charge_cost(visitor, 3).await.unwrap_err().code(), "store_unavailable");
        assert_eq!(remaining(&witness, visitor).await, 2);
    }
}

/// What happens to a command after it has run and its answer has been lost.
#[derive(Clone, Copy)]
enum Fault {
    Resend,
    HangUp,
}

/// Stands between a replica and the server, and loses the answer to one command.
#[derive(Clone)]
struct Relay {
    port: u16,
    server_port: u16,
    armed: Arc<Mutex<Option<(&'static str, Fault)>>>,
}

impl Relay {
    async fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let relay = Self { port, server_port, armed: Arc::default() };
        let accepting = relay.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(accepting.clone().carry(client));
            }
        });
        relay
    }

    fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Strikes the next command whose key holds `text`.
    fn arm(&self, text: &'static str, fault: Fault) {
        *self.armed.lock().unwrap() = Some((text, fault));
    }

    fn has_struck(&self) -> bool {
        self.armed.lock().unwrap().is_none()
    }

    async fn carry(self, mut client: TcpStream) -> std::io::Result<()> {
        let connect = || TcpStream::connect(("127.0.0.1", self.server_port));
        let mut server = connect().await?;
        let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        loop {
            let (length, is_request) = tokio::select! {
                length = client.read(&mut request) => (length?, true),
                length = server.read(&mut reply) => (length?, false),
            };
            if length == 0 {
                return Ok(());
            } else if !is_request {
                client.write_all(&reply[..length]).await?;
                continue;
            }
            let request = &request[..length];
            if let Some(fault) = self.fault_for(&String::from_utf8_lossy(request)) {
                let mut aside = connect().await?;
                aside.write_all(request).await?;
                aside.read_u8().await?;
                if let Fault::HangUp = fault {
                    return Ok(());
                }
            }
            server.write_all(request).await?;
        }
    }

    fn fault_for(&self, request: &str) -> Option<Fault> {
        let mut armed = self.armed.lock().unwrap();
        armed.take_if(|(text, _)| request.contains(*text)).map(|(_, fault)| fault)
    }
}
