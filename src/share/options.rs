//! Joining a service, and finding this device's account again.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caligo_crypto::{MasterKey, Stretching};
use caligo_host::{Disk, RealDisk};
use caligo_report::{Context, ErrorKind, Progress, Result, Silent, error, fail, show_path};
use caligo_share::{Account as Engine, Device, ServiceLocation};
use zeroize::Zeroizing;

use super::Account;
use super::key_file::{KeyFile, as_recovery_key};
use crate::home::{Home, lock_file};
use crate::pace::Pace;

const KEY: &str = "key";
/// The key of a join that has not finished. Its user has not seen it, nor stored anything with it.
const JOINING: &str = "joining";
const MEMORY: &str = "account";
const LOCK_CHECK: Duration = Duration::from_millis(50);

/// How to join a service or open an [`Account`].
#[derive(Clone)]
#[must_use]
pub struct Options {
    home: Option<PathBuf>,
    progress: Arc<dyn Progress>,
    passphrase: Option<Zeroizing<String>>,
    proxy: Option<String>,
    pub(crate) stretching: Stretching,
    /// For each command by itself. A drip on this device overrides it.
    pub(crate) pace: Option<Pace>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            home: None,
            progress: Arc::new(Silent),
            passphrase: None,
            proxy: std::env::var_os("CALIGO_PROXY").map(|it| it.to_string_lossy().into()),
            stretching: Stretching::DEFAULT,
            pace: None,
        }
    }
}

impl Options {
    /// The same choices as the command line makes, with the proxy that `CALIGO_PROXY` names.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the account in `folder`, in place of `CALIGO_HOME` or the XDG folders.
    pub fn home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Reports long work and warnings to `progress`, which can also stop the work.
    pub fn progress(self, progress: Arc<dyn Progress>) -> Self {
        Self { progress, ..self }
    }

    /// Locks the key that joining or restoring leaves on this device, and opens a locked one.
    pub fn passphrase(self, passphrase: &str) -> Self {
        Self { passphrase: Some(Zeroizing::new(passphrase.into())), ..self }
    }

    /// Sends everything through this SOCKS5 proxy, name lookups too. The device keeps to it until
    /// it is given another, or `none`.
    pub fn proxy(self, address: &str) -> Self {
        Self { proxy: Some(address.into()), ..self }
    }

    /// Opens an account with `service`, the line that its second server prints. A device that has
    /// one there already keeps it, and notes the line's addresses.
    pub fn join(&self, service: &str, invitation: Option<&str>) -> Result<Account> {
        self.keep_proxy()?;
        let (location, invitation): (ServiceLocation, _) =
            (service.parse()?, invitation.map(str::parse).transpose()?);
        let (device, _lock) = (self.device()?, self.lock()?);
        self.check_no_drip()?;
        let (key, joining) = (self.path(KEY)?, self.path(JOINING)?);
        let kept = KeyFile::load(&key)?.map(|it| it.unlock(self.secret())).transpose()?;
        let known = match (&kept, KeyFile::load(&joining)) {
            (None, Ok(Some(unfinished))) => {
                Some(unfinished.unlock(self.secret()).context(|| {
                    format!(
                        "an earlier join did not finish; give the same passphrase, or remove {}",
                        show_path(&joining)
                    )
                })?)
            }
            _ => kept.clone(),
        };
        let master = known.clone().unwrap_or_else(MasterKey::generate);
        if kept.is_none() {
            self.set_aside_foreign_memory(&master)?;
            KeyFile::new(&master, self.secret(), self.stretching)?.save(&joining)?;
        }
        let found =
            known.map(|it| Engine::restore(device.clone(), it, location.clone())).transpose()?;
        if found.flatten().is_none() {
            Engine::join(device, master.clone(), location, invitation)?;
        }
        if kept.is_none() {
            let folder = self.folder()?;
            fs::rename(joining, &key)
                .and_then(|()| RealDisk.sync_dir(&folder))
                .context(|| show_path(&key))?;
        }
        Ok(Account::new(self.clone(), master))
    }

    /// Brings an account to this device. On one that has it, this sets or removes the passphrase.
    pub fn restore(&self, service: &str, recovery_key: &str) -> Result<Account> {
        self.keep_proxy()?;
        let location = service.parse()?;
        let master = as_recovery_key(recovery_key)?.ok_or_else(|| {
            error!(WrongPassphrase, "that is not a recovery key, which `caligo share join` printed")
        })?;
        let (device, _lock, key) = (self.device()?, self.lock()?, self.path(KEY)?);
        self.check_no_drip()?;
        let key_file = KeyFile::new(&master, self.secret(), self.stretching)?;
        match KeyFile::load(&key)? {
            Some(kept) if !kept.holds(&master) => fail!(
                Exists,
                "this device has another account; set CALIGO_HOME to another folder for a second one"
            ),
            Some(_) => {}
            None => self.set_aside_foreign_memory(&master)?,
        }
        if Engine::restore(device, master.clone(), location)?.is_none() {
            fail!(WrongPassphrase, "this service has no account for that recovery key");
        }
        key_file.save(&key).map(|()| Account::new(self.clone(), master))
    }

    /// The account that this device has joined or restored. Nothing is sent.
    pub fn open(&self) -> Result<Account> {
        self.keep_proxy()?;
        let missing = || {
            error!(
                NotFound,
                "this device has no account; run `caligo share join SERVICE`, or `caligo share restore SERVICE`"
            )
        };
        let master = KeyFile::load(&self.path(KEY)?)?.ok_or_else(missing)?.unlock(self.secret())?;
        Ok(Account::new(self.clone(), master))
    }

    /// Comes before all that can fail, since the user may leave the proxy out of the next try.
    pub(crate) fn keep_proxy(&self) -> Result<()> {
        let (device, folder) = (self.device()?, self.folder()?);
        if device.proxy.is_some() {
            RealDisk.create_dirs(&folder).context(|| show_path(&folder))?;
            device.settle_proxy()?;
        }
        Ok(())
    }

    /// `None` if this device has no key.
    pub(crate) fn is_locked(&self) -> Result<Option<bool>> {
        Ok(KeyFile::load(&self.path(KEY)?)?.map(|it| it.is_locked()))
    }

    pub(crate) fn folder(&self) -> Result<PathBuf> {
        Ok(Home::find(self.home.as_deref())?.data.join("share"))
    }

    pub(super) fn path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder()?.join(name))
    }

    fn secret(&self) -> Option<&str> {
        self.passphrase.as_deref().map(String::as_str)
    }

    pub(super) fn device(&self) -> Result<Device> {
        let choose =
            |it: &str| (!it.trim().eq_ignore_ascii_case("none")).then(|| it.parse()).transpose();
        Ok(Device {
            disk: Arc::new(RealDisk),
            file: self.path(MEMORY)?,
            progress: self.progress.clone(),
            proxy: self.proxy.as_deref().map(choose).transpose()?,
        })
    }

    /// What a device remembers under a key that it no longer has.
    fn set_aside_foreign_memory(&self, master: &MasterKey) -> Result<()> {
        let device = Device { proxy: None, ..self.device()? };
        let file = device.file.clone();
        match Engine::open(device, master.clone()) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                fs::rename(&file, file.with_extension("old")).context(|| show_path(&file))
            }
            opened => opened.map(drop),
        }
    }

    /// Waits for this device's other commands.
    pub(super) fn lock(&self) -> Result<File> {
        let (lock, mut has_told) = (lock_file(&self.folder()?)?, false);
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(cause)) => return Err(cause.into()),
                Err(TryLockError::WouldBlock) if self.progress.should_stop() => {
                    fail!(Interrupted, "stopped; nothing was changed")
                }
                Err(TryLockError::WouldBlock) if has_told => std::thread::sleep(LOCK_CHECK),
                Err(TryLockError::WouldBlock) => {
                    self.progress.notice("waiting for another command that is using this account");
                    has_told = true;
                }
            }
        }
    }
}
