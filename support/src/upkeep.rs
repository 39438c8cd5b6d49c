//! One background thread for periodic work: following key files, sweeping tables, setting
//! gauges. It needs no runtime and never keeps a process from exiting.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(250);

/// Called at every tick with the tick's number, until it returns `false`.
type Task = Box<dyn FnMut(u128) -> bool + Send>;

static TASKS: LazyLock<Sender<Task>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .name("harmony-upkeep".into())
        .spawn(move || run(&receiver))
        .expect("the process can start a thread");
    sender
});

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
    TASKS.send(Box::new(task)).expect("the upkeep thread never ends");
}

fn run(new_tasks: &Receiver<Task>) {
    let mut tasks = Vec::new();
    for tick in 0.. {
        thread::sleep(TICK);
        tasks.extend(new_tasks.try_iter());
        // Tasks call the application's logger and recorder. If one of those panics, key
        // revocation must still go on.
        tasks.retain_mut(|task| catch_unwind(AssertUnwindSafe(|| task(tick))).unwrap_or(true));
    }
}
