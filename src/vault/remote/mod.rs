//! A vault in `remote` mode. Every process is a client of its own, and takes no lock.

mod check;
mod mount;
mod seat;

use std::sync::Arc;
use std::time::Duration;

use caligo_files::Files;
use caligo_host::RealDisk;
use caligo_records::Records;
use caligo_remote::{Device, RemoteEngine, Settings};
use caligo_report::{Progress, Result, Stage, fail};
use caligo_store::Store;
use caligo_sync::Reading;
use parking_lot::Mutex;

use super::Vault;
use super::session::{Route, Writer};
use crate::owner::Guest;
pub use seat::Seat;

/// What a killed client costs the others, once.
const PATIENCE: Duration = Duration::from_secs(2);
/// So that the small, urgent merges need not wait for the large ones.
const WORKERS: usize = 8;

pub type ClientCache = Mutex<Option<Arc<Client>>>;

/// The engine must end before its seat is free, so nothing may keep `files` for longer than this.
pub struct Client {
    pub files: Files,
    pub engine: Arc<RemoteEngine>,
    progress: Arc<dyn Progress>,
    _seat: Seat,
}

impl Client {
    fn announce_merges(&self) {
        if self.engine.owed_bytes() > 0 {
            self.progress.begin(Stage::Merging, None);
        }
    }

    /// Does the merges that this client's accesses owe, so that nobody has to wait for them.
    pub fn pay(&self) -> Result<()> {
        self.announce_merges();
        self.engine.publish()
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

    fn client_seat(&self) -> Result<Seat> {
        Seat::take(&self.state_dir(), seat::CLIENTS)
    }

    fn remote_device(&self, seat: &Seat, progress: Arc<dyn Progress>) -> Device {
        Device {
            disk: Arc::new(RealDisk),
            state_dir: self.state_dir(),
            cache_dir: self.home.cache_of(self.header.vault),
            seat: seat.number(),
            memory: self.options.memory,
            workers: WORKERS,
            patience: PATIENCE,
            progress,
        }
    }

    fn connect(
        &self,
        settings: Settings,
        store: Arc<dyn Store>,
        progress: Arc<dyn Progress>,
    ) -> Result<Client> {
        let seat = self.client_seat()?;
        let device = self.remote_device(&seat, progress.clone());
        let engine = Arc::new(RemoteEngine::open(store, &self.master, settings, device)?);
        Ok(Client { files: self.files(engine.clone()), engine, progress, _seat: seat })
    }

    pub(super) fn client(&self, settings: Settings) -> Result<Arc<Client>> {
        let mut cached = self.client.lock();
        if let Some(client) = &*cached {
            return Ok(client.clone());
        }
        let client = self.connect(settings, self.store.clone(), self.options.progress.clone())?;
        Ok(cached.insert(Arc::new(client)).clone())
    }

    /// A mount on this device, which has just committed what programs gave it.
    fn settled_mount(&self) -> Option<Guest> {
        let mount = Guest::visit(&self.state_dir(), &self.master, &self.options.progress);
        let settled = mount.and_then(|mount| mount.map(|it| it.settle().map(|()| it)).transpose());
        settled
            .inspect_err(|error| {
                self.notice(format!("a mount's last changes may be missing: {error}"))
            })
            .ok()
            .flatten()
    }

    pub(super) fn remote_reading<T>(
        &self,
        settings: Settings,
        read: impl FnOnce(&Files) -> Result<T>,
    ) -> Result<T> {
        if matches!(self.options.reading, Reading::Salvage | Reading::Old) {
            return read(&self.salvaged(settings)?);
        }
        self.settled_mount();
        self.client(settings)?.files.pinned(&self.seat()?, read)
    }

    pub(super) fn remote_writer(&self, settings: Settings) -> Result<Writer> {
        if self.options.queue {
            fail!(
                Invalid,
                "`--queue` is for sync mode; a remote vault takes each change at once, and the store sees when"
            );
        }
        let (mount, client) = (self.settled_mount(), self.client(settings)?);
        let seat = Arc::new(self.seat()?);
        Ok(Writer { files: client.files.clone(), route: Route::Shared { client, seat, mount } })
    }
}
