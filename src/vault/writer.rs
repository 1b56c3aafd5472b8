//! One command's way to change a vault, whatever its mode.

use std::sync::Arc;

use caligo_files::{Files, Writers};
use caligo_records::{Records, Upkeep};
use caligo_report::{Error, ErrorKind, Result, error, size};
use caligo_sync::{Pace, SyncEngine};

use super::Committed;
use super::shared::{Client, Seat};
use super::split::Turn;
use crate::owner::{Guest, Ownership};

pub struct Writer {
    pub files: Files,
    pub route: Route,
}

pub enum Route {
    Own(Arc<SyncEngine>, Arc<Ownership>),
    Through(Arc<Guest>),
    /// One of many clients of a remote or cluster vault. A mount on this device is told of the change.
    Shared {
        client: Arc<Client>,
        seat: Arc<Seat>,
        mount: Option<Guest>,
    },
    Split(Turn),
}

impl Writer {
    pub fn seat(&self) -> Arc<dyn Writers> {
        match &self.route {
            Route::Own(_, ownership) => ownership.clone(),
            Route::Through(guest) => guest.clone(),
            Route::Shared { seat, .. } => seat.clone(),
            Route::Split(turn) => turn.seat.clone(),
        }
    }

    pub fn records(&self) -> &dyn Records {
        match &self.route {
            Route::Own(engine, _) => &**engine,
            Route::Through(guest) => &**guest,
            Route::Shared { client, .. } => &*client.records,
            Route::Split(turn) => &*turn.records,
        }
    }

    /// Reads the tree before a change to it. Other writers free none of it meanwhile.
    pub fn look<T>(&self, read: impl Fn(&Files) -> Result<T>) -> Result<T> {
        match &self.route {
            Route::Shared { seat, .. } => self.files.pinned(&**seat, read),
            Route::Split(turn) => turn.look(&self.files, read),
            Route::Own(..) => read(&self.files),
            // A pin is a change to publish, so it is taken only once another command got in the way.
            Route::Through(guest) => read(&self.files).or_else(|error| match error.kind() {
                ErrorKind::NotNow => self.files.pinned(&**guest, read),
                _ => Err(error),
            }),
        }
    }

    pub fn bursts(&self) -> bool {
        matches!(&self.route, Route::Own(engine, _) if engine.pace() == Pace::Burst)
    }

    /// The engine, for work that cannot be done beside a drip.
    pub fn alone(&self, work: &str) -> Result<&SyncEngine> {
        match &self.route {
            Route::Own(engine, _) => Ok(engine),
            Route::Shared { .. } | Route::Split(_) => {
                Err(error!(Invalid, "only a vault in sync mode allows {work}"))
            }
            Route::Through(_) => Err(error!(
                NotNow,
                "a drip or a mount is running for this vault; stop it before {work}"
            )),
        }
    }

    pub fn grow(&self, capacity: u64) -> Result<()> {
        match &self.route {
            Route::Own(engine, _) => engine.grow(capacity),
            Route::Through(guest) => guest.grow(capacity),
            Route::Shared { client, .. } => client.records.grow(capacity),
            Route::Split(turn) => turn.alone("growing it")?.grow(capacity),
        }
    }

    fn flush(&self) -> Result<()> {
        match &self.route {
            Route::Own(engine, _) => engine.flush().map(drop),
            Route::Shared { client, mount, .. } => {
                // The change stands. A mount that has stopped has no need to know.
                let _ = mount.as_ref().map(Guest::settle);
                client.pay()
            }
            Route::Through(guest) => guest.settle(),
            Route::Split(turn) => turn.end(),
        }
    }

    /// Makes what was done durable: in the folder if this writer bursts, and else in the journal.
    pub fn conclude<T>(&self, outcome: Result<T>) -> Result<(T, Committed)> {
        // An interrupted run goes on from what it has stored.
        let done = outcome.inspect_err(|_| drop(self.flush()))?;
        if self.bursts() {
            self.records().publish().map_err(|cause| self.unpublished(cause))?;
        } else {
            self.flush()?;
        }
        if let Route::Split(turn) = &self.route
            && !turn.leaves_pending()
        {
            return Ok((done, Committed::default()));
        }
        Ok((done, Committed { pending_bytes: self.records().usage()?.pending }))
    }

    fn unpublished(&self, cause: Error) -> Error {
        match self.flush().and_then(|()| self.records().usage()) {
            Ok(usage) => Error::new(
                cause.kind(),
                format!(
                    "{cause}. The change is on this device, and {} of it is pending; `caligo drip --catch-up` publishes that",
                    size(usage.pending)
                ),
            ),
            Err(_) => cause,
        }
    }
}
