//! Vaults that any number of devices write at once, in `remote` and `cluster` mode. Every process
//! is a client of its own, and takes no lock.

mod mount;
mod seat;

use std::sync::Arc;

use caligo_cluster::Cluster;
use caligo_files::{Files, TreeReport};
use caligo_records::Records;
use caligo_remote::RemoteEngine;
use caligo_report::{Progress, Result, Stage, fail};
use caligo_store::{Connecting, Store};
use caligo_sync::Reading;
use parking_lot::Mutex;

use super::Vault;
use super::check::Repaired;
use super::cluster::check_holds_files;
use super::session::{Route, Writer};
use crate::header::Mode;
use crate::owner::{Guest, Hosted};
pub use seat::{CLIENTS, Seat};

pub type ClientCache = Mutex<Option<Arc<Client>>>;

/// The engine must end before its seat is free, so nothing may keep `files` for longer than this.
pub struct Client {
    pub files: Files,
    pub engine: Engine,
    progress: Arc<dyn Progress>,
}

pub enum Engine {
    Remote { engine: Arc<RemoteEngine>, _seat: Seat },
    Cluster(Arc<Cluster>),
}

impl Engine {
    fn shared(&self) -> Arc<dyn Records> {
        match self {
            Self::Remote { engine, .. } => engine.clone(),
            Self::Cluster(cluster) => cluster.clone(),
        }
    }

    pub fn records(&self) -> &dyn Hosted {
        match self {
            Self::Remote { engine, .. } => &**engine,
            Self::Cluster(cluster) => &**cluster,
        }
    }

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

    /// Does the merges that this client's accesses owe, so that nobody has to wait for them.
    pub fn pay(&self) -> Result<()> {
        self.announce_merges();
        self.engine.records().publish()
    }

    /// A reader keeps what it reads from being freed, by a write.
    fn may_pin(&self) -> bool {
        !matches!(&self.engine, Engine::Cluster(it) if it.user().is_some_and(|user| !user.rights.write))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.announce_merges();
    }
}

impl Vault {
    fn seat(&self) -> Result<Seat> {
        Seat::take(&self.state_dir(), seat::WRITERS)
    }

    fn connect(&self, store: Arc<dyn Store>, connecting: Connecting) -> Result<Client> {
        let progress = connecting.progress.clone();
        let engine = match self.header.mode {
            Mode::Remote(settings) => self.connect_remote(settings, store, progress.clone())?,
            Mode::Cluster(settings) => Engine::Cluster(
                check_holds_files(settings).and_then(|()| self.connect_cluster(connecting))?,
            ),
            Mode::Sync(_) | Mode::Split(_) => {
                fail!(Invalid, "this is for a vault in remote or cluster mode")
            }
        };
        Ok(Client { files: self.files(engine.shared()), engine, progress })
    }

    pub(super) fn client(&self) -> Result<Arc<Client>> {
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
        self.settled_mount();
        let client = self.client()?;
        if changes_nothing || !client.may_pin() {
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
        let (mount, client) = (self.settled_mount(), self.client()?);
        let seat = Arc::new(self.seat()?);
        Ok(Writer { files: client.files.clone(), route: Route::Shared { client, seat, mount } })
    }

    /// Gives up what `report` found damaged, if it found anything.
    pub(super) fn repair_shared_tree(&self, report: TreeReport, done: &mut Repaired) -> Result<()> {
        if !(report.damage.is_empty() && report.problems.is_empty()) {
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
