//! A vault's file tree as a folder. It speaks only to the tree, so it serves every engine.
//!
//! - [`Live`] holds the changes since the last commit, and knows nothing of FUSE.
//! - An `fsync` appends those changes to a sealed log. A commit makes the log void.
//! - What a write was promised room for, a commit can store.
//! - A file that somebody else changes becomes a new node for the kernel, so that no cache of the
//!   old content is ever mixed with the new.

mod kernel;
mod live;
mod mountpoint;
mod session;

use caligo_report::Result;

pub use live::{FRESH_FOR, Live, News, Piece, Replace, Setup};
pub use mountpoint::Mountpoint;
pub use session::{Handle, Mount, Source};

/// Where a vault's records are, and who else changes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// On this device, which alone writes. A look at the tree costs nothing.
    Local,
    /// Far away, and other devices write too. So the mount fetches in batches, looks only when a
    /// program asks, commits for an `fsync`, and holds nothing while it is idle.
    Shared,
}

/// What a writing mount needs of the engine besides its records.
pub trait Backing: Send + Sync {
    /// Makes the engine's writes so far survive a power cut.
    fn flush(&self) -> Result<()>;

    /// Whether the engine can take more data without waiting.
    fn has_room(&self) -> bool;

    /// Returns once the engine has room. No lock is held meanwhile.
    fn wait_for_room(&self) -> Result<()>;

    /// How much more this device's disk can take for the engine.
    fn free_on_disk(&self) -> u64;
}

/// How a read-only mount learns of changes.
pub trait Arrivals: Send + Sync {
    /// Takes in what has arrived, and says whether there may have been anything. It is called often.
    fn take_in(&self) -> Result<bool>;
}
