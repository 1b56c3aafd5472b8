//! Looking at what a vault holds.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use caligo_files::{Files, Ino, Kind, Time, VaultPath, View};
use caligo_report::{Context, Result};

use super::{Vault, vault_path};

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symbolic link.
    Symlink,
    /// A named pipe.
    Fifo,
    /// A socket's name.
    Socket,
    /// A character device.
    CharDevice,
    /// A block device.
    BlockDevice,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Where it is in the vault, from the first `/`.
    pub path: PathBuf,
    /// What it is.
    pub kind: EntryKind,
    /// The length of a file or of a symlink's target. For anything else it is 0.
    pub size: u64,
    /// The permission bits.
    pub mode: u32,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// When the content last changed.
    pub modified: SystemTime,
    /// Where a symlink points.
    pub target: Option<PathBuf>,
}

/// A kept state of a vault's files.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Snapshot {
    /// Its name.
    pub name: String,
    /// When it was made.
    pub created: SystemTime,
    /// Whether a repair has given up some of its files.
    pub has_losses: bool,
}

pub(super) fn view_of(files: &Files, snapshot: Option<&str>) -> Result<View> {
    snapshot.map_or_else(|| files.view(), |name| files.snapshot(name))
}

fn describe(view: &View, ino: Ino, path: &VaultPath) -> Result<Entry> {
    let local = |bytes| PathBuf::from(OsString::from_vec(bytes));
    let inode = view.inode(ino)?;
    Ok(Entry {
        path: local(path.to_bytes()),
        kind: match inode.kind {
            Kind::File => EntryKind::File,
            Kind::Dir => EntryKind::Folder,
            Kind::Symlink => EntryKind::Symlink,
            Kind::Fifo => EntryKind::Fifo,
            Kind::Socket => EntryKind::Socket,
            Kind::CharDevice => EntryKind::CharDevice,
            Kind::BlockDevice => EntryKind::BlockDevice,
        },
        size: if inode.kind == Kind::Dir { 0 } else { inode.size },
        mode: inode.attributes.mode.into(),
        uid: inode.attributes.uid,
        gid: inode.attributes.gid,
        modified: inode.attributes.modified.into(),
        target: (inode.kind == Kind::Symlink).then(|| view.target(ino).map(local)).transpose()?,
    })
}

impl Vault {
    /// A folder's entries in the order of their names, or the one entry of anything else.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        self.visit(path.as_ref(), None, false, |entry| entry.map(|entry| entries.push(entry)))?;
        Ok(entries)
    }

    /// Tells `visit` of each entry, and of each part that cannot be listed.
    pub(crate) fn visit(
        &self,
        path: &Path,
        snapshot: Option<&str>,
        recursive: bool,
        mut visit: impl FnMut(Result<Entry>) -> Result<()>,
    ) -> Result<()> {
        let path = vault_path(path)?;
        self.reading(|files| {
            let view = view_of(files, snapshot)?;
            let mut tell = |ino: Result<Ino>, path: &VaultPath| {
                let entry = ino.and_then(|ino| describe(&view, ino, path));
                visit(entry.map_err(|error| view.explain(error)).context(|| path))
            };
            let top = view.resolve(&path).map_err(|error| view.explain(error))?;
            if top.kind != Kind::Dir {
                return tell(Ok(top.ino), &path);
            }
            let mut walk = view.walk(top.ino, &path);
            while let Some(next) = walk.next() {
                tell(next.map(|it| it.entry.ino), walk.path())?;
                if !recursive {
                    walk.skip_folder();
                }
            }
            Ok(())
        })
    }

    /// Writes a file's content to `out`, and returns its length.
    ///
    /// Only verified bytes are written, but an error may come after some of them.
    pub fn read(&self, path: impl AsRef<Path>, mut out: impl Write) -> Result<u64> {
        self.read_from(path.as_ref(), None, &mut out)
    }

    pub(crate) fn read_from(
        &self,
        path: &Path,
        snapshot: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<u64> {
        let path = vault_path(path)?;
        self.reading(|files| {
            let view = view_of(files, snapshot)?;
            view.copy_to(&path, out).map_err(|error| view.explain(error))
        })
    }

    /// The snapshots, oldest first.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let snapshots = self.reading(Files::snapshots)?.into_iter();
        Ok(snapshots
            .map(|it| Snapshot {
                name: it.name,
                created: Time { seconds: it.created as i64, nanos: 0 }.into(),
                has_losses: it.losses > 0,
            })
            .collect())
    }
}
