//! [`Disk`] on the operating system's file system.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustix::buffer::spare_capacity;
use rustix::fs::{Advice, CWD, OFlags, RenameFlags};
use rustix::io::Errno;

use crate::{Disk, DiskFile, FileInfo};

/// The real file system.
pub struct RealDisk;

fn open_with(options: &mut OpenOptions, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
    // A FIFO planted under a known name must not hang us.
    let never_block = OFlags::NONBLOCK.bits() as i32;
    Ok(Arc::new(options.read(true).mode(0o600).custom_flags(never_block).open(path)?))
}

fn describe(metadata: &Metadata) -> FileInfo {
    let parts = [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()];
    let changed = metadata.ctime().wrapping_mul(1_000_000_000).wrapping_add(metadata.ctime_nsec());
    let mix = |stamp: u64, part: i64| (stamp ^ part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    FileInfo {
        is_dir: metadata.is_dir(),
        len: metadata.len(),
        modified: metadata.mtime().max(0) as u64,
        // Any change moves the first half. The second is for file systems with a coarse clock.
        stamp: u128::from(changed as u64) << 64
            | u128::from(parts.into_iter().fold(mix(metadata.ino(), 0), mix)),
    }
}

fn rename_by_link(from: &Path, to: &Path) -> io::Result<()> {
    let file_at = |path| fs::symlink_metadata(path).map(|it| (it.dev(), it.ino()));
    match fs::hard_link(from, to) {
        // NFS repeats a call whose reply was lost, and then finds our own link in the way.
        Err(error) if file_at(to).ok() != Some(file_at(from)?) => Err(error),
        _ => fs::remove_file(from),
    }
}

impl Disk for RealDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        open_with(OpenOptions::new().write(true).create(true).truncate(true), path)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        open_with(&mut OpenOptions::new(), path)
    }

    fn edit(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        open_with(OpenOptions::new().write(true), path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag, but have links.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => rename_by_link(from, to),
            result => Ok(result?),
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn info(&self, path: &Path) -> io::Result<FileInfo> {
        Ok(describe(&fs::metadata(path)?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(String, FileInfo)>> {
        let mut found = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let metadata = match entry.metadata() {
                // Some sync tools keep files as links. A link to a folder could form a loop.
                Ok(link) if link.is_symlink() => {
                    fs::metadata(entry.path()).ok().filter(Metadata::is_file)
                }
                Ok(metadata) => Some(metadata).filter(|it| it.is_file() || it.is_dir()),
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Err(error) => return Err(error),
            };
            found.extend(metadata.map(|metadata| (name, describe(&metadata))));
        }
        Ok(found)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match File::open(dir)?.sync_all() {
            // Some network and FUSE file systems cannot sync a folder.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            result => result,
        }
    }
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        while bytes.len() < len {
            let at = offset + bytes.len() as u64;
            match rustix::io::pread(self, spare_capacity(&mut bytes), at) {
                Ok(0) => break,
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        bytes.truncate(len);
        Ok(bytes)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn set_modified(&self, seconds: u64) -> io::Result<()> {
        let time = UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
        File::set_modified(self, time.ok_or(ErrorKind::InvalidInput)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn start_writeback(&self) {
        // Linux starts writing dirty pages on this advice, and keeps them. It is only a hint.
        let _ = rustix::fs::fadvise(self, 0, None, Advice::DontNeed);
    }
}

/// The file system that holds a path.
#[derive(Clone, Copy, Debug)]
pub struct Volume {
    /// Equal for two paths on one file system.
    pub device: u64,
    /// Bytes that an ordinary user may still write.
    pub free_bytes: u64,
    /// Whether reads may become requests to someone else: a network or FUSE file system.
    pub may_be_remote: bool,
}

impl Volume {
    /// Looks at `path`, or at its nearest parent that exists.
    pub fn of(path: &Path) -> io::Result<Self> {
        // From statfs(2): NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, AFS (twice) and Coda.
        const REMOTE: [u32; 10] = [
            0x6969,
            0x517b,
            0xff53_4d42,
            0xfe53_4d42,
            0x6573_5546,
            0x0102_1997,
            0x00c3_6400,
            0x5346_414f,
            0x6b41_4653,
            0x7375_7245,
        ];
        let path = std::path::absolute(path)?;
        let existing = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
        let space = rustix::fs::statvfs(existing)?;
        Ok(Self {
            device: fs::metadata(existing)?.dev(),
            free_bytes: space.f_bavail.saturating_mul(space.f_frsize),
            may_be_remote: REMOTE.contains(&(rustix::fs::statfs(existing)?.f_type as u32)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fifo_is_not_listed_and_does_not_hang_a_reader() {
        let dir = tempfile::tempdir().unwrap();
        let fifo = dir.path().join("fifo");
        rustix::fs::mkfifoat(CWD, &fifo, rustix::fs::Mode::RWXU).unwrap();
        assert_eq!(RealDisk.list(dir.path()).unwrap(), []);
        assert!(RealDisk.open(&fifo).unwrap().read_at(0, 1).is_err());
    }

    #[test]
    fn renaming_by_link_replaces_nothing_and_knows_its_own_link() {
        let dir = tempfile::tempdir().unwrap();
        let [ours, theirs, target] = ["ours", "theirs", "target"].map(|it| dir.path().join(it));
        fs::write(&ours, "ours").unwrap();
        fs::write(&theirs, "theirs").unwrap();
        fs::hard_link(&ours, &target).unwrap();
        assert_eq!(rename_by_link(&theirs, &target).unwrap_err().kind(), ErrorKind::AlreadyExists);
        rename_by_link(&ours, &target).unwrap();
        assert_eq!((ours.exists(), fs::read(&target).unwrap()), (false, b"ours".into()));
    }

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        RealDisk.replace(&path, b"12345").unwrap();
        assert_eq!(RealDisk.read(&path, 5).unwrap().unwrap(), b"12345");
        assert!(RealDisk.read(&path, 4).is_err());
    }
}
