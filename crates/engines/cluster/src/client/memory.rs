//! How far this device has seen a cluster get, so that it notices a rollback of the whole.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use caligo_crypto::{MasterKey, SealKey, unique_name};
use caligo_host::{Disk, RealDisk, unless_missing};
use caligo_report::{Context, Result, show_path};
use parking_lot::Mutex;

const FILE: &str = "cluster-epoch";
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// The highest epoch seen. It is saved every second, and when it is dropped.
pub struct Memory {
    file: Option<(PathBuf, SealKey)>,
    epoch: AtomicU64,
    saved: Mutex<(u64, Instant)>,
}

impl Memory {
    /// Kept in `state_dir`, or else only as long as this value.
    pub fn new(state_dir: Option<PathBuf>, master: &MasterKey) -> Self {
        let file = state_dir.map(|dir| (dir.join(FILE), master.seal_key("cluster epoch")));
        let memory = Self { file, epoch: 0.into(), saved: (0, Instant::now()).into() };
        let epoch = memory.read().unwrap_or(0);
        memory.epoch.store(epoch, SeqCst);
        memory.saved.lock().0 = epoch;
        memory
    }

    fn read(&self) -> Option<u64> {
        let (path, key) = self.file.as_ref()?;
        key.open(b"", &RealDisk.read(path, 128).ok()??)
            .ok()?
            .try_into()
            .ok()
            .map(u64::from_le_bytes)
    }

    pub(super) fn epoch(&self) -> u64 {
        self.epoch.load(SeqCst)
    }

    pub(super) fn note(&self, epoch: u64) {
        self.epoch.fetch_max(epoch, SeqCst);
        if let Some(mut saved) =
            self.saved.try_lock().filter(|saved| saved.1.elapsed() >= SAVE_INTERVAL)
        {
            self.save(&mut saved);
        }
    }

    /// A device that cannot write its state can still use the cluster.
    fn save(&self, saved: &mut (u64, Instant)) {
        let epoch = self.epoch();
        if let Some((path, key)) =
            self.file.as_ref().filter(|_| epoch > saved.0 && Some(epoch) > self.read())
        {
            // Other processes save too.
            let draft = path.with_added_extension(unique_name());
            let _ = (path.parent().map_or(Ok(()), |dir| RealDisk.create_dirs(dir)))
                .and_then(|()| RealDisk.replace(&draft, &key.seal(b"", &epoch.to_le_bytes())))
                .and_then(|()| RealDisk.rename(&draft, path));
        }
        *saved = (epoch, Instant::now());
    }

    /// Takes whatever the cluster shows next as the truth.
    pub fn forget(&self) -> Result<()> {
        let mut saved = self.saved.lock();
        self.epoch.store(0, SeqCst);
        saved.0 = 0;
        let Some((path, _)) = &self.file else { return Ok(()) };
        unless_missing(RealDisk.remove(path)).map(drop).context(|| show_path(path))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.save(&mut self.saved.lock());
    }
}
