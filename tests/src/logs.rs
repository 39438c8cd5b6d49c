//! Capturing what is logged.

use std::io;
use std::sync::{Arc, Mutex};

use tracing::Level;
use tracing_subscriber::util::SubscriberInitExt;

/// Every event of the process, down to TRACE.
///
/// The subscriber is global, because background threads log too. So a test that reads it is
/// alone in its file, or tells its own lines from other tests'.
#[derive(Clone, Debug, Default)]
pub struct Logs(Arc<Mutex<Vec<u8>>>);

impl Logs {
    /// Starts capturing, if no earlier call has.
    pub fn capture() -> Self {
        static LOGS: std::sync::OnceLock<Logs> = std::sync::OnceLock::new();
        let start = || {
            let logs = Self::default();
            let writer = logs.clone();
            let subscriber =
                tracing_subscriber::fmt().with_ansi(false).with_max_level(Level::TRACE);
            subscriber.with_writer(move || writer.clone()).finish().init();
            logs
        };
        LOGS.get_or_init(start).clone()
    }

    /// All of it so far.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into()
    }

    /// The warnings and errors of the Harmony crates so far.
    pub fn warnings(&self) -> Vec<String> {
        let ours = |line: &&str| line.contains(" WARN harmony_") || line.contains("ERROR harmony_");
        self.text().lines().filter(ours).map(Into::into).collect()
    }
}

impl io::Write for Logs {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
