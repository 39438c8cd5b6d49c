//! One background thread for periodic work: sweeping tables and setting gauges. It needs no
//! runtime and never keeps a process from exiting. Key files have threads of their own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread;
use std::time::Duration;

use crate::worker::Worker;

const TICK: Duration = Duration::from_millis(250);

/// Called at every tick with the tick's number, until it returns `false`.
type Task = Box<dyn FnMut(u128) -> bool + Send>;

static UPKEEP: Worker<Sender<Task>> = Worker::new("harmony-upkeep");

/// Calls `work` once a `period`, rounded up to a quarter second, for as long as `owner` lives.
pub fn every<T: Send + Sync + 'static>(
    period: Duration,
    owner: &Arc<T>,
    mut work: impl FnMut(&Arc<T>) + Send + 'static,
) {
    let owner = Arc::downgrade(owner);
    let ticks = period.as_millis().div_ceil(TICK.as_millis());
    let task = move |tick: u128| {
        let Some(owner) = owner.upgrade() else {
            return false;
        };
        if tick.is_multiple_of(ticks) {
            work(&owner);
        }
        true
    };
    let tasks = UPKEEP.queue(mpsc::channel, run).expect("the process can start a thread");
    tasks.send(Box::new(task)).expect("the thread outlives its queue");
}

fn run(new_tasks: &Receiver<Task>) {
    let mut tasks = Vec::new();
    for tick in 0.. {
        thread::sleep(TICK);
        loop {
            match new_tasks.try_recv() {
                Ok(task) => tasks.push(task),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        // Tasks call the application's metrics recorder, whose panic must not end the sweeping.
        tasks.retain_mut(|task| catch_unwind(AssertUnwindSafe(|| task(tick))).unwrap_or(true));
    }
}
