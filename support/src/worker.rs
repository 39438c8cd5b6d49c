//! A background thread that the whole process shares.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::{io, mem, process, thread};

use arc_swap::ArcSwapOption;

/// A thread that starts at first use, and again in a forked child, which inherits memory but no
/// threads. `S` is the sending half of its queue.
pub(crate) struct Worker<S> {
    name: &'static str,
    /// No lock guards it, since a child would inherit the lock as held.
    started: ArcSwapOption<Started<S>>,
}

struct Started<S> {
    process: u32,
    queue: S,
}

impl<S: Clone> Worker<S> {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self { name, started: ArcSwapOption::const_empty() }
    }

    /// The way to this process's thread. `run` must return once its queue is closed.
    pub(crate) fn queue<T: Send + 'static>(
        &self,
        channel: fn() -> (S, Receiver<T>),
        run: fn(&Receiver<T>),
    ) -> io::Result<S> {
        loop {
            let known = self.started.load_full();
            if let Some(started) = known.as_ref().filter(|known| known.process == process::id()) {
                return Ok(started.queue.clone());
            }
            let (queue, receiver) = channel();
            thread::Builder::new().name(self.name.into()).spawn(move || run(&receiver))?;
            // Of several threads that get here at once, one wins, and the other queues close.
            let started = Started { process: process::id(), queue };
            self.started.compare_and_swap(&known, Some(Arc::new(started)));
            // Closing the parent's queue would take a lock that its thread may have held.
            mem::forget(known);
        }
    }
}
