//! What the other side holds: named blobs. It is the adversary, so callers check all that they read.

mod folder;
mod memory;
mod recording;

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use caligo_host::Disk;

pub use folder::FolderStore;
pub use memory::MemoryStore;
pub use recording::{Event, RecordingStore};

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// Its full name. Parts are joined by `/`.
    pub name: String,
    /// Its length in bytes.
    pub len: u64,
    /// A value that changes whenever the blob does. It is a hint for caches, and proves nothing.
    pub stamp: u128,
}

/// Named blobs. Writes are atomic, and durable when they return. Many calls may be in flight.
pub trait Store: Send + Sync {
    /// The part of `range` that the blob has, or `None` if there is no such blob.
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>>;

    /// Creates or replaces a blob.
    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()>;

    /// Creates a blob, and says whether it did. Of several racing callers, exactly one does.
    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool>;

    /// Deletes a blob, if it exists.
    fn delete(&self, name: &str) -> io::Result<()>;

    /// Every blob below the folder `prefix`, sorted by name. The empty prefix lists all.
    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>>;

    /// Several reads at once.
    fn read_many(&self, reads: &[(&str, Range<u64>)]) -> io::Result<Vec<Option<Vec<u8>>>> {
        reads.iter().map(|(name, range)| self.read(name, range.clone())).collect()
    }

    /// Stores `bytes` under the first free number in `log` from `first` on, and returns it.
    fn append(&self, log: &str, first: u64, bytes: &[u8]) -> io::Result<u64> {
        let mut number = first;
        while !self.put_if_absent(&numbered(log, number), bytes)? {
            number += 1;
        }
        Ok(number)
    }

    /// Like [`read`](Self::read), but waits up to `patience` for the blob to appear.
    fn read_waiting(
        &self,
        name: &str,
        range: Range<u64>,
        patience: Duration,
    ) -> io::Result<Option<Vec<u8>>> {
        let start = Instant::now();
        loop {
            let found = self.read(name, range.clone())?;
            if found.is_some() || start.elapsed() >= patience {
                return Ok(found);
            }
            let pause =
                (start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_secs(1));
            std::thread::sleep(pause.min(patience.saturating_sub(start.elapsed())));
        }
    }

    /// Puts durable local files as blobs, as nearly at once as it can. It may consume the files,
    /// so a retry skips those that are gone.
    fn adopt(&self, disk: &dyn Disk, files: &[(String, PathBuf)]) -> io::Result<()> {
        for (name, path) in files {
            if let Some(bytes) = disk.read(path, usize::MAX)? {
                self.put(name, &bytes)?;
            }
        }
        Ok(())
    }
}

/// The name of one entry of a log that [`Store::append`] writes. Names sort as their numbers do.
pub fn numbered(log: &str, number: u64) -> String {
    format!("{log}/{number:020}")
}

/// Refuses a name that could reach outside the store.
fn check_name(name: &str) -> io::Result<()> {
    if name.split('/').any(|part| matches!(part, "" | "." | "..") || part.contains('\0')) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("bad blob name {name:?}")));
    }
    Ok(())
}
