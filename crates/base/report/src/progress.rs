//! How long work reports on itself, and learns that it should stop.

/// A part of a long operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Looking for what changed.
    Scanning,
    /// Reading files into the vault.
    Storing,
    /// Writing to the storage that the other side sees.
    Publishing,
    /// Writing files out of the vault.
    Restoring,
    /// Verifying what is stored.
    Checking,
    /// Doing the share of a remote vault's merges that this client's accesses owe.
    Merging,
    /// Moving a split vault's blocks to fresh places, under fresh keys.
    Rebuilding,
}

/// Watches long operations. It is called from several threads.
pub trait Progress: Send + Sync {
    /// A stage starts. Its length is in bytes, where that is known.
    fn begin(&self, _stage: Stage, _total_bytes: Option<u64>) {}

    /// The current stage has handled this many more bytes.
    fn advance(&self, _bytes: u64) {}

    /// Something that the user should know, and that is not an error.
    fn notice(&self, _message: &str) {}

    /// Return `true` to end the operation at its next safe point.
    fn should_stop(&self) -> bool {
        false
    }
}

/// Ignores all progress.
pub struct Silent;

impl Progress for Silent {}
