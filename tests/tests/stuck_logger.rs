//! Revocation under an application's subscriber that panics and then blocks. It is the
//! process's subscriber, so the test is alone in its file.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, io, panic, thread};

use harmony_proof::{Key, Keys};
use harmony_support::upkeep;
use harmony_tests::eventually;

const PATIENCE: Duration = Duration::from_secs(20);

static LINES: AtomicUsize = AtomicUsize::new(0);

fn hang() -> ! {
    loop {
        thread::park();
    }
}

#[tokio::test]
async fn revocation_waits_for_no_log_line_and_no_sweep() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &*Key::generate().expose_hex()).unwrap();
    let keys = Keys::from_file(file.path()).unwrap();

    let writer = || -> io::Sink {
        if LINES.fetch_add(1, SeqCst) == 0 {
            panic::resume_unwind(Box::new(()));
        }
        hang()
    };
    tracing_subscriber::fmt().with_writer(writer).init();
    let table = Arc::new(());
    upkeep::every(Duration::from_millis(1), &table, |_| hang());

    for _ in 0..3 {
        let key = Key::generate();
        fs::write(&file, &*key.expose_hex()).unwrap();
        eventually(PATIENCE, "the file's key applies", async || keys.ids() == [key.id()]).await;
    }
    eventually(PATIENCE, "a line follows the panic", async || LINES.load(SeqCst) == 2).await;

    // More changes than there is room for lines.
    let (done, finished) = mpsc::channel();
    thread::spawn(move || {
        for key in std::iter::repeat_with(Key::generate).take(2000) {
            keys.replace(&key.expose_hex()).unwrap();
            assert_eq!(keys.ids(), [key.id()]);
        }
        done.send(()).unwrap();
    });
    finished.recv_timeout(PATIENCE).unwrap();
}
