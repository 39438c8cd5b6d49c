//! A real server behind a relay, which makes it distant or gives it a service's quirks.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::Server;

/// Changes a command's words on their way to the server. A first word with spaces becomes several.
pub(crate) type Quirk = fn(&mut [String]);

pub(crate) struct StandIn {
    pub(crate) port: u16,
    pub(crate) connections: AtomicUsize,
    /// While set, replies come a byte at a time, five a second.
    pub(crate) trickles: AtomicBool,
    commands: Mutex<Vec<Vec<String>>>,
}

impl StandIn {
    /// Each reply is held up for `latency`.
    pub(crate) async fn distant(server: &Server, latency: Duration) -> Arc<Self> {
        Self::start(server.port, latency, |_| {}).await
    }

    pub(crate) async fn with(server: &Server, quirk: Quirk) -> Arc<Self> {
        Self::start(server.port, Duration::ZERO, quirk).await
    }

    /// For a cluster of one node, which then looks like a server but keeps to its slots.
    pub(crate) fn hide_the_cluster(command: &mut [String]) {
        if ["HELLO", "CLUSTER"].contains(&command[0].as_str()) {
            command[0] = "UNKNOWN".into();
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// The commands since this was last called.
    pub(crate) fn take_commands(&self) -> Vec<Vec<String>> {
        std::mem::take(&mut self.commands.lock().unwrap())
    }

    /// How often those commands name a key that ends in `text`.
    pub(crate) fn mentions(&self, text: impl ToString) -> usize {
        let (commands, text) = (self.commands.lock().unwrap(), text.to_string());
        commands.iter().flatten().filter(|word| word.ends_with(&text)).count()
    }

    async fn start(server: u16, latency: Duration, quirk: Quirk) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stand_in = Arc::new(Self {
            port: listener.local_addr().unwrap().port(),
            connections: AtomicUsize::new(0),
            trickles: AtomicBool::new(false),
            commands: Mutex::default(),
        });
        let accepting = Arc::clone(&stand_in);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                accepting.connections.fetch_add(1, Relaxed);
                tokio::spawn(Arc::clone(&accepting).carry(client, server, latency, quirk));
            }
        });
        stand_in
    }

    async fn carry(
        self: Arc<Self>,
        client: TcpStream,
        server: u16,
        latency: Duration,
        quirk: Quirk,
    ) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", server)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let (from_client, mut to_client) = client.into_split();
        let (mut from_server, mut to_server) = server.into_split();
        let (delay, mut delayed) = mpsc::unbounded_channel();
        let commands = async {
            let mut from_client = BufReader::new(from_client);
            loop {
                let mut words = read_command(&mut from_client).await?;
                self.commands.lock().unwrap().push(words.clone());
                quirk(&mut words);
                let name: Vec<_> = words[0].split(' ').collect();
                to_server
                    .write_all(&redis::Cmd::new().arg(name).arg(&words[1..]).get_packed_command())
                    .await?;
            }
        };
        let replies = async {
            let mut buffer = vec![0; 1 << 16];
            while let length @ 1.. = from_server.read(&mut buffer).await? {
                delay.send((Instant::now() + latency, buffer[..length].to_vec())).unwrap();
            }
            Ok(())
        };
        let delivery = async {
            while let Some((due, reply)) = delayed.recv().await {
                sleep_until(due).await;
                let mut reply = &reply[..];
                while !reply.is_empty() && self.trickles.load(Relaxed) {
                    to_client.write_all(reply.split_off(..1).unwrap()).await?;
                    sleep(Duration::from_millis(200)).await;
                }
                to_client.write_all(reply).await?;
            }
            Ok(())
        };
        tokio::select! {
            ended = commands => ended,
            ended = replies => ended,
            ended = delivery => ended,
        }
    }
}

async fn read_command(client: &mut BufReader<OwnedReadHalf>) -> io::Result<Vec<String>> {
    let mut words = Vec::new();
    for _ in 0..read_length(client).await? {
        let mut word = vec![0; read_length(client).await? + 2];
        client.read_exact(&mut word).await?;
        words.push(String::from_utf8_lossy(&word[..word.len() - 2]).into());
    }
    Ok(words)
}

async fn read_length(client: &mut BufReader<OwnedReadHalf>) -> io::Result<usize> {
    let mut line = String::new();
    client.read_line(&mut line).await?;
    line.trim_matches(['*', '$', '\r', '\n']).parse().map_err(io::Error::other)
}
