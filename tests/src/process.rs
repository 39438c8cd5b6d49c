//! Programs that a test starts.

use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::NamedTempFile;
use tokio::net::TcpStream;

use crate::eventually;

/// A child process. It is killed on drop, and its output is shown if the test is failing.
#[derive(Debug)]
pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    /// Starts `command`. A missing program fails the test.
    pub fn start(command: &mut Command) -> Self {
        Self::spawn(command, None)
    }

    /// Starts `command` with a standard error of the test's choosing.
    pub fn with_stderr(command: &mut Command, stderr: impl Into<Stdio>) -> Self {
        Self::spawn(command, Some(stderr.into()))
    }

    fn spawn(command: &mut Command, stderr: Option<Stdio>) -> Self {
        let output = NamedTempFile::new().unwrap();
        let file = || Stdio::from(output.as_file().try_clone().unwrap());
        let stderr = stderr.unwrap_or_else(file);
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(stderr).spawn();
        let child = child.unwrap_or_else(|cause| {
            panic!("cannot start {:?} ({cause}): scripts/test installs it", command.get_program())
        });
        Self { child, output }
    }

    /// Starts `command` and waits until it accepts connections on a loopback `port`.
    pub async fn listening(command: &mut Command, port: u16) -> Self {
        let mut process = Self::start(command);
        let accepts = async || {
            assert_eq!(process.exit_status(), None, "{:?} ended", command.get_program());
            TcpStream::connect(("127.0.0.1", port)).await.is_ok()
        };
        eventually(Duration::from_secs(60), "the program listens", accepts).await;
        process
    }

    /// Takes charge of a child whose output goes elsewhere.
    pub fn adopt(child: Child) -> Self {
        Self { child, output: NamedTempFile::new().unwrap() }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal by name, such as `STOP`, `CONT` or `TERM`.
    pub fn signal(&self, name: &str) {
        let kill = Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &self.id().to_string()])
            .status();
        assert!(kill.unwrap().success());
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Its standard output and error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.output).unwrap()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("output of process {}:\n{}", self.id(), self.output());
        }
    }
}
