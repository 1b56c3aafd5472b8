//! The master key, sealed under one passphrase.

use caligo_crypto::{MasterKey, Passphrase, Stretching, hex, random};
use caligo_report::{Result, error, fail};
use serde::{Deserialize, Serialize};

use super::describe;

const MAX_LABEL_LEN: usize = 64;
/// Notes are padded to this, so that a label's length does not show.
const NOTE_LEN: usize = MAX_LABEL_LEN + 16;

/// How users name a slot: the first digits of its salt.
pub type KeyId = String;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySlot {
    salt: [u8; 16],
    pub stretching: Stretching,
    wrapped_key: Vec<u8>,
    sealed_note: Vec<u8>,
}

/// What only those who can open the vault learn of a slot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Note {
    pub label: String,
    /// In seconds since 1970.
    pub created: u64,
    pub is_key_file: bool,
}

impl KeySlot {
    pub fn new(
        master: &MasterKey,
        passphrase: &str,
        stretching: Stretching,
        note: &Note,
    ) -> Result<Self> {
        if passphrase.is_empty() {
            fail!(Invalid, "a passphrase cannot be empty");
        }
        if MasterKey::from_recovery_key(passphrase).is_some() {
            fail!(Invalid, "a recovery key cannot be used as a new passphrase");
        }
        if note.label.len() > MAX_LABEL_LEN {
            fail!(Invalid, "a key's label has at most {MAX_LABEL_LEN} bytes");
        }
        let salt = random();
        let key = Passphrase::new(passphrase).stretch(&salt, stretching).ok_or_else(|| {
            let (least, most) = (describe(Stretching::MIN), describe(Stretching::MAX));
            error!(Invalid, "the cost of a passphrase must be from {least} to {most}")
        })?;
        let mut padded = postcard::to_stdvec(note).expect("a note encodes");
        padded.resize(NOTE_LEN, 0);
        Ok(Self {
            salt,
            stretching,
            wrapped_key: master.wrap(&key, &salt),
            sealed_note: master.seal_key("key note").seal(&salt, &padded),
        })
    }

    pub fn id(&self) -> KeyId {
        hex(&self.salt[..4])
    }

    pub fn open(&self, passphrase: &Passphrase) -> Option<MasterKey> {
        let key = passphrase.stretch(&self.salt, self.stretching)?;
        MasterKey::unwrap(&key, &self.salt, &self.wrapped_key).ok()
    }

    pub fn note(&self, master: &MasterKey) -> Note {
        let padded = master.seal_key("key note").open(&self.salt, &self.sealed_note);
        padded.ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }
}
