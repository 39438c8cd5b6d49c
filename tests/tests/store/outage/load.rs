//! Steady traffic through two replicas, checking what must hold whatever the store does.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use harmony_budget::{Budget, Clock, StoreRule};
use harmony_tests::eventually;
use harmony_verifier::testing::TestBff;
use harmony_verifier::{Reason, Verifier};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::support::{PATIENCE, REMEMBERED, admitted, limiter, newcomer, shared_within};

pub(super) const DEADLINE: Duration = Duration::from_secs(1);

/// The deadline, and what a busy machine may add to it.
pub(super) const NO_HANG: Duration = Duration::from_secs(4);

pub(super) const RESUMES_WITHIN: Duration = Duration::from_secs(5);

const WORKERS: usize = 8;

pub(super) struct Load {
    pub(super) budgets: [Budget; 2],
    tally: Arc<Tally>,
    workers: Vec<JoinHandle<()>>,
}

struct Tally {
    /// Asks again and again, having spent the budget before any fault.
    greedy: IpAddr,
    greedy_admitted: AtomicU32,
    rounds: AtomicU32,
    stopping: AtomicBool,
}

impl Load {
    pub(super) async fn start(url: &str) -> Self {
        let bff = TestBff::new(Clock::system());
        let store = || StoreRule::new(url, "test").timeout(DEADLINE);
        let replicas = [(); 2].map(|()| Verifier::new(bff.keys(), limiter(store())));
        let budgets = replicas.each_ref().map(|replica| replica.limiter().budget("login").unwrap());
        shared_within(PATIENCE, &budgets[0], &budgets[1]).await;

        let tally = Arc::new(Tally {
            greedy: newcomer(),
            greedy_admitted: AtomicU32::new(0),
            rounds: AtomicU32::new(0),
            stopping: AtomicBool::new(false),
        });
        for budget in &budgets {
            admitted(budget, tally.greedy, 8).await;
        }
        let worker =
            |n: usize| tokio::spawn(work(bff.clone(), replicas[n % 2].clone(), Arc::clone(&tally)));
        let load = Self { workers: (0..WORKERS).map(worker).collect(), budgets, tally };
        load.goes_on().await;
        load
    }

    /// Waits until more requests have been served.
    pub(super) async fn goes_on(&self) {
        let enough = self.tally.rounds.load(Relaxed) + 10 * WORKERS as u32;
        let served = async || {
            assert!(!self.workers.iter().any(JoinHandle::is_finished), "a worker failed");
            self.tally.rounds.load(Relaxed) >= enough
        };
        eventually(PATIENCE, "requests are served", served).await;
    }

    /// Checks, once the store is down, that each replica limits by itself without waiting.
    pub(super) async fn carries_on_alone(&self) {
        self.goes_on().await;
        let visitor = newcomer();
        for budget in &self.budgets {
            // The first call may be the one that finds the store down.
            budget.charge(newcomer()).await.unwrap();
            let start = Instant::now();
            assert_eq!(admitted(budget, visitor, 100).await, 8);
            assert!(start.elapsed() < DEADLINE);
        }
        assert_eq!(self.tally.greedy_admitted.load(Relaxed), 0, "the outage refilled a budget");
    }

    /// Checks, once the store is back, that sharing resumes. Returns how often the greedy
    /// visitor got in.
    pub(super) async fn recovers(self) -> u32 {
        shared_within(RESUMES_WITHIN, &self.budgets[0], &self.budgets[1]).await;
        sleep(REMEMBERED).await;
        self.goes_on().await;
        self.tally.stopping.store(true, Relaxed);
        for worker in self.workers {
            worker.await.unwrap();
        }
        self.tally.greedy_admitted.load(Relaxed)
    }
}

async fn work(bff: TestBff, replica: Verifier, tally: Arc<Tally>) {
    let budget = replica.limiter().budget("login").unwrap();
    let mut previous = None;
    while !tally.stopping.load(Relaxed) {
        let visitor = newcomer();
        let proof = bff.valid(&visitor.to_string(), "POST", "/login");
        assert_eq!(prompt(replica.attest([&proof], "POST", "/login")).await, Ok(visitor));
        prompt(budget.charge(visitor)).await.expect("a first attempt passes");
        if let Some(replay) = previous.replace(proof) {
            let outcome = prompt(replica.attest([&replay], "POST", "/login")).await;
            assert_eq!(outcome, Err(Reason::Replayed));
        }
        tally.greedy_admitted.fetch_add(prompt(admitted(&budget, tally.greedy, 1)).await, Relaxed);
        tally.rounds.fetch_add(1, Relaxed);
        sleep(Duration::from_millis(10)).await;
    }
}

async fn prompt<T>(call: impl Future<Output = T>) -> T {
    timeout(NO_HANG, call).await.expect("no call hangs")
}
