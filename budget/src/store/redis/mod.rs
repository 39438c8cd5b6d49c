//! Redis or Valkey: one server, a cluster, or a primary behind Sentinel.
//!
//! Callers put transactions in a queue, and a thread of our own does the rest, so callers need no
//! particular runtime. There a transaction passes through these modules:
//!
//! | Module | Does |
//! |---|---|
//! | `spent` | Repeats a refusal that the store has just given |
//! | `transaction` | Makes one command, or one for each slot |
//! | `router` | Picks the server, by the `layout` that it keeps current |
//! | `shard` | Sends one server's commands in batches, and knows whether it is down |

mod command;
mod connection;
mod health;
mod layout;
mod pulse;
mod router;
mod shard;
mod spent;
mod target;
mod tls;
mod transaction;

use std::future::ready;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use tokio::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{interval, sleep};

use self::connection::Connector;
use self::health::Status;
use self::router::Router;
use self::spent::Spent;
use self::target::Target;
use super::{Reply, Store, Transaction, url_from_env};
use crate::{PolicyError, STORE_URL_VARIABLE, StoreRule};

/// Transactions that are queued or in flight. Nothing else limits how many are in flight.
const MAX_PENDING: u32 = 16_384;

/// How much longer than the timeout a caller waits for a store that is answering, but slowly.
const MAX_BACKLOG: Duration = Duration::from_secs(5);

/// The URL may be left to the environment of the process that will use the policy.
pub(crate) fn check(rule: &StoreRule) -> Result<(), PolicyError> {
    target(rule).map(drop)
}

/// Where the store is, without credentials.
pub(crate) fn describe(rule: &StoreRule) -> String {
    match target(rule) {
        Ok(Some(target)) => target.to_string(),
        _ => format!("the store that {STORE_URL_VARIABLE} names"),
    }
}

/// The thread ends once the store has been dropped and its last transaction is over.
pub(super) fn start(rule: &StoreRule, limiter: u64) -> Result<Arc<dyn Store>, PolicyError> {
    let target = target(rule)?.ok_or_else(|| {
        PolicyError::new(format!("there is no URL: add `url`, or set {STORE_URL_VARIABLE}"))
    })?;
    let connector = Connector::new(target).map_err(|problem| PolicyError::at("url", problem))?;
    let queue = Queue::start(connector, rule.clone(), limiter)
        .map_err(|cause| PolicyError::new(format!("cannot start the store's thread: {cause}")))?;
    Ok(Arc::new(queue))
}

fn target(rule: &StoreRule) -> Result<Option<Target>, PolicyError> {
    let target = match (url_from_env(), &rule.url) {
        (Some(url), _) => {
            Target::parse(&url).map_err(|problem| format!("{STORE_URL_VARIABLE} {problem}"))
        }
        (None, Some(url)) => Target::parse(&url.0).map_err(|problem| format!("this {problem}")),
        (None, None) => return Ok(None),
    };
    target.map(Some).map_err(|problem| PolicyError::at("url", problem))
}

struct Queue {
    jobs: mpsc::UnboundedSender<Job>,
    places: Arc<Semaphore>,
    status: Arc<Status>,
}

struct Job {
    transaction: Transaction,
    reply: oneshot::Sender<Reply>,
    _place: OwnedSemaphorePermit,
}

impl Queue {
    fn start(connector: Connector, rule: StoreRule, limiter: u64) -> io::Result<Self> {
        let (jobs, queued) = mpsc::unbounded_channel();
        let places = Arc::new(Semaphore::new(MAX_PENDING as usize));
        let status = Status::new(rule.when_down, limiter);
        let (all_places, shared) = (Arc::clone(&places), Arc::clone(&status));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let work = async move || {
            serve(Router::start(connector, &rule, shared), queued).await;
            let _ = all_places.acquire_many(MAX_PENDING).await;
        };
        let run = move || LocalSet::new().block_on(&runtime, work());
        thread::Builder::new().name("harmony-store".into()).spawn(run)?;
        Ok(Self { jobs, places, status })
    }
}

impl Store for Queue {
    fn send(&self, transaction: Transaction) -> Pin<Box<dyn Future<Output = Reply> + Send>> {
        if self.status.is_down() {
            return Box::pin(ready(self.status.unanswered()));
        }
        let Ok(_place) = Arc::clone(&self.places).try_acquire_owned() else {
            return Box::pin(ready(self.status.overloaded()));
        };
        let (reply, replied) = oneshot::channel();
        let _ = self.jobs.send(Job { transaction, reply, _place });
        Box::pin(async { replied.await.unwrap_or(Reply::Unavailable) })
    }
}

async fn serve(router: Rc<Router>, mut jobs: mpsc::UnboundedReceiver<Job>) {
    let status = Arc::clone(&router.context.health.status);
    let spent = Rc::new(Spent::new(router.context.timeout, status));
    let mut seconds = interval(Duration::from_secs(1));
    let upkeep = async {
        loop {
            seconds.tick().await;
            spent.sweep();
            router.context.health.review();
        }
    };
    let intake = async {
        while let Some(job) = jobs.recv().await {
            spawn_local(answer(job, Rc::clone(&spent), Rc::clone(&router)));
        }
    };
    select! {
        () = intake => {}
        () = upkeep => {}
    }
}

async fn answer(job: Job, spent: Rc<Spent>, router: Rc<Router>) {
    let ask = pin!(transaction::run(&router, &job.transaction));
    let mut work = pin!(spent.answer(&job.transaction, ask));
    select! {
        biased;
        // The caller may have gone.
        reply = &mut work => drop(job.reply.send(reply)),
        () = sleep(router.context.timeout + MAX_BACKLOG) => {
            drop(job.reply.send(router.context.health.status.overloaded()));
            // It keeps its place, and may have charges to give back.
            work.await;
        }
    }
}
