//! An account's key on this device, under a passphrase if one was given.

use std::path::Path;

use caligo_crypto::{MasterKey, Passphrase, Stretching, file_body, frame_file, is_other_version};
use caligo_host::{Disk, RealDisk};
use caligo_report::{Context, Result, error, fail, show_path};
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

use crate::header::{KeySlot, Note};

const MAGIC: &[u8] = b"caligo share key 1\n";
const MAX_LEN: usize = 4096;

#[derive(Serialize, Deserialize)]
pub enum KeyFile {
    Plain { recovery_key: String },
    Locked { slot: KeySlot, fingerprint: [u8; 32] },
}

fn fingerprint_of(master: &MasterKey) -> [u8; 32] {
    master.prf_key("share key file").digest(&[])
}

/// `None` for an ordinary passphrase.
pub fn as_recovery_key(typed: &str) -> Result<Option<MasterKey>> {
    match MasterKey::from_recovery_key(typed) {
        None if MasterKey::resembles_recovery_key(typed) => {
            fail!(WrongPassphrase, "this recovery key has a typing error")
        }
        key => Ok(key),
    }
}

impl KeyFile {
    pub fn new(
        master: &MasterKey,
        passphrase: Option<&str>,
        stretching: Stretching,
    ) -> Result<Self> {
        Ok(match passphrase {
            None => Self::Plain { recovery_key: master.to_recovery_key().as_str().into() },
            Some(passphrase) => Self::Locked {
                slot: KeySlot::new(master, passphrase, stretching, &Note::default())?,
                fingerprint: fingerprint_of(master),
            },
        })
    }

    pub fn load(path: &Path) -> Result<Option<Self>> {
        let Some(bytes) =
            RealDisk.read(path, MAX_LEN).context(|| show_path(path))?.map(Zeroizing::new)
        else {
            return Ok(None);
        };
        if is_other_version(MAGIC, &bytes) {
            fail!(Unsupported, "a newer Caligo wrote {}; upgrade", show_path(path));
        }
        let decode = || postcard::from_bytes(file_body(MAGIC, &bytes)?).ok();
        let damaged = || {
            error!(
                Damaged,
                "{} is damaged; move it away, and run `caligo share restore` with the recovery key",
                show_path(path)
            )
        };
        decode().map(Some).ok_or_else(damaged)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let fields = Zeroizing::new(postcard::to_stdvec(self).expect("a key file encodes"));
        RealDisk.replace(path, &frame_file(MAGIC, &fields)).context(|| show_path(path))
    }

    pub fn is_locked(&self) -> bool {
        matches!(self, Self::Locked { .. })
    }

    pub fn holds(&self, master: &MasterKey) -> bool {
        match self {
            Self::Plain { recovery_key } => *recovery_key == *master.to_recovery_key(),
            Self::Locked { fingerprint, .. } => *fingerprint == fingerprint_of(master),
        }
    }

    /// A plain one ignores `passphrase`, which may be meant for a vault.
    pub fn unlock(&self, passphrase: Option<&str>) -> Result<MasterKey> {
        let master = match (self, passphrase) {
            (Self::Plain { recovery_key }, _) => MasterKey::from_recovery_key(recovery_key),
            (Self::Locked { .. }, None) => {
                fail!(WrongPassphrase, "this device's account needs its passphrase or recovery key")
            }
            (Self::Locked { slot, .. }, Some(typed)) => match slot.open(&Passphrase::new(typed)) {
                None => as_recovery_key(typed)?.filter(|it| self.holds(it)),
                opened => opened,
            },
        };
        master.ok_or_else(|| error!(WrongPassphrase, "wrong passphrase for this device's account"))
    }
}

impl Drop for KeyFile {
    fn drop(&mut self) {
        if let Self::Plain { recovery_key } = self {
            recovery_key.zeroize();
        }
    }
}
