//! Whether a change fits. "Full" is said here, when a change is offered, and never at a commit.
//!
//! What was freed counts only once it is committed, so a caller that is refused commits and tries again.

use caligo_files::Space;
use caligo_report::{Result, fail};

use super::Live;

/// About what a name and its inode take in the tree, kept twice.
pub const BYTES_PER_NAME: u64 = 300;
/// Left free on the disk, for commits and for the engine's own files.
const DISK_RESERVE: u64 = 64 << 20;
/// The disk is asked again after this many bytes, since other programs fill it too.
const DISK_STEP: u64 = 16 << 20;

#[derive(Clone, Copy)]
pub struct Need {
    /// What it adds to the files.
    pub growth: u64,
    /// What it adds to the next commit. What that replaces may stay, in a snapshot.
    pub bytes: u64,
    /// Removing and renaming must work in a full vault.
    pub is_freeing: bool,
}

impl Need {
    pub const FREEING: Self = Self { growth: 0, bytes: 0, is_freeing: true };

    pub fn metadata(len: usize) -> Self {
        let growth = BYTES_PER_NAME + 2 * len as u64;
        Self { growth, bytes: growth, is_freeing: false }
    }
}

#[derive(Default)]
pub struct Promises {
    /// As of the last commit.
    pub used: u64,
    pub inodes: u64,
    /// Since then.
    growth: u64,
    pub has_freed: bool,
    /// What the disk is known to take.
    on_disk: u64,
}

impl Promises {
    pub fn after_commit(space: Space) -> Self {
        Self { used: space.live + space.snapshots, inodes: space.inodes, ..Self::default() }
    }
}

impl Live {
    pub(super) fn admit(&mut self, Need { growth, bytes, is_freeing }: Need) -> Result<()> {
        self.check_working()?;
        let (room, used) = (self.draft.room(), self.promises.used);
        let (capacity, headroom) = (room.limits.capacity, room.limits.headroom);
        let unwritten = self.dirty_bytes as u64
            + self.dirty.len() as u64 * u64::from(room.limits.overhead + room.limits.granule)
            + bytes;
        let ceiling = capacity + if is_freeing { headroom / 2 } else { headroom / 8 };
        // A lone removal is always let through, or a vault that others overfilled could not be emptied.
        let is_lone = is_freeing && self.changed_since.is_none() && bytes == 0;
        let fits = (growth == 0 || used + self.promises.growth + growth <= capacity)
            && used + room.uncommitted + unwritten <= ceiling
            && unwritten < room.for_data;
        if !fits && !is_lone {
            fail!(Full, "the vault is full");
        }
        if self.promises.on_disk < bytes {
            let free = self.setup.backing.free_on_disk().saturating_sub(DISK_RESERVE + unwritten);
            if free == 0 && !is_freeing {
                fail!(Full, "the disk that holds this device's journal is full");
            }
            self.promises.on_disk = bytes + (free / 4).min(DISK_STEP);
        }
        self.promises.on_disk -= bytes;
        self.promises.growth += growth;
        Ok(())
    }

    /// Fails unless the files could grow by this much.
    pub fn check_free_space(&self, bytes: u64) -> Result<()> {
        let (capacity, used, _) = self.usage();
        if bytes > capacity.saturating_sub(used) {
            fail!(Full, "the vault is full")
        } else {
            Ok(())
        }
    }

    /// Commits if only that can tell how much is used.
    pub fn recount(&mut self) -> Result<()> {
        if self.promises.has_freed && self.failure.is_none() { self.commit() } else { Ok(()) }
    }

    /// The capacity, what is used of it, and the number of inodes.
    pub fn usage(&self) -> (u64, u64, u64) {
        (
            self.draft.room().limits.capacity,
            self.promises.used + self.promises.growth,
            self.promises.inodes,
        )
    }
}
