//! Following a key file.
//!
//! The file is read by path at every look, which sees a rewrite, a rename and a swapped
//! symlink alike, on any file system.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use harmony_support::{read_text, shown_path, upkeep};
use zeroize::Zeroizing;

use super::{KeyError, Keys};

const MAX_FILE_BYTES: u64 = 64 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A file caught mid-write can be empty or hold only the first key, and both are valid. So a
/// change counts only once it has stood still for this many further looks: one second.
const LOOKS_TO_SETTLE: u32 = 4;

/// A deleted file reads as empty: both revoke.
type Content = Result<Zeroizing<String>, ErrorKind>;

pub(super) fn follow(path: PathBuf) -> Result<Keys, KeyError> {
    let (keys, mut watcher) = Watcher::open(path)?;
    // A pipe, as from `<(vault read …)`, is empty the second time, which would revoke.
    if !watcher.path.is_file() {
        return Ok(keys);
    }
    upkeep::every(LOOK_EVERY, &keys.0, move |keys| {
        watcher.look(&Keys(Arc::clone(keys)));
    });
    Ok(keys)
}

struct Watcher {
    path: PathBuf,
    seen: Content,
    looks_left: u32,
}

impl Watcher {
    fn open(path: PathBuf) -> Result<(Keys, Self), KeyError> {
        let locate = |error: KeyError| error.found_in(describe(&path));
        let unreadable = |error| locate(KeyError::Unreadable(error));
        let text = read_text(&path, MAX_FILE_BYTES).map_err(unreadable)?;
        let keys = Keys::parse(&text).map_err(locate)?;
        let watcher = Self {
            // Otherwise a change of working directory would look like a revocation.
            path: std::path::absolute(&path).map_err(unreadable)?,
            seen: Ok(text),
            looks_left: 0,
        };
        Ok((keys, watcher))
    }

    fn look(&mut self, keys: &Keys) {
        let content = self.read();
        if content != self.seen {
            self.seen = content;
            self.looks_left = LOOKS_TO_SETTLE;
        } else if self.looks_left > 0 {
            self.looks_left -= 1;
            if self.looks_left == 0 {
                self.apply(keys);
            }
        }
    }

    fn read(&self) -> Content {
        // Opening a pipe would block the upkeep thread for good.
        if self.path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(ErrorKind::Unsupported);
        }
        match read_text(&self.path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Zeroizing::default()),
            other => other.map_err(|error| error.kind()),
        }
    }

    fn apply(&self, keys: &Keys) {
        let outcome = match &self.seen {
            Ok(text) => keys.replace(text),
            Err(kind) => Err(KeyError::Unreadable(io::Error::from(*kind))),
        };
        if let Err(error) = outcome {
            let error = error.found_in(describe(&self.path));
            tracing::warn!("{error}; the last good keys stay in force until the file is fixed");
        }
    }
}

fn describe(path: &Path) -> String {
    format!("key file {}", shown_path(path))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    struct Followed {
        _folder: tempfile::TempDir,
        keys: Keys,
        watcher: Watcher,
    }

    impl Followed {
        fn new(text: &str) -> Self {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("key"), text).unwrap();
            let (keys, watcher) = Watcher::open(folder.path().join("key")).unwrap();
            Self { _folder: folder, keys, watcher }
        }

        fn write(&self, text: &str) {
            fs::write(&self.watcher.path, text).unwrap();
        }

        /// How many keys are in force after `looks` more looks.
        fn after(&mut self, looks: u32) -> usize {
            (0..looks).for_each(|_| self.watcher.look(&self.keys));
            self.keys.ids().len()
        }
    }

    fn two_keys() -> String {
        format!("{},{}", "1".repeat(64), "2".repeat(64))
    }

    #[test]
    fn a_half_written_file_changes_nothing() {
        let text = two_keys();
        let mut file = Followed::new(&text);
        for written in [0, 30, 64, 65, 100, text.len()] {
            file.write(&text[..written]);
            assert_eq!(file.after(4), 2, "after {written} bytes");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_pipe_is_read_once() {
        use std::io::Write;
        use std::os::fd::AsRawFd;

        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(two_keys().as_bytes()).unwrap();
        drop(writer);
        let path = format!("/dev/fd/{}", reader.as_raw_fd());
        let keys = follow(path.clone().into()).unwrap();
        assert_eq!((keys.ids().len(), Arc::weak_count(&keys.0)), (2, 0));

        let mut file = Followed::new(&two_keys());
        file.watcher.path = path.into();
        assert_eq!(file.after(5), 2);
    }

    #[test]
    fn a_settled_change_applies_once() {
        let mut file = Followed::new(&two_keys());
        file.write(&"3".repeat(64));
        assert_eq!((file.after(4), file.after(1)), (2, 1));

        file.keys.replace(&two_keys()).unwrap();
        assert_eq!(file.after(10), 2);
    }

    #[test]
    fn emptied_or_deleted_revokes_and_broken_does_not() {
        let mut file = Followed::new(&two_keys());
        file.write("not a key");
        assert_eq!(file.after(5), 2);
        file.write(&" ".repeat(65 * 1024));
        assert_eq!(file.after(5), 2);
        file.write("\n");
        assert_eq!(file.after(5), 0);
        file.write(&format!("{}{}", two_keys(), " ".repeat(63 * 1024)));
        assert_eq!(file.after(5), 2);
        fs::remove_file(&file.watcher.path).unwrap();
        assert_eq!(file.after(5), 0);
    }
}
