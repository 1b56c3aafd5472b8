//! Publishing at the steady rate, with the door open to other commands.

use std::time::Duration;

use caligo_host::{Disk, RealDisk, unless_missing};
use caligo_records::Records;
use caligo_report::{Context, Error, ErrorKind, Result, fail, show_path};
use caligo_sync::{DripLimit, Pace, Settings, SyncEngine};

use super::open::OWN_FOLDERS;
use super::writer::Route;
use super::{Committed, Vault};
use crate::owner::Host;

const FAILED_DRIP: &str = "drip-failed";

#[derive(Clone, Copy)]
pub struct Drip {
    pub interval: Duration,
    pub limit: DripLimit,
    /// Whether to start with a burst. With no limit of epochs, that is all.
    pub catch_up: bool,
}

impl Vault {
    /// Returns how many steady epochs it published. `on_start` is called once it takes guests.
    pub(crate) fn drip(&self, drip: Drip, on_start: impl FnOnce()) -> Result<(u64, Committed)> {
        Settings::check_drip_time(drip.interval)?;
        let only_bursts = drip.catch_up && drip.limit.epochs.is_none();
        let writer = self.quiet_writer();
        let writer = if only_bursts { writer } else { self.noting_failed_drip(writer) }?;
        let epochs = match &writer.route {
            Route::Through(guest) if only_bursts => guest.catch_up().map(|()| 0)?,
            Route::Through(_) | Route::Shared { .. } | Route::Split(_) => {
                fail!(NotNow, "a drip or a mount is running for this vault already")
            }
            Route::Own(engine, _) if only_bursts => engine.publish().map(|()| 0)?,
            Route::Own(engine, ownership) => {
                if drip.catch_up {
                    self.noting_failed_drip(engine.publish())?;
                    self.note_drip_failed(false)?;
                }
                engine.set_pace(Pace::Steady);
                let host = Host::open(
                    ownership,
                    &self.state_dir(),
                    &self.master,
                    engine.clone(),
                    Some(drip.interval),
                )?;
                let epochs = host.serve_during(|| {
                    on_start();
                    self.noting_failed_drip(self.keep_dripping(engine, drip))
                });
                engine.flush().and(epochs)?
            }
        };
        if only_bursts {
            self.note_drip_failed(false)?;
        }
        Ok((epochs, Committed { pending_bytes: writer.records().usage()?.pending }))
    }

    /// Publishes what a mount holds, or what a failed checkpoint left on this device.
    pub(crate) fn catch_up(&self) -> Result<()> {
        self.writer()?.conclude(Ok(())).map(drop)
    }

    /// A drip without an end waits for a folder that may come back.
    fn keep_dripping(
        &self,
        engine: &SyncEngine,
        Drip { interval, limit, .. }: Drip,
    ) -> Result<u64> {
        if limit.epochs.is_some() || limit.until_drained {
            return self.noting_recovery(engine, engine.drip(interval, limit)?);
        }
        let is_gone = || OWN_FOLDERS.iter().all(|name| !self.folder().join(name).exists());
        let may_pass = |error: &Error| {
            is_gone() || matches!(error.kind(), ErrorKind::NotNow | ErrorKind::Io | ErrorKind::Full)
        };
        self.drip_despite(engine, interval, &may_pass)
    }

    /// While it is in trouble it counts as failed, however it comes to end.
    pub(super) fn drip_despite(
        &self,
        engine: &SyncEngine,
        interval: Duration,
        may_pass: &dyn Fn(&Error) -> bool,
    ) -> Result<u64> {
        let epochs = engine.drip_despite(interval, &|error| {
            if !self.has_drip_failed() {
                let _ = self.note_drip_failed(true);
            }
            may_pass(error)
        })?;
        self.noting_recovery(engine, epochs)
    }

    /// Damage may show only when an epoch is due, so a drip that has merely started proves nothing.
    fn noting_recovery(&self, engine: &SyncEngine, epochs: u64) -> Result<u64> {
        let has_failed = engine.drip_trouble().is_some();
        if has_failed || epochs > 0 {
            self.note_drip_failed(has_failed)?;
        }
        Ok(epochs)
    }

    pub(super) fn noting_failed_drip<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if !matches!(error.kind(), ErrorKind::NotAllowed | ErrorKind::Interrupted) {
                let _ = self.note_drip_failed(true);
            }
        })
    }

    /// The provider can make a drip fail. It must not thereby make the next change a burst.
    pub(super) fn note_drip_failed(&self, has_failed: bool) -> Result<()> {
        let path = self.state_dir().join(FAILED_DRIP);
        match has_failed {
            true => RealDisk.replace(&path, b""),
            false => unless_missing(RealDisk.remove(&path)).map(drop),
        }
        .context(|| show_path(&path))
    }

    pub(super) fn has_drip_failed(&self) -> bool {
        self.state_dir().join(FAILED_DRIP).exists()
    }
}
