//! What the tests that cross crates, sockets and processes have in common.

mod logs;
#[cfg(doctest)]
mod manual;
mod net;
mod process;

use std::path::{Path, PathBuf};

pub use logs::Logs;
pub use net::{client, client_from, eventually, free_port, proxy_as, serve};
pub use process::Process;

/// A path from the repository's root.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
