//! A server that forks its workers. The test is alone in its file, so that no other test holds
//! a lock at the fork.
#![cfg(target_os = "linux")]

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use fork::Fork;
use harmony_proof::{Key, Keys};
use harmony_support::{log_aside, upkeep};

const PATIENCE: Duration = Duration::from_secs(20);

/// Whether a new key file is followed, upkeep is done, and a line is logged.
fn background_work() -> [bool; 3] {
    let (file, key) = (tempfile::NamedTempFile::new().unwrap(), Key::generate());
    let keys = Keys::from_file(file.path()).unwrap();
    fs::write(&file, &*key.expose_hex()).unwrap();
    let start = Instant::now();
    while keys.ids().is_empty() && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(20));
    }

    let (table, (sweep, swept), (log, logged)) = (Arc::new(()), mpsc::channel(), mpsc::channel());
    upkeep::every(Duration::from_millis(1), &table, move |_| _ = sweep.send(()));
    log_aside(move || _ = log.send(()));
    let [swept, logged] = [swept, logged].map(|done| done.recv_timeout(PATIENCE).is_ok());
    [keys.ids() == [key.id()], swept, logged]
}

#[test]
fn what_is_set_up_after_a_fork_has_threads_of_its_own() {
    assert_eq!(background_work(), [true; 3]);
    match fork::fork().unwrap() {
        Fork::Parent(child) => assert_eq!(fork::waitpid(child).unwrap(), 0),
        Fork::Child => {
            let works = std::panic::catch_unwind(background_work).is_ok_and(|all| all == [true; 3]);
            process::exit(i32::from(!works));
        }
    }
}
