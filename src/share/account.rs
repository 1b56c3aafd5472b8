//! What can be done with an account.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use caligo_crypto::MasterKey;
use caligo_report::{Context, Result, error, escape, fail, show_path};
use caligo_share::{Account as Engine, Device, Source};

use super::bundle::{Bundle, Content};
use super::pack::{pack, pack_bytes};
use super::unpack::{check_free, unpack};
use super::{Anonym, Drip, Listed, Options, Permission, Space};
use crate::home::resolved;
use crate::pace::Pace;

/// A user's files on a service, and those that others have sent.
///
/// A file that came through the anonym `LABEL` is named `LABEL/NAME`. Calls from several threads or
/// processes of one device take turns.
pub struct Account {
    options: Options,
    master: MasterKey,
}

impl Account {
    pub(super) fn new(options: Options, master: MasterKey) -> Self {
        Self { options, master }
    }

    fn engine(&self, device: Device) -> Result<Engine> {
        let missing = || {
            error!(
                NotFound,
                "this device has its key, but not the service's location; run `caligo share join SERVICE` again"
            )
        };
        Engine::open(device, self.master.clone())?.ok_or_else(missing)
    }

    /// Only for looking: it holds no lock.
    pub(crate) fn remembered(&self) -> Result<Engine> {
        self.engine(Device { proxy: None, ..self.options.device()? })
    }

    pub(crate) fn in_turn<T>(&self, work: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let _lock = self.options.lock()?;
        self.options.at_its_pace(self.engine(self.options.device()?)?, work)
    }

    /// Paces this device until the guard is dropped. A thread sends a dummy at each tick, and every
    /// call on the account, from any process, takes the place of dummies instead of adding requests.
    ///
    /// Sending, telling recipients of new keys and fetching the inbox each wait for a mail tick. Those
    /// are the service's inbox interval apart, or more. A tick is skipped if the last is not over.
    pub(crate) fn paced(&self, pace: Pace) -> Result<Drip> {
        let _lock = self.options.lock()?;
        self.options.start_drip(&self.engine(self.options.device()?)?, pace)
    }

    /// What restores the account on another device. Whoever has it has the account.
    pub fn recovery_key(&self) -> String {
        self.master.to_recovery_key().as_str().into()
    }

    /// A new address to give to someone. Nothing is sent.
    pub fn anonym(&self, label: &str) -> Result<Anonym> {
        self.remembered()?.anonym(label).map(Anonym)
    }

    /// The account's own files and those it has received, by name.
    pub fn list(&self) -> Result<Vec<Listed>> {
        self.in_turn(|it| it.refresh().map(|()| it.list().into_iter().map(Listed::of).collect()))
    }

    /// As of this device's last request. Nothing is sent.
    pub fn list_offline(&self) -> Result<Vec<Listed>> {
        Ok(self.remembered()?.list().into_iter().map(Listed::of).collect())
    }

    /// As of this device's last request. Nothing is sent.
    pub fn space(&self) -> Result<Space> {
        let caligo_share::Space { quota, used, largest_file } = self.remembered()?.space();
        Ok(Space { quota, used, largest_file })
    }

    /// Stores a file or folder as `name`, in place of what that held.
    pub fn put(&self, path: impl AsRef<Path>, name: impl AsRef<OsStr>) -> Result<()> {
        self.put_path(path.as_ref(), name.as_ref(), None, false)
    }

    pub(crate) fn put_path(
        &self,
        path: &Path,
        name: &OsStr,
        reserve: Option<u64>,
        is_name_implied: bool,
    ) -> Result<()> {
        let (whole, keys) = (resolved(path)?, resolved(&self.options.folder()?)?);
        if keys.starts_with(&whole) || whole.starts_with(&keys) {
            fail!(
                Invalid,
                "{} holds this account's key, which must not be shared",
                show_path(path)
            );
        }
        let bundle = pack(path, self.space()?.largest_file)?;
        let source = Source { path: whole.as_os_str().as_bytes(), is_name_implied };
        self.in_turn(|it| it.put_from(source, name.as_bytes(), &bundle.0, reserve))
    }

    /// Stores all that `source` gives as the file `name`.
    pub fn write(&self, name: impl AsRef<OsStr>, source: impl Read) -> Result<()> {
        let bundle = pack_bytes(source, self.space()?.largest_file)?;
        self.in_turn(|it| it.put(name.as_ref().as_bytes(), &bundle.0, None))
    }

    /// Makes `destination` a copy of `name`, and returns its path. A file goes into a folder that
    /// exists. `force` replaces a file; a folder is never merged into another.
    pub fn get(
        &self,
        name: impl AsRef<OsStr>,
        destination: impl AsRef<Path>,
        force: bool,
    ) -> Result<PathBuf> {
        let (name, destination) = (name.as_ref(), destination.as_ref());
        check_free(destination, force)?;
        let bundle = self.in_turn(|it| {
            let bundle = Bundle(it.get(name.as_bytes())?);
            if it.is_shared(name.as_bytes()) {
                bundle.tamed().context(|| escape(name.as_bytes()))
            } else {
                Ok(bundle)
            }
        })?;
        let items = bundle.items().context(|| escape(name.as_bytes()))?;
        unpack(&items, destination, Path::new(name).file_name().unwrap_or(name), force)
    }

    /// Gives the file `name` to `sink`, once all of it has verified. Returns its length.
    pub fn read(&self, name: impl AsRef<OsStr>, mut sink: impl Write) -> Result<u64> {
        let name = name.as_ref().as_bytes();
        let bundle = Bundle(self.in_turn(|it| it.get(name))?);
        match bundle.items().context(|| escape(name))?[0].content {
            Content::File { bytes, .. } => {
                Ok(sink.write_all(bytes).map(|()| bytes.len() as u64)?)
            }
            _ => fail!(IsADirectory, "{} is a folder", escape(name)),
        }
    }

    /// Removes an own file, which ends all access to it, or forgets a received one. `LABEL/` forgets
    /// all that came through that label.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> Result<()> {
        self.in_turn(|it| it.remove(name.as_ref().as_bytes()))
    }

    /// Lets `to` use an own file. Allowing less than before revokes the rest.
    pub fn send(&self, name: impl AsRef<OsStr>, to: &Anonym, allow: Permission) -> Result<()> {
        self.in_turn(|it| it.send(name.as_ref().as_bytes(), &to.0, allow.for_engine()))
    }

    /// Ends the access of `to`. The others get new keys through the inbox; returns how many they are.
    pub fn revoke(&self, name: impl AsRef<OsStr>, to: &Anonym) -> Result<usize> {
        self.in_turn(|it| it.revoke(name.as_ref().as_bytes(), &to.0))
    }

    /// Fetches the inbox. Returns the files that are new, or that have new keys.
    pub fn inbox(&self) -> Result<Vec<Listed>> {
        self.in_turn(|it| {
            let news = HashSet::<_>::from_iter(it.inbox()?);
            Ok(it
                .list()
                .into_iter()
                .filter(|file| news.contains(&file.name))
                .map(Listed::of)
                .collect())
        })
    }
}
