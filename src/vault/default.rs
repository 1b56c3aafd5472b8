//! The vault that is used when none is named. A generated key file opens it.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use caligo_crypto::{Stretching, hex, random, unique_name};
use caligo_host::{Disk, RealDisk, unless_missing};
use caligo_report::{Context, ErrorKind, Result, fail, show_path};
use zeroize::Zeroizing;

use super::keys::Key;
use super::{Locked, Options, Vault};
use crate::header::Note;
use crate::home::{Home, lock_file, resolved};

const KEY_FILE: &str = "vault.key";
/// Where it was moved to.
pub(super) const LOCATION_FILE: &str = "location";
const MAX_FILE_LEN: usize = 16 << 10;

pub struct DefaultVault {
    home: Home,
    options: Options,
    folder: PathBuf,
    was_moved: bool,
}

fn first_folder(home: &Home) -> Result<PathBuf> {
    resolved(&home.data.join("vault"))
}

fn read(home: &Home, name: &str) -> Result<Option<Vec<u8>>> {
    let path = home.data.join(name);
    RealDisk.read(&path, MAX_FILE_LEN).context(|| show_path(&path))
}

pub(super) fn write(home: &Home, name: &str, bytes: &[u8]) -> Result<()> {
    let path = home.data.join(name);
    RealDisk.replace(&path, bytes).context(|| show_path(&path))
}

pub(super) fn read_path(home: &Home, name: &str) -> Result<Option<PathBuf>> {
    Ok(read(home, name)?.map(|bytes| OsString::from_vec(bytes).into()))
}

impl DefaultVault {
    pub fn find(options: &Options) -> Result<Self> {
        let home = Home::find(options.home.as_deref())?;
        let moved = read_path(&home, LOCATION_FILE)?;
        let was_moved = moved.is_some();
        let folder = moved.map_or_else(|| first_folder(&home), Ok)?;
        Ok(Self { home, options: options.clone(), folder, was_moved })
    }

    pub fn key_file(&self) -> PathBuf {
        self.home.data.join(KEY_FILE)
    }

    fn key(&self) -> Result<Option<Zeroizing<String>>> {
        let bytes = read(&self.home, KEY_FILE)?.map(Zeroizing::new);
        Ok(bytes.map(|bytes| Zeroizing::new(String::from_utf8_lossy(&bytes).trim().into())))
    }

    pub fn locked(&self) -> Result<Locked> {
        let locked = Locked::at(&self.folder, &self.options)?;
        if self.was_moved && !locked.holds_vault() {
            fail!(
                NotFound,
                "the default vault was moved to {}, and is not there now; bring it back, or delete {} to start a new one",
                show_path(&self.folder),
                show_path(&self.home.data.join(LOCATION_FILE))
            );
        }
        Ok(locked)
    }

    /// `None` if it exists already.
    pub fn create(&self) -> Result<Option<Vault>> {
        let lock = lock_file(&self.home.data)?;
        lock.lock()?;
        if self.locked()?.holds_vault() {
            return Ok(None);
        }
        // A key file that was left here may be all that opens a vault that was carried off. It
        // is used again, and a copy stays when this vault is done with it.
        let key = match self.key()?.filter(|key| key.len() >= 64) {
            Some(key) => {
                write(&self.home, &format!("{KEY_FILE}.{}", unique_name()), key.as_bytes())
                    .map(|()| key)?
            }
            None => {
                let key = Zeroizing::new(hex(&random::<32>()));
                write(&self.home, KEY_FILE, key.as_bytes()).map(|()| key)?
            }
        };
        // 256 random bits need no stretching.
        let options = Options { stretching: Stretching::MIN, ..self.options.clone() };
        let note = Note { label: "key file".into(), is_key_file: true, ..Note::default() };
        let vault = Locked::at(&self.folder, &options)?.create(&key, note)?;
        Ok(Some(Vault { is_default: true, options: self.options.clone(), ..vault }))
    }

    /// Asks for a passphrase only if the key file does not open it.
    pub fn open(&self, ask: impl FnOnce() -> Result<Zeroizing<String>>) -> Result<Vault> {
        let locked = self.locked()?;
        if !locked.holds_vault() {
            fail!(
                NotFound,
                "there is no vault yet: `caligo put FOLDER` creates the default one, and `--vault` names another"
            );
        }
        let opened = match self.key()?.map(|key| locked.unlock(&key)) {
            Some(Ok(vault)) => Ok(vault),
            Some(Err(cause)) if cause.kind() != ErrorKind::WrongPassphrase => {
                self.locked()?.unlock(&ask().map_err(|_| cause)?)
            }
            _ => {
                let subject =
                    || format!("{} does not open the default vault", show_path(&self.key_file()));
                self.locked()?.unlock(&ask().context(subject)?)
            }
        };
        opened.map(|vault| Vault { is_default: true, ..vault })
    }
}

impl Vault {
    /// Whether no other device can have this vault.
    pub(super) fn is_unmoved_default(&self) -> Result<bool> {
        Ok(self.is_default && self.local_folder() == Some(&first_folder(&self.home)?))
    }

    /// Deletes the key file if it is what opened this vault, and its key has been removed.
    pub(super) fn forget_unused_key_file(&self, removed: &Key) -> Result<()> {
        if self.is_default && removed.is_current && removed.note.is_key_file {
            unless_missing(fs::remove_file(self.home.data.join(KEY_FILE)))?;
        }
        Ok(())
    }
}
