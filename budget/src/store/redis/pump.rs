//! The store's thread: connect, send batches until one fails, and start again.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::{ConnectionAddr, RedisResult};
use tokio::select;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::command::{Command, Keyspace};
use super::health::Health;
use super::link::Link;
use super::target::Target;
use crate::store::Reply;

/// Small enough that one script call holds the server up for under a millisecond.
const MAX_BATCH: usize = 128;

/// The server works on one batch while callers take the other's answers. Meanwhile new jobs
/// gather into the next.
const MAX_BATCHES_IN_FLIGHT: usize = 2;

/// Every node of a cluster should have work, and there each command is a call of its own.
const MAX_CLUSTER_CALLS_IN_FLIGHT: usize = 1024;

const CHECK_EVERY: Duration = Duration::from_secs(1);
const STEADY_AFTER: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A command whose caller waits. Dropping it tells the caller that the store is down.
pub(super) struct Job {
    pub(super) command: Command,
    pub(super) deadline: Instant,
    pub(super) reply: oneshot::Sender<Reply>,
}

type Queue = mpsc::UnboundedReceiver<Job>;

/// Starts the thread, which ends when the queue's last sender is dropped.
pub(super) fn spawn(
    target: Target,
    keyspace: Keyspace,
    timeout: Duration,
    health: Arc<Health>,
) -> io::Result<mpsc::UnboundedSender<Job>> {
    let pump = Pump {
        target,
        keyspace,
        timeout,
        health,
        probed_key: "any".into(),
        learnt_nodes: RefCell::default(),
    };
    let (sender, queue) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let run = move || runtime.block_on(pump.run(queue));
    thread::Builder::new().name("harmony-store".into()).spawn(run)?;
    Ok(sender)
}

struct Pump {
    target: Target,
    keyspace: Keyspace,
    timeout: Duration,
    health: Arc<Health>,
    /// Probes go to the shard that failed last, so an outage ends only when that one is back.
    probed_key: String,
    learnt_nodes: RefCell<Vec<ConnectionAddr>>,
}

impl Pump {
    async fn run(mut self, mut queue: Queue) {
        let mut pause = Duration::ZERO;
        loop {
            let mut waiting = None;
            let connected = select! {
                connected = self.connect(pause) => connected,
                () = self.expire(&mut queue, &mut waiting) => return,
            };
            let since = Instant::now();
            let outcome = match connected {
                Ok(link) => self.serve(&link, &mut queue, waiting.take()).await,
                Err(failure) => Err(failure),
            };
            let Err(failure) = outcome else { return };
            self.report_down(&failure.cause);
            self.probed_key = failure.key.unwrap_or(self.probed_key);
            let longer = (pause * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            pause = if since.elapsed() < STEADY_AFTER { longer } else { SHORTEST_PAUSE };
        }
    }

    async fn connect(&self, pause: Duration) -> Result<Link, Failure> {
        sleep(pause).await;
        let learnt = self.learnt_nodes.borrow().clone();
        let link = within(Instant::now() + CONNECT_TIMEOUT, Link::connect(&self.target, &learnt));
        let link = link.await?;
        self.probe(&link).await?;
        Ok(link)
    }

    /// While there is no link, lets each job wait until its deadline and no longer. So the
    /// first requests after a start get their chance at the first connection.
    async fn expire(&self, queue: &mut Queue, waiting: &mut Option<Job>) {
        while let Some(job) = queue.recv().await {
            if !self.health.is_down() {
                sleep_until(waiting.insert(job).deadline).await;
                self.report_down("not connected within the deadline");
                *waiting = None;
            }
        }
    }

    /// `Ok` when there will be no more jobs.
    async fn serve(
        &self,
        link: &Link,
        queue: &mut Queue,
        first: Option<Job>,
    ) -> Result<(), Failure> {
        self.health.report_up();
        select! {
            outcome = self.forward(link, queue, first) => outcome,
            Err(failure) = self.watch(link) => Err(failure),
            () = link.superseded(&self.target) => {
                Err(Failure::new("the sentinels name another primary"))
            }
        }
    }

    async fn forward(
        &self,
        link: &Link,
        queue: &mut Queue,
        first: Option<Job>,
    ) -> Result<(), Failure> {
        // In a cluster, the keys of one script call must share a slot.
        let (batch_size, most_in_flight) = match link {
            Link::Server(..) => (MAX_BATCH, MAX_BATCHES_IN_FLIGHT),
            Link::Cluster(_) => (1, MAX_CLUSTER_CALLS_IN_FLIGHT),
        };
        let mut in_flight: FuturesUnordered<_> =
            first.into_iter().map(|job| self.call(link, vec![job])).collect();
        let mut batch = Vec::new();
        loop {
            let has_room = in_flight.len() < most_in_flight;
            select! {
                biased;
                Some(outcome) = in_flight.next() => outcome?,
                count = queue.recv_many(&mut batch, batch_size), if has_room => match count {
                    0 => return Ok(()),
                    _ => in_flight.push(self.call(link, mem::take(&mut batch))),
                },
            }
        }
    }

    /// One script call, within the deadline of its oldest job.
    async fn call(&self, link: &Link, jobs: Vec<Job>) -> Result<(), Failure> {
        let Some(oldest) = jobs.first() else {
            return Ok(());
        };
        let commands = jobs.iter().map(|job| &job.command);
        let answers = within(oldest.deadline, link.run(commands)).await;
        let key = || Some(oldest.command.keys[0].clone());
        let answers = answers.map_err(|failure| Failure { key: key(), ..failure })?;
        for (job, answer) in jobs.into_iter().zip(answers) {
            // The caller may have gone.
            let _ = job.reply.send(answer);
        }
        Ok(())
    }

    /// Notices trouble before a visitor does, and keeps idle connections from being closed.
    async fn watch(&self, link: &Link) -> Result<Infallible, Failure> {
        let since = Instant::now();
        loop {
            let survey = within(Instant::now() + self.timeout, link.survey(&self.target)).await?;
            self.health.report_eviction(survey.eviction_policy.as_deref());
            self.learnt_nodes.replace(survey.nodes);
            sleep(CHECK_EVERY).await;
            self.probe(link).await?;
            self.health.report_up();
            if since.elapsed() >= STEADY_AFTER {
                self.health.report_steady();
            }
        }
    }

    async fn probe(&self, link: &Link) -> Result<(), Failure> {
        let probe = self.keyspace.probe(&self.probed_key);
        within(Instant::now() + self.timeout, link.run([&probe].into_iter())).await.map(drop)
    }

    fn report_down(&self, cause: &str) {
        self.health.report_down(&self.target.redact(cause));
    }
}

struct Failure {
    cause: String,
    /// A key that could not be reached. In a cluster, other shards may be well.
    key: Option<String>,
}

impl Failure {
    fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), key: None }
    }
}

async fn within<T>(
    deadline: Instant,
    work: impl Future<Output = RedisResult<T>>,
) -> Result<T, Failure> {
    let outcome = timeout_at(deadline, work).await;
    outcome.map_err(|_| Failure::new("no answer within the deadline"))?.map_err(Failure::new)
}
