//! A server's key and credential, and the folder that keeps them.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::signature::Ed25519KeyPair;
use caligo_crypto::{checksum, file_body, frame_file, random};
use caligo_host::{Disk, RealDisk};
use caligo_report::{Context, Result, error, fail, show_path};
use rustls::crypto::aws_lc_rs::sign::any_eddsa_type;
use rustls::sign::SigningKey;
use zeroize::Zeroizing;

use crate::Address;
use crate::address::Credential;

const MAGIC: &[u8; 16] = b"caligo server 1\n";
const MAX_FILE_LEN: usize = 4096;

/// What makes a server the same one after a restart.
pub struct Identity {
    pub(crate) key: Arc<dyn SigningKey>,
    pub(crate) credential: Credential,
    _lock: Option<File>,
}

impl Identity {
    /// An identity that is kept nowhere.
    pub fn random() -> Self {
        Self::from_secrets(&Zeroizing::new(random()), random())
    }

    /// The identity in `folder`, created if there is none. While the value lives, the folder is
    /// locked against other servers.
    pub fn claim(folder: &Path) -> Result<Self> {
        let lock = lock_folder(folder)?;
        let path = folder.join("identity");
        let identity = Self::load_or_create(&path).context(|| show_path(&path))?;
        Ok(Self { _lock: Some(lock), ..identity })
    }

    /// The address of a server with this identity.
    pub fn address(&self, host: &str, port: u16) -> Result<Address> {
        Address::new(host, port, checksum(&self.public_key()), self.credential)
    }

    pub(crate) fn public_key(&self) -> Vec<u8> {
        self.key.public_key().expect("an Ed25519 key has a public half").to_vec()
    }

    /// An identity that several servers can derive for themselves.
    pub fn from_secrets(seed: &[u8; 32], credential: Credential) -> Self {
        let pair = Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed");
        let encoded = pair.to_pkcs8v1().expect("a key can be encoded");
        let key = any_eddsa_type(&encoded.as_ref().into()).expect("the key was just made");
        Self { key, credential, _lock: None }
    }

    fn load_or_create(path: &Path) -> Result<Self> {
        let saved = match RealDisk.read(path, MAX_FILE_LEN)? {
            Some(saved) => Zeroizing::new(saved),
            None => {
                let saved = frame_file(MAGIC, &random::<48>());
                RealDisk.replace(path, &saved)?;
                saved
            }
        };
        Self::decode(&saved).ok_or_else(|| {
            error!(
                Damaged,
                "the server's identity is damaged; restore it, or delete it and give every client \
                 the new location"
            )
        })
    }

    fn decode(saved: &[u8]) -> Option<Self> {
        let (seed, credential) = file_body(MAGIC, saved)?.split_first_chunk()?;
        Some(Self::from_secrets(seed, credential.try_into().ok()?))
    }
}

/// Keeps other servers out of `folder` until the file is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    lock(folder).context(|| show_path(folder))
}

fn lock(folder: &Path) -> Result<File> {
    RealDisk.create_dirs(folder)?;
    let file =
        OpenOptions::new().append(true).create(true).mode(0o600).open(folder.join("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            fail!(NotNow, "another server is using this folder; stop it, or name another folder")
        }
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use caligo_report::ErrorKind;

    use super::*;

    #[test]
    fn an_identity_is_private_stable_locked_and_never_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let claim = || Identity::claim(dir.path()).and_then(|it| it.address("host", 1));
        let first = Identity::claim(dir.path()).unwrap();
        let address = first.address("host", 1).unwrap();
        assert_eq!(claim().unwrap_err().kind(), ErrorKind::NotNow);
        drop(first);
        assert_eq!(claim().unwrap(), address);

        let path = dir.path().join("identity");
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
        let mut saved = std::fs::read(&path).unwrap();
        saved[20] ^= 1;
        std::fs::write(&path, &saved).unwrap();
        assert_eq!(claim().unwrap_err().kind(), ErrorKind::Damaged);
        assert_eq!(std::fs::read(&path).unwrap(), saved);
    }
}
