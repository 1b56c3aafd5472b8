//! Vaults that any number of devices write at once, in `remote` and `cluster` mode. Every process
//! is a client of its own, and takes no lock, unless one keeps a pace for them all.

mod mount;
mod seat;

use std::sync::Arc;

use caligo_files::{Files, TreeReport};
use caligo_records::{Paced, Padded, Records};
use caligo_remote::RemoteEngine;
use caligo_report::{Progress, Result, Stage, fail};
use caligo_store::{Connecting, Store};
use caligo_sync::Reading;
use parking_lot::Mutex;

use super::Vault;
use super::check::Repaired;
use super::cluster::check_holds_files;
use super::open::open_store;
use super::writer::{Route, Writer};
use crate::header::Mode;
use crate::owner::{Claim, Guest, Hosted, Ownership, claim};
pub use seat::{CLIENTS, Seat};

pub type ClientCache = Mutex<Option<Arc<Client>>>;

/// The engine must end before its seat is free, so nothing may keep `files` for longer than this.
pub struct Client {
    pub files: Files,
    /// The engine, or the pace around it.
    pub records: Arc<dyn Hosted>,
    pub paced: Option<Arc<Paced>>,
    pub engine: Engine,
    /// A reader keeps what it reads from being freed, by a write.
    pub may_write: bool,
    progress: Arc<dyn Progress>,
}

pub enum Engine {
    Remote {
        engine: Arc<RemoteEngine>,
        _seat: Seat,
    },
    Cluster,
    /// In the process that keeps the pace.
    Elsewhere,
}

impl Engine {
    pub fn remote(&self) -> Result<&RemoteEngine> {
        let Self::Remote { engine, .. } = self else {
            fail!(Invalid, "this is for a vault in remote mode")
        };
        Ok(engine)
    }
}

impl Client {
    fn announce_merges(&self) {
        if self.engine.remote().is_ok_and(|engine| engine.owed_bytes() > 0) {
            self.progress.begin(Stage::Merging, None);
        }
    }

    /// Does the merges that this client's accesses owe, so that nobody has to wait for them. Under a
    /// pace they keep their own time.
    pub fn pay(&self) -> Result<()> {
        if self.paced.is_some() { Ok(()) } else { self.finish() }
    }

    /// Ends its pace, and pays.
    pub fn finish(&self) -> Result<()> {
        self.paced.iter().for_each(|paced| paced.stop());
        self.announce_merges();
        self.engine.remote().map_or(Ok(()), RemoteEngine::publish)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.paced.iter().for_each(|paced| paced.stop());
        self.announce_merges();
    }
}

impl Vault {
    fn seat(&self) -> Result<Seat> {
        Seat::take(&self.state_dir(), seat::WRITERS)
    }

    fn connect(&self, store: Arc<dyn Store>, connecting: Connecting) -> Result<Client> {
        let progress = connecting.progress.clone();
        let (padded, plain, engine, may_write): (Arc<dyn Padded>, Arc<dyn Hosted>, _, _) =
            match self.header.mode {
                Mode::Remote(settings) => {
                    let (engine, _seat) = self.connect_remote(settings, store, progress.clone())?;
                    (engine.clone(), engine.clone(), Engine::Remote { engine, _seat }, true)
                }
                Mode::Cluster(settings) => {
                    let cluster = check_holds_files(settings)
                        .and_then(|()| self.connect_cluster(connecting))?;
                    let may_write = cluster.user().is_none_or(|user| user.rights.write);
                    (cluster.clone(), cluster, Engine::Cluster, may_write)
                }
                Mode::Sync(_) | Mode::Split(_) => {
                    fail!(Invalid, "this is for a vault in remote or cluster mode")
                }
            };
        let paced = self.pace(padded)?;
        let records = paced.clone().map_or(plain, |paced| paced);
        Ok(Client {
            files: self.files(records.clone()),
            records,
            paced,
            engine,
            may_write,
            progress,
        })
    }

    /// `None` unless a pace is running.
    fn client_through_pace(&self) -> Result<Option<Client>> {
        if !self.is_pace_running()? {
            return Ok(None);
        }
        let (guest, progress) = (Arc::new(self.visit_pace()?), self.options.progress.clone());
        let (files, may_write) = (self.files(guest.clone()), guest.check_writable().is_ok());
        Ok(Some(Client {
            files,
            records: guest,
            paced: None,
            engine: Engine::Elsewhere,
            may_write,
            progress,
        }))
    }

    /// For a mount or a drip.
    pub(super) fn connect_anew(&self, connecting: Connecting) -> Result<Client> {
        self.connect(open_store(&self.location, &connecting)?, connecting)
    }

    /// `None` if a mount or a drip has it.
    pub(super) fn own_state(&self) -> Result<Option<Ownership>> {
        Ok(match claim(&self.state_dir(), &self.master, &self.options.progress)? {
            Claim::Owner(ownership) => Some(ownership),
            Claim::Guest(_) => None,
        })
    }

    pub(super) fn client(&self) -> Result<Arc<Client>> {
        if let Some(client) = self.client_through_pace()? {
            return Ok(Arc::new(client));
        }
        let mut cached = self.client.lock();
        if let Some(client) = &*cached {
            return Ok(client.clone());
        }
        let client = self.connect(self.store.clone(), self.options.connecting())?;
        Ok(cached.insert(Arc::new(client)).clone())
    }

    /// A mount on this device, which has just committed what programs gave it.
    pub(super) fn settled_mount(&self) -> Option<Guest> {
        let mount = Guest::visit(&self.state_dir(), &self.master, &self.options.progress);
        let mount = mount.map(|it| if self.was_paced { it.map(Guest::of_pace) } else { it });
        let settled = mount.and_then(|mount| mount.map(|it| it.settle().map(|()| it)).transpose());
        settled
            .inspect_err(|error| {
                self.notice(format!("a mount's last changes may be missing: {error}"))
            })
            .ok()
            .flatten()
    }

    pub(super) fn shared_reading<T>(&self, read: impl FnOnce(&Files) -> Result<T>) -> Result<T> {
        let changes_nothing = matches!(self.options.reading, Reading::Salvage | Reading::Old);
        if let (Mode::Remote(settings), true) = (self.header.mode, changes_nothing) {
            return read(&self.salvaged(settings)?);
        }
        let client = self.client()?;
        self.settled_mount();
        if changes_nothing || !client.may_write {
            read(&client.files)
        } else {
            client.files.pinned(&self.seat()?, read)
        }
    }

    pub(super) fn shared_writer(&self) -> Result<Writer> {
        if self.options.queue {
            fail!(
                Invalid,
                "`--queue` is for sync mode; this vault takes each change at once, and the other side sees when"
            );
        }
        let (client, mount) = (self.client()?, self.settled_mount());
        let seat = Arc::new(self.seat()?);
        Ok(Writer { files: client.files.clone(), route: Route::Shared { client, seat, mount } })
    }

    /// Gives up what `report` found damaged, if it found anything.
    pub(super) fn repair_shared_tree(&self, report: TreeReport, done: &mut Repaired) -> Result<()> {
        if !report.is_clean() {
            let writer = self.writer()?;
            done.add_tree(writer.files.repair(writer.seat())?);
            done.committed = writer.conclude(Ok(()))?.1;
        }
        Ok(())
    }

    /// Gives up what commands on other devices have stored and not committed, as their leases would.
    pub(crate) fn dismiss_writers(&self) -> Result<u64> {
        let (writer, seat) = (self.shared_writer()?, self.seat()?.dismissing_others());
        let before = writer.files.space()?.unfinished;
        let ended = writer.files.begin(Arc::new(seat)).and_then(|draft| draft.finish());
        writer.conclude(ended)?;
        Ok(before.saturating_sub(writer.files.space()?.unfinished))
    }
}
