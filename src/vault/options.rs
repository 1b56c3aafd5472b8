//! The choices that are made when a vault is created or opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_crypto::Stretching;
use caligo_report::{Progress, Result, Silent};
use caligo_sync::{Reading, Wishes};

use super::{Locked, Vault};
use crate::header::Note;

/// How to create or open a [`Vault`].
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) home: Option<PathBuf>,
    pub(crate) progress: Arc<dyn Progress>,
    pub(crate) queue: bool,
    pub(crate) reading: Reading,
    pub(crate) journal_limit: u64,
    pub(crate) device_name: Option<String>,
    pub(crate) wishes: Wishes,
    pub(crate) stretching: Stretching,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            home: None,
            progress: Arc::new(Silent),
            queue: false,
            reading: Reading::Current,
            journal_limit: 4 << 30,
            device_name: None,
            wishes: Wishes::default(),
            stretching: Stretching::DEFAULT,
        }
    }
}

impl Options {
    /// The same choices as the command line makes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps this device's state in `folder`, in place of `CALIGO_HOME` or the XDG folders.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Reports long work and warnings to `progress`, which can also stop the work.
    pub fn progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// Leaves changes in this device's journal, for `caligo drip` to publish at its steady rate.
    ///
    /// Otherwise each change is published at once, unless a drip is running. That shows the
    /// provider when it was made, and roughly how large it is.
    pub fn queue(self, queue: bool) -> Self {
        Self { queue, ..self }
    }

    /// What a new vault can store, in bytes. The usual is 1 GiB.
    pub fn capacity(mut self, bytes: u64) -> Self {
        self.wishes.capacity = Some(bytes);
        self
    }

    /// Creates a vault in `folder`, and makes this device its writer.
    pub fn create(&self, folder: impl AsRef<Path>, passphrase: &str) -> Result<Vault> {
        Locked::at(folder.as_ref(), self)?.create(passphrase, Note::default())
    }

    /// Opens the vault in `folder` with a passphrase or its recovery key.
    pub fn open(&self, folder: impl AsRef<Path>, passphrase: &str) -> Result<Vault> {
        Locked::at(folder.as_ref(), self)?.unlock(passphrase)
    }
}
