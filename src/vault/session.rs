//! Ways to the engine: readers take no lock, and a writer owns the state or is its owner's guest.

use std::sync::Arc;

use caligo_files::{Files, Host};
use caligo_host::{RealDisk, SystemClock, cores};
use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::{ErrorKind, Result, error};
use caligo_sync::{Access, Device, Pace, Reading, SyncEngine};
use parking_lot::Mutex;

use super::Vault;
use super::writer::{Route, Writer};
use crate::header::Mode;
use crate::owner::{Claim, claim};

pub type ReadingCache = Mutex<Option<Reader>>;

#[derive(Clone)]
pub struct Reader {
    pub engine: Arc<SyncEngine>,
    pub files: Files,
}

impl Vault {
    pub(super) fn device(&self) -> Device {
        let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Device {
            disk: Arc::new(RealDisk),
            clock: Arc::new(SystemClock),
            state_dir: self.state_dir(),
            cache_dir: self.home.cache_of(self.header.vault),
            label: self.options.device_name.clone().unwrap_or_else(host_name),
            journal_limit: self.options.journal_limit,
            threads: cores(),
            progress: self.options.progress.clone(),
        }
    }

    fn engine(&self, access: Access) -> Result<Arc<SyncEngine>> {
        let Mode::Sync(settings) = self.header.mode else {
            return Err(error!(Invalid, "this is for a vault in sync mode"));
        };
        SyncEngine::open(self.store.clone(), &self.master, settings, self.device(), access)
            .map(Arc::new)
    }

    pub(super) fn files(&self, records: Arc<dyn Records>) -> Files {
        let progress = self.options.progress.clone();
        Files::new(
            records,
            &self.master,
            Host {
                clock: Arc::new(SystemClock),
                progress,
                threads: cores(),
                longest_put: self.longest_put(),
            },
        )
    }

    /// Has a running mount commit, or commits what one that crashed had promised.
    fn see_mounts_changes(&self) -> Result<()> {
        if !self.has_mount_log() || self.options.reading != Reading::Current {
            return Ok(());
        }
        let writer = self.claim()?;
        match &writer.route {
            Route::Through(guest) => guest.settle(),
            Route::Shared { .. } | Route::Split(_) => Ok(()),
            Route::Own(engine, _) if engine.check_is_writer().is_err() => Err(error!(
                NotAllowed,
                "another device has taken over; `caligo get --unpublished` reads them"
            )),
            Route::Own(engine, _) => {
                engine.check_writable().and_then(|()| self.recover_mount(engine, &writer.files))
            }
        }
    }

    /// For callers that report on the vault's state themselves.
    pub(super) fn quiet_reader(&self) -> Result<Reader> {
        if let Err(error) = self.see_mounts_changes() {
            self.notice(format!("a mount's last changes may be missing: {error}"));
        }
        let mut cached = self.reading.lock();
        if let Some(reader) = &*cached {
            return reader.engine.refresh().map(|()| reader.clone());
        }
        let engine = self.engine(Access::Read(self.options.reading))?;
        let mut files = self.files(engine.clone());
        if self.options.reading == Reading::Unpublished && self.has_mount_log() {
            match self.with_mount_log(&engine) {
                Ok(replayed) => files = replayed,
                Err(error) => self.notice(format!("a mount's last changes are missing: {error}")),
            }
        }
        Ok(cached.insert(Reader { files, engine }).clone())
    }

    /// Runs `read` on the newest state, and passes on what the engine has to say about that state.
    pub(super) fn reading<T>(&self, read: impl FnOnce(&Files) -> Result<T>) -> Result<T> {
        match self.header.mode {
            Mode::Remote(_) | Mode::Cluster(_) => return self.shared_reading(read),
            Mode::Split(settings) => return self.split_reading(settings, read),
            Mode::Sync(_) => {}
        }
        let Reader { engine, files } = self.quiet_reader()?;
        let outcome = read(&files);
        if let (Err(error), Some(lag)) = (&outcome, engine.lag())
            && error.kind() == ErrorKind::NotFound
        {
            return Err(error!(NotNow, "{error}; but the vault is {lag}"));
        }
        engine.warnings().iter().for_each(|warning| self.notice(warning));
        outcome
    }

    /// For upkeep, which must also work when writing does not.
    pub(super) fn claim(&self) -> Result<Writer> {
        match self.header.mode {
            Mode::Remote(_) | Mode::Cluster(_) => return self.shared_writer(),
            Mode::Split(settings) => return self.split_writer(settings),
            Mode::Sync(_) => {}
        }
        // Its index is as large as the one about to be built.
        self.reading.lock().take();
        Ok(match claim(&self.state_dir(), &self.master, &self.options.progress)? {
            Claim::Guest(guest) => {
                let guest = Arc::new(guest);
                Writer { files: self.files(guest.clone()), route: Route::Through(guest) }
            }
            Claim::Owner(ownership) => {
                let engine = self.engine(Access::Write)?;
                let queues = self.options.queue || self.has_drip_failed();
                engine.set_pace(if queues { Pace::Queue } else { Pace::Burst });
                Writer {
                    files: self.files(engine.clone()),
                    route: Route::Own(engine, Arc::new(ownership)),
                }
            }
        })
    }

    pub(super) fn writer(&self) -> Result<Writer> {
        let writer = self.quiet_writer()?;
        if !self.options.queue && matches!(writer.route, Route::Own(..)) && self.has_drip_failed() {
            self.notice("the last drip ended with an error, so changes wait for the next, or for `caligo drip --catch-up`");
        }
        Ok(writer)
    }

    /// Lends `work` the engine below the file tree, as one command. For scratch vaults only.
    pub(crate) fn with_records<T>(
        &self,
        work: impl FnOnce(&dyn Records) -> Result<T>,
    ) -> Result<T> {
        let writer = self.writer()?;
        writer.conclude(work(writer.records())).map(|(done, _)| done)
    }

    pub(super) fn quiet_writer(&self) -> Result<Writer> {
        let writer = self.claim()?;
        match &writer.route {
            Route::Through(guest) => guest.check_writable().and_then(|()| guest.settle())?,
            Route::Shared { .. } | Route::Split(_) => {}
            Route::Own(engine, _) => {
                // No other device has a default vault that was never moved. This one lost its state.
                if self.is_unmoved_default()? && !engine.status().is_writer {
                    engine.takeover(Takeover::Lossless)?;
                }
                engine.check_writable()?;
                self.recover_mount(engine, &writer.files)?;
                engine.warnings().iter().for_each(|warning| self.notice(warning));
            }
        }
        Ok(writer)
    }
}
