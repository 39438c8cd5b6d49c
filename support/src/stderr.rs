//! The log of the command line and of the Node addon.

use std::io::{self, Write};

use tracing::{Level, Subscriber};
use tracing_subscriber::prelude::*;

use crate::log::enqueue;

/// Sends the process's events to standard error, unless it has a subscriber already.
/// `with_targets` names each line's module, for a log that an application shares. Call
/// [`flush_log`](crate::flush_log) before exiting.
pub fn log_to_stderr(level: Level, with_targets: bool) {
    let _ = stderr_subscriber(level, with_targets).try_init();
}

/// The subscriber of [`log_to_stderr`], not yet installed.
pub fn stderr_subscriber(level: Level, with_targets: bool) -> impl Subscriber + Send + Sync {
    let logger = tracing_subscriber::fmt().with_ansi(false).with_writer(|| Stderr);
    let logger = logger.with_target(with_targets).log_internal_errors(false);
    logger.with_max_level(level).finish()
}

/// Writes to standard error from the log's thread. Unlike `eprint!`, it never waits or panics.
pub fn write_stderr(text: impl Into<Vec<u8>>) {
    let text = text.into();
    enqueue(move || _ = io::stderr().write_all(&text));
}

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        write_stderr(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
