//! A vault: a header, its keys, an engine, and the file tree on top.

mod arrivals;
mod backing;
mod browse;
mod check;
mod cluster;
mod copy;
mod create;
mod default;
mod distant;
mod drip;
mod edit;
mod keys;
mod mount;
mod mount_log;
mod open;
mod options;
mod overlay;
mod paced;
mod relocate;
mod remote;
mod session;
mod shared;
mod split;
mod status;
mod transfer;
mod upkeep;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use caligo_crypto::MasterKey;
use caligo_files::VaultPath;
use caligo_report::Result;
use caligo_store::{Location, Store};
use parking_lot::Mutex;

use crate::header::{self, Header, KeyId};
use crate::home::Home;
pub use browse::{Entry, EntryKind, Snapshot};
pub(crate) use check::{Problem, Repair};
pub(crate) use cluster::ClusterStatus;
pub(crate) use default::DefaultVault;
pub(crate) use drip::Drip;
pub use edit::Committed;
pub(crate) use mount::Mounting;
pub(crate) use open::Locked;
pub use options::{Mode, Options};
pub(crate) use status::{EngineStatus, Status, SyncStatus};
pub use transfer::{GetOptions, GetReport, PutOptions, PutReport};

/// An unlocked vault.
///
/// Each call sees the newest state that has reached this device, and each change is one atomic
/// commit. Any number of threads and processes may use a vault at once. Paths in a vault start at
/// its top folder, with or without a first `/`.
pub struct Vault {
    location: Location,
    store: Arc<dyn Store>,
    home: Home,
    options: Options,
    master: MasterKey,
    header: Header,
    /// `None` if the recovery key opened it.
    opened_by: Option<KeyId>,
    /// The default vault grows by itself.
    is_default: bool,
    reading: session::ReadingCache,
    client: shared::ClientCache,
    /// Whether a pace was running when it was opened.
    was_paced: bool,
    keeper: Mutex<Option<paced::Keeper>>,
    told_cost: Once,
}

impl Vault {
    /// Creates a vault at `location`, with the usual [`Options`].
    ///
    /// A location is a folder, `s3://BUCKET/PREFIX`, the line that `caligo serve store` or
    /// `caligo serve cluster` prints, or the lines of two `caligo serve split`, joined by a comma.
    pub fn create(location: impl AsRef<Path>, passphrase: &str) -> Result<Self> {
        Options::new().create(location, passphrase)
    }

    /// Opens the vault at `location` with a passphrase or its recovery key, and the usual [`Options`].
    pub fn open(location: impl AsRef<Path>, passphrase: &str) -> Result<Self> {
        Options::new().open(location, passphrase)
    }

    /// The key that opens this vault whatever its passphrases are. It never changes.
    pub fn recovery_key(&self) -> String {
        self.master.to_recovery_key().to_string()
    }

    pub(crate) fn location(&self) -> &Location {
        &self.location
    }

    pub(crate) fn mode(&self) -> header::Mode {
        self.header.mode
    }

    /// Unless the vault is across a network.
    fn local_folder(&self) -> Option<&Path> {
        folder_of(&self.location)
    }

    /// For a vault in `sync` mode.
    fn folder(&self) -> &Path {
        self.local_folder().expect("a sync vault is in a folder")
    }

    fn state_dir(&self) -> PathBuf {
        self.home.state_of(self.header.vault)
    }

    fn notice(&self, message: impl AsRef<str>) {
        self.options.progress.notice(message.as_ref());
    }
}

impl std::fmt::Debug for Vault {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Vault")
            .field("location", &self.location.to_string())
            .finish_non_exhaustive()
    }
}

fn folder_of(location: &Location) -> Option<&Path> {
    if let Location::Folder(folder) = location { Some(folder) } else { None }
}

fn vault_path(path: impl AsRef<Path>) -> Result<VaultPath> {
    VaultPath::parse(path.as_ref().as_os_str().as_encoded_bytes())
}
