//! Signals. The handlers are in place when the function returns, so that an early one is not fatal.

use std::io;
use std::sync::mpsc::SyncSender;

/// Ends at SIGTERM or SIGINT. Until then, each SIGHUP asks for a reload.
#[cfg(unix)]
pub(super) fn until_stopped(reload: SyncSender<()>) -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => return,
                _ = interrupt.recv() => return,
                _ = hangup.recv() => reload.try_send(()).unwrap_or_default(),
            }
        }
    })
}

/// Ends at Ctrl-C.
#[cfg(windows)]
pub(super) fn until_stopped(reload: SyncSender<()>) -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
        // The policy is watched for as long as this lives.
        drop(reload);
    })
}
