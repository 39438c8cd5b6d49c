//! The store's thread: connect, send batches until one fails, and start again.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, mem, thread};

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;
use harmony_proof::support::meter;
use redis::ConnectionAddr;
use tokio::select;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::command::{Command, Keyspace};
use super::link::{Link, Survey};
use super::target::Target;
use crate::store::Answer;
use crate::{StoreRule, WhenDown};

/// Small enough that one script call holds the server up for under a millisecond.
const MAX_BATCH: usize = 128;

/// While this many batches await their answers, new jobs gather into the next.
const MAX_BATCHES_IN_FLIGHT: usize = 4;

const PROBE_EVERY: Duration = Duration::from_secs(1);
const RECONNECT_AFTER: Duration = Duration::from_millis(100);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A command whose caller waits. Dropping it tells the caller that the store is down.
pub(super) struct Job {
    pub(super) command: Command,
    pub(super) deadline: Instant,
    pub(super) reply: oneshot::Sender<Answer>,
}

pub(super) struct Health {
    /// While set, callers do not queue at all.
    pub(super) down: AtomicBool,
    pub(super) answered: meter::Counter,
    pub(super) unanswered: meter::Counter,
    outages: meter::Counter,
}

struct Failure {
    cause: String,
    /// A key that could not be reached. In a cluster, other shards may be well.
    key: Option<String>,
}

pub(super) fn spawn(
    target: Target,
    keyspace: Keyspace,
    rule: &StoreRule,
) -> io::Result<(mpsc::UnboundedSender<Job>, Arc<Health>)> {
    let calls = |outcome| meter::Counter::new("harmony_store_calls_total", &[("outcome", outcome)]);
    let health = Arc::new(Health {
        down: AtomicBool::new(false),
        answered: calls("answered"),
        unanswered: calls("unanswered"),
        outages: meter::Counter::new("harmony_store_outages_total", &[]),
    });
    let pump = Pump {
        target,
        keyspace,
        rule: rule.clone(),
        health: Arc::clone(&health),
        probed_key: "any".into(),
        learnt_nodes: Vec::new(),
        eviction_policy: None,
    };
    let (sender, queue) = mpsc::unbounded_channel();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let run = move || runtime.block_on(pump.run(queue));
    thread::Builder::new().name("harmony-store".into()).spawn(run)?;
    Ok((sender, health))
}

struct Pump {
    target: Target,
    keyspace: Keyspace,
    rule: StoreRule,
    health: Arc<Health>,
    /// Probes go to the shard that failed last, so an outage ends only when that one is back.
    probed_key: String,
    learnt_nodes: Vec<ConnectionAddr>,
    eviction_policy: Option<String>,
}

type Queue = mpsc::UnboundedReceiver<Job>;

impl Pump {
    /// Ends when the queue's last sender is dropped.
    async fn run(mut self, mut queue: Queue) {
        let mut pause = Duration::ZERO;
        loop {
            let mut waiting = None;
            let connected = select! {
                connected = self.connect(pause) => connected,
                () = self.expire(&mut queue, &mut waiting) => return,
            };
            let failure = match connected {
                Ok((link, survey)) => {
                    self.note_survey(survey);
                    self.report_up();
                    match self.serve(&link, &mut queue, waiting.take()).await {
                        Some(failure) => failure,
                        None => return,
                    }
                }
                Err(failure) => failure,
            };
            self.report_down(&failure.cause);
            self.probed_key = failure.key.unwrap_or(self.probed_key);
            pause = RECONNECT_AFTER;
        }
    }

    async fn connect(&self, pause: Duration) -> Result<(Link, Survey), Failure> {
        sleep(pause).await;
        let attempt = async {
            let link = Link::connect(&self.target, &self.learnt_nodes).await;
            let link = link.map_err(|cause| Failure::new(cause, None))?;
            let survey = link.survey(&self.target).await;
            self.send(&link, vec![self.probe()]).await?;
            Ok((link, survey))
        };
        timeout(CONNECT_TIMEOUT, attempt)
            .await
            .map_err(|_| Failure::new("cannot connect in time", None))?
    }

    /// While there is no link, lets each job wait until its deadline and no longer. So the
    /// first requests after a start get their chance at the first connection.
    async fn expire(&self, queue: &mut Queue, waiting: &mut Option<Job>) {
        while let Some(job) = queue.recv().await {
            if !self.health.down.load(Relaxed) {
                sleep_until(waiting.insert(job).deadline).await;
                self.report_down("not connected within the deadline");
                *waiting = None;
            }
        }
    }

    /// `None` when there will be no more jobs.
    async fn serve(&self, link: &Link, queue: &mut Queue, first: Option<Job>) -> Option<Failure> {
        let mut in_flight = FuturesUnordered::new();
        in_flight.extend(first.map(|job| self.send(link, vec![job])));
        let mut superseded = pin!(link.superseded(&self.target));
        let mut probe_due = pin!(sleep(PROBE_EVERY));
        let mut batch = Vec::new();
        loop {
            select! {
                biased;
                Some(sent) = in_flight.next() => if let Err(failure) = sent {
                    return Some(failure);
                },
                () = &mut superseded => return Some(Failure::new("the sentinels name another primary", None)),
                () = &mut probe_due => {
                    probe_due.set(sleep(PROBE_EVERY));
                    self.report_up();
                    in_flight.push(self.send(link, vec![self.probe()]));
                }
                count = queue.recv_many(&mut batch, MAX_BATCH), if in_flight.len() < MAX_BATCHES_IN_FLIGHT => {
                    if count == 0 {
                        return None;
                    }
                    in_flight.push(self.send(link, mem::take(&mut batch)));
                }
            }
        }
    }

    async fn send(&self, link: &Link, jobs: Vec<Job>) -> Result<(), Failure> {
        let mut jobs = jobs.into_iter();
        let mut calls = Vec::new();
        while jobs.len() > 0 {
            calls.push(call(link, jobs.by_ref().take(link.batch_size()).collect()));
        }
        try_join_all(calls).await.map(drop)
    }

    fn probe(&self) -> Job {
        Job {
            command: self.keyspace.probe(&self.probed_key),
            deadline: Instant::now() + self.rule.timeout,
            reply: oneshot::channel().0,
        }
    }

    fn note_survey(&mut self, survey: Survey) {
        if let Some(policy) = &survey.eviction_policy
            && self.eviction_policy != survey.eviction_policy
        {
            tracing::warn!(
                "the store's maxmemory-policy is {}, so when full it silently drops counters \
                 and nonces: set it to noeviction",
                policy.escape_debug()
            );
        }
        self.eviction_policy = survey.eviction_policy;
        self.learnt_nodes = survey.nodes;
    }

    fn report_up(&self) {
        meter::gauge("harmony_store_up", &[], 1.0);
        if self.health.down.swap(false, Relaxed) {
            tracing::info!("{} is back: counters and nonces are shared again", self.target);
        }
    }

    fn report_down(&self, cause: &str) {
        meter::gauge("harmony_store_up", &[], 0.0);
        if self.health.down.swap(true, Relaxed) {
            return;
        }
        self.health.outages.increment();
        let effect = match self.rule.when_down {
            WhenDown::Local => "this process counts in its own memory",
            WhenDown::Refuse => "budgets answer 503 and proofs fall back",
        };
        let cause = self.target.redact(cause);
        tracing::warn!("the store is down, {}: {cause:?}; until it is back, {effect}", self.target);
    }
}

/// One script call, within the deadline of its oldest job.
async fn call(link: &Link, jobs: Vec<Job>) -> Result<(), Failure> {
    let Some(oldest) = jobs.first() else {
        return Ok(());
    };
    let key = Some(oldest.command.key.as_str());
    let answers = timeout_at(oldest.deadline, link.run(jobs.iter().map(|job| &job.command))).await;
    let answers = answers.map_err(|_| Failure::new("no answer within the deadline", key))?;
    let answers = answers.map_err(|cause| Failure::new(cause, key))?;
    for (job, answer) in jobs.into_iter().zip(answers) {
        // The caller may have gone.
        let _ = job.reply.send(answer);
    }
    Ok(())
}

impl Failure {
    fn new(cause: impl ToString, key: Option<&str>) -> Self {
        Self {
            cause: cause.to_string(),
            // A failed probe says nothing new about where to probe.
            key: key.filter(|key| !key.contains('{')).map(Into::into),
        }
    }
}
