//! Logging that cannot hold anything up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use tracing::{Dispatch, Span, dispatcher};

use crate::worker::Worker;

const MAX_WAITING_LINES: usize = 1024;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

type Line = Box<dyn FnOnce() + Send>;

static LOGGER: Worker<SyncSender<Line>> = Worker::new("harmony-log");

/// Runs `log` on another thread, in order, under the caller's subscriber and span. It never
/// waits or panics: if the subscriber does either, lines are lost and nothing else.
pub fn log_aside(log: impl FnOnce() + Send + 'static) {
    let (subscriber, span) = (dispatcher::get_default(Dispatch::clone), Span::current());
    enqueue(move || dispatcher::with_default(&subscriber, || span.in_scope(log)));
}

/// Gives the lines that are waiting a second to be written, as before the process exits.
pub fn flush_log() {
    let (waiting, done) = mpsc::channel::<()>();
    // Twice through the queue, because a line ahead may send its text round again.
    enqueue(|| enqueue(|| drop(waiting)));
    let _ = done.recv_timeout(FLUSH_TIMEOUT);
}

pub(crate) fn enqueue(line: impl FnOnce() + Send + 'static) {
    if let Ok(queue) = LOGGER.queue(|| mpsc::sync_channel(MAX_WAITING_LINES), run) {
        let _ = queue.try_send(Box::new(line));
    }
}

fn run(lines: &Receiver<Line>) {
    for line in lines {
        let _ = catch_unwind(AssertUnwindSafe(line));
    }
}
