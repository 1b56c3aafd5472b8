//! The choices that are made when a vault is created or opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_cluster::Measurement;
use caligo_crypto::Stretching;
use caligo_remote::{DEFAULT_MEMORY, MIN_MEMORY};
use caligo_report::{Progress, Result, Silent};
use caligo_store::Connecting;
use caligo_sync::{Reading, Wishes};

use super::{Locked, Vault};
use crate::header::Note;
use crate::pace::Pace;

/// Where a vault lives, and so what it can hide.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// In a folder that a sync client carries. It hides what is written. How much and when are
    /// hidden only while `caligo drip` or `caligo mount` runs on this device.
    Sync,
    /// On storage that sees every request, shared by any number of devices. It hides which blocks
    /// are read or written.
    Remote,
    /// On two servers that do not work together, for one device at a time. It hides the same, at
    /// little more than twice plain traffic.
    Split,
    /// On `caligo serve cluster`, for a service with heavy load. It hides which keys are read or
    /// written from the network, and from storage that lacks the nodes' key file. This library
    /// does not check a node's attestation.
    Cluster,
}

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
    pub(crate) memory: u64,
    pub(crate) aws_network_credentials: bool,
    pub(crate) mode: Option<Mode>,
    pub(crate) wishes: Wishes,
    pub(crate) period: Option<u64>,
    pub(crate) shards: Option<u64>,
    pub(crate) measurement: Option<Measurement>,
    pub(crate) stretching: Stretching,
    pub(crate) pace: Option<Pace>,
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
            memory: DEFAULT_MEMORY,
            aws_network_credentials: false,
            mode: None,
            wishes: Wishes::default(),
            period: None,
            shards: None,
            measurement: None,
            stretching: Stretching::DEFAULT,
            pace: None,
        }
    }
}

impl Options {
    /// The command line's defaults. Of its `CALIGO_` variables, only `CALIGO_HOME` is read.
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

    /// What a new vault can store, in bytes. The usual is 1 GiB, and on a cluster 64 MiB.
    pub fn capacity(mut self, bytes: u64) -> Self {
        self.wishes.capacity = Some(bytes);
        self
    }

    /// The mode of a new vault. The usual is [`Mode::Sync`] in a folder, [`Mode::Split`] on two
    /// servers, [`Mode::Cluster`] on a cluster, and else [`Mode::Remote`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// What a remote vault's merges and indexes may take, in bytes. The usual is 256 MiB, and the
    /// least 16 MiB. A new vault is laid out for clients with this much.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes.max(MIN_MEMORY), ..self }
    }

    /// Lets S3 credentials be fetched from an instance, container or identity service.
    pub fn aws_network_credentials(self, aws_network_credentials: bool) -> Self {
        Self { aws_network_credentials, ..self }
    }

    /// Creates a vault at `location`. In sync mode, this device becomes its writer.
    pub fn create(&self, location: impl AsRef<Path>, passphrase: &str) -> Result<Vault> {
        Locked::at(location.as_ref(), self)?.create(passphrase, Note::default())
    }

    /// Opens the vault at `location` with a passphrase or its recovery key.
    pub fn open(&self, location: impl AsRef<Path>, passphrase: &str) -> Result<Vault> {
        Locked::at(location.as_ref(), self)?.unlock(passphrase)
    }

    pub(crate) fn connecting(&self) -> Connecting {
        let (network_credentials, progress) = (self.aws_network_credentials, self.progress.clone());
        Connecting { network_credentials, progress, ..Connecting::default() }
    }
}
