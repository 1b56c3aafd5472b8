//! The changes that an `fsync` has promised, and that no commit holds yet.
//!
//! A batch is bound to the mark of the commit before it, and to its offset. So the file is written
//! over from its start after each commit, and what is left of older batches never opens.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_crypto::{Digest, MasterKey, SealKey};
use caligo_host::{Disk, DiskFile};
use caligo_report::{Context, Result, error, fail, show_path};

use super::Change;

const FORMAT_VERSION: u8 = 1;
/// More than this is cheaper to commit than to write twice.
const MAX_BATCH_LEN: usize = 4 << 20;
const MAX_LEN: usize = 64 << 20;

pub struct Log {
    key: SealKey,
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Option<Arc<dyn DiskFile>>,
    len: usize,
    /// The changes since the last batch. `None` once they are too many.
    batch: Option<Vec<u8>>,
}

pub fn path(state_dir: &Path) -> PathBuf {
    state_dir.join("mount-log")
}

fn place(mark: Digest, offset: usize) -> Vec<u8> {
    [&mark[..], &(offset as u64).to_le_bytes()].concat()
}

impl Log {
    pub fn new(master: &MasterKey, disk: Arc<dyn Disk>, state_dir: &Path) -> Self {
        Self {
            key: master.seal_key("mount log"),
            disk,
            path: path(state_dir),
            file: None,
            len: 0,
            batch: None,
        }
    }

    /// The changes that were logged under `mark`, and whether a bad batch cut off a good one.
    pub fn read(&self, mark: Digest) -> Result<(Vec<Change<'static>>, bool)> {
        let file = self
            .disk
            .read(&self.path, 2 * MAX_LEN)
            .context(|| show_path(&self.path))?
            .unwrap_or_default();
        let sealed_at = |offset: usize| {
            let (len, rest) = file.get(offset..)?.split_first_chunk()?;
            rest.get(..u32::from_le_bytes(*len) as usize)
        };
        let (mut changes, mut offset) = (Vec::new(), 0);
        while let Some(sealed) = sealed_at(offset) {
            let Ok(batch) = self.key.open(&place(mark, offset), sealed) else {
                let next = offset + 4 + sealed.len();
                let next_opens =
                    sealed_at(next).is_some_and(|it| self.key.open(&place(mark, next), it).is_ok());
                return Ok((changes, next_opens));
            };
            let Some((&FORMAT_VERSION, mut encoded)) = batch.split_first() else {
                fail!(
                    Unsupported,
                    "{} was written by a newer Caligo; upgrade",
                    show_path(&self.path)
                );
            };
            while !encoded.is_empty() {
                let (change, rest) = postcard::take_from_bytes(encoded)
                    .map_err(|_| error!(Damaged, "{} is malformed", show_path(&self.path)))?;
                changes.push(change);
                encoded = rest;
            }
            offset += 4 + sealed.len();
        }
        Ok((changes, false))
    }

    pub fn create(&mut self) -> Result<()> {
        let file = self.disk.create(&self.path).context(|| show_path(&self.path))?;
        self.disk.sync_dir(self.path.parent().expect("it is in a folder"))?;
        self.file = Some(file);
        Ok(())
    }

    /// A commit has made all earlier batches void.
    pub fn restart(&mut self) {
        (self.len, self.batch) = (0, Some(vec![FORMAT_VERSION]));
    }

    pub fn note(&mut self, change: &Change) {
        let grown = self
            .batch
            .take()
            .map(|batch| postcard::to_extend(change, batch).expect("a change encodes"));
        self.batch =
            grown.filter(|batch| batch.len() <= MAX_BATCH_LEN && self.len + batch.len() <= MAX_LEN);
    }

    /// Whether it can hold every change since the last commit.
    pub fn is_usable(&self) -> bool {
        self.batch.is_some() && self.file.is_some()
    }

    /// Returns the file, unless it holds nothing to sync.
    pub fn write(&mut self, mark: Digest) -> Result<Option<Arc<dyn DiskFile>>> {
        let (Some(file), Some(batch)) = (&self.file, &mut self.batch) else {
            unreachable!("it is usable")
        };
        if batch.len() > 1 {
            let sealed = self.key.seal(&place(mark, self.len), batch);
            let framed = [&(sealed.len() as u32).to_le_bytes(), &sealed[..]].concat();
            file.write_at(self.len as u64, &framed).context(|| show_path(&self.path))?;
            self.len += framed.len();
            batch.truncate(1);
        }
        Ok((self.len > 0).then(|| file.clone()))
    }
}

#[cfg(test)]
mod tests {
    use caligo_testkit::SimDisk;

    use super::*;

    #[test]
    fn only_its_own_mark_opens_it_and_a_gap_is_noticed() {
        let disk = SimDisk::new(0);
        let mut log = Log::new(&MasterKey::generate(), Arc::new(disk.clone()), Path::new("/"));
        log.create().unwrap();
        log.restart();
        for ino in 0..3 {
            log.note(&Change::Destroy(ino));
            log.write([1; 32]).unwrap();
        }
        let read =
            |mark| log.read(mark).map(|(changes, has_gap)| (changes.len(), has_gap)).unwrap();
        assert_eq!((read([1; 32]), read([2; 32])), ((3, false), (0, false)));
        let mut bytes = disk.files_below("/").remove("mount-log").unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        disk.plant("/mount-log", Some(&bytes));
        assert_eq!(read([1; 32]), (1, true));
    }
}
