//! Reading a configuration file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use zeroize::Zeroizing;

/// Reads UTF-8, or the UTF-16 that PowerShell writes, dropping a byte order mark. The file may
/// hold secrets, so every copy is wiped.
pub fn read_text(path: &Path, max_bytes: u64) -> io::Result<Zeroizing<String>> {
    let file = File::open(path)?;
    // Sized up front, because growing would leave a copy behind.
    let size = file.metadata()?.len().min(max_bytes);
    let mut bytes = Zeroizing::new(Vec::with_capacity(size as usize));
    if file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes {
        let message = format!("the file is larger than {} KiB", max_bytes / 1024);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(Zeroizing::new(text.into_owned()))
}

/// A path for messages. A key given in its place must not be echoed.
pub fn shown_path(path: &Path) -> String {
    if may_hold_key(&path.file_name().unwrap_or_default().to_string_lossy()) {
        return "(not shown: its name looks like a key)".into();
    }
    path.display().to_string()
}

/// Whether `text` has a run of hex digits as long as most of a key.
pub fn may_hold_key(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_hexdigit()).any(|run| run.len() >= 48)
}
