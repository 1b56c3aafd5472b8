//! The tree's values.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caligo_crypto::Digest;
use serde::{Deserialize, Serialize};

use crate::shelf::Counter;

/// An inode's number. It is never used again.
pub type Ino = u64;
/// The top folder's number.
pub const ROOT: Ino = 1;
/// The largest file, holes included: 1 PiB.
pub const MAX_FILE_SIZE: u64 = 1 << 50;
/// About what a name, its inode and a short extent take in the tree, once.
pub const BYTES_PER_NAME: u64 = 150;

/// What an inode is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A regular file.
    File,
    /// A folder.
    Dir,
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

/// A time since 1970, or before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time {
    /// Whole seconds, rounded down.
    pub seconds: i64,
    /// And nanoseconds after those.
    pub nanos: u32,
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        let since = time.duration_since(UNIX_EPOCH);
        let nanos = since.map_or_else(
            |before| -(before.duration().as_nanos() as i128),
            |it| it.as_nanos() as i128,
        );
        Self {
            seconds: nanos.div_euclid(1_000_000_000) as i64,
            nanos: nanos.rem_euclid(1_000_000_000) as u32,
        }
    }
}

impl From<Time> for SystemTime {
    fn from(Time { seconds, nanos }: Time) -> Self {
        let whole = Duration::from_secs(seconds.unsigned_abs());
        let time =
            if seconds < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
        time.and_then(|time| time.checked_add(Duration::from_nanos(nanos.into())))
            .unwrap_or(UNIX_EPOCH)
    }
}

/// What `chmod`, `chown` and `touch` change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attributes {
    /// The permission bits, with set-id and sticky.
    pub mode: u16,
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// When the content last changed.
    pub modified: Time,
    /// When it was last read, as far as somebody has set that.
    pub accessed: Time,
    /// When anything last changed.
    pub changed: Time,
}

impl Attributes {
    /// Takes over each field in which `new` differs from `old`.
    pub(crate) fn apply_changes(&mut self, old: Self, new: Self) {
        fn apply<T: PartialEq>(field: &mut T, old: T, new: T) {
            if old != new {
                *field = new;
            }
        }
        apply(&mut self.mode, old.mode, new.mode);
        apply(&mut self.uid, old.uid, new.uid);
        apply(&mut self.gid, old.gid, new.gid);
        apply(&mut self.modified, old.modified, new.modified);
        apply(&mut self.accessed, old.accessed, new.accessed);
        apply(&mut self.changed, old.changed, new.changed);
    }

    /// With all three times at `time`.
    pub fn new(mode: u16, uid: u32, gid: u32, time: Time) -> Self {
        Self { mode, uid, gid, modified: time, accessed: time, changed: time }
    }

    /// For something that this process makes at `seconds`.
    pub fn own(mode: u16, seconds: u64) -> Self {
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        Self::new(mode, uid, gid, Time { seconds: seconds as i64, nanos: 0 })
    }
}

/// A file, a folder or anything else that has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inode {
    /// What it is.
    pub kind: Kind,
    /// Its mode, owner and times.
    pub attributes: Attributes,
    /// The length of a file or of a symlink's target, or the number of a folder's entries.
    pub size: u64,
    /// The bytes of a file that are not holes.
    pub stored: u64,
    /// How many names it has.
    pub names: u32,
    /// How many of a folder's entries are folders.
    pub subfolders: u32,
    /// A device's number.
    pub device: u64,
    /// The folder in which it last got a name.
    pub parent: Ino,
    /// Counts changes of content, so that a merge can tell them from repacking.
    pub(crate) revision: u64,
    /// A fingerprint of the source that it was stored from, or 0.
    pub(crate) origin: u128,
}

impl Inode {
    /// An empty inode without a name.
    pub fn new(kind: Kind, attributes: Attributes) -> Self {
        Self {
            kind,
            attributes,
            size: 0,
            stored: 0,
            names: 0,
            subfolders: 0,
            device: 0,
            parent: ROOT,
            revision: 0,
            origin: 0,
        }
    }

    /// Differs between two states of an inode if its content does.
    pub fn version(&self) -> ContentVersion {
        match self.kind {
            Kind::Dir | Kind::Fifo | Kind::Socket => ContentVersion::default(),
            Kind::CharDevice | Kind::BlockDevice => ContentVersion(0, self.device, Time::default()),
            Kind::File | Kind::Symlink => {
                ContentVersion(self.revision, self.size, self.attributes.modified)
            }
        }
    }
}

/// Stands for a file's bytes, a symlink's target or a device's number. The time is part of it,
/// since a count of revisions can repeat after a rollback.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ContentVersion(u64, u64, Time);

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// The inode's number.
    pub ino: Ino,
    /// The inode's kind.
    pub kind: Kind,
}

/// The bytes at the start of one block of a file. The rest of the block is zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub counter: Counter,
    /// `None` if it has the record to itself.
    pub offset_in_pack: Option<u32>,
    pub len: u32,
    pub hash: Digest,
}

/// A record that holds several short extents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pack {
    pub len: u32,
    /// How much of it the tree still uses.
    pub live: u32,
}

impl Pack {
    pub fn slack(&self) -> u64 {
        self.len.saturating_sub(self.live).into()
    }
}
