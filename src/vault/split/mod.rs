//! A vault in `split` mode. One process of a device is the client, and others go through it.

mod mount;
mod upkeep;

use std::sync::Arc;

use caligo_files::{Files, Writers};
use caligo_host::RealDisk;
use caligo_records::{Paced, Records};
use caligo_report::{Error, ErrorKind, Result, error, fail};
use caligo_split::{Device, Server, Settings, SplitEngine, Wishes, connect};
use caligo_store::{Connecting, Location};
use caligo_sync::Reading;

use super::paced::Beacons;
use super::writer::{Route, Writer};
use super::{EngineStatus, Status, Vault};
use crate::owner::{Claim, Guest, Ownership, claim};

/// One command's use of the vault.
pub struct Turn {
    pub records: Arc<dyn Records>,
    pub seat: Arc<dyn Writers>,
    holder: Holder,
    pacing: Pacing,
    _beacons: Beacons,
}

enum Pacing {
    None,
    Own(Arc<Paced>),
    /// The client keeps a pace, and makes checkpoints on its own schedule.
    Hosts,
}

enum Holder {
    Own(Arc<SplitEngine>, Arc<Ownership>),
    /// A mount or a drip is the client.
    Guest(Arc<Guest>),
}

pub fn sides_of(location: &Location) -> Option<[Vec<Server>; 2]> {
    let Location::Split(sides) = location else { return None };
    Some(sides.each_ref().map(|side| side.iter().map(connect).collect()))
}

impl Turn {
    /// Fails unless this device may go on, and has a mount commit what programs gave it.
    fn begin(self) -> Result<Self> {
        match &self.holder {
            // A pace has begun with the same check.
            Holder::Own(..) if self.owned_pace().is_some() => {}
            Holder::Own(engine, _) => drop(engine.status()?),
            Holder::Guest(guest) => guest.settle()?,
        }
        Ok(self)
    }

    pub fn leaves_pending(&self) -> bool {
        matches!(self.pacing, Pacing::Hosts)
    }

    /// Unless another process is the client.
    pub fn owned_pace(&self) -> Option<(Arc<Ownership>, Arc<Paced>)> {
        let (Holder::Own(_, ownership), Pacing::Own(paced)) = (&self.holder, &self.pacing) else {
            return None;
        };
        Some((ownership.clone(), paced.clone()))
    }

    fn stop_pace(&self) {
        if let Pacing::Own(paced) = &self.pacing {
            paced.stop();
        }
    }

    /// Ends with a checkpoint, whether the command has read or written, unless it leaves that to a pace.
    pub fn end(&self) -> Result<()> {
        self.stop_pace();
        let ended = match &self.holder {
            Holder::Own(engine, _) => engine.close(),
            Holder::Guest(guest) => guest.catch_up(),
        };
        ended.map_err(|cause| match cause.kind() {
            ErrorKind::NotAllowed | ErrorKind::Damaged => cause,
            kind => {
                let advice =
                    "What was done is on this device, and the next command here publishes it";
                Error::new(kind, format!("{cause}. {advice}"))
            }
        })
    }

    pub fn look<T>(&self, files: &Files, read: impl FnOnce(&Files) -> Result<T>) -> Result<T> {
        match &self.holder {
            Holder::Own(..) => read(files),
            Holder::Guest(_) => files.pinned(&*self.seat, read),
        }
    }

    pub fn alone(&self, work: &str) -> Result<&SplitEngine> {
        match &self.holder {
            Holder::Own(engine, _) => Ok(engine),
            Holder::Guest(_) if self.leaves_pending() => Err(error!(
                NotNow,
                "a paced drip or mount is running for this vault; stop it before {work}"
            )),
            Holder::Guest(_) => {
                Err(error!(NotNow, "the vault is mounted; unmount it before {work}"))
            }
        }
    }
}

impl Drop for Turn {
    /// A command that fails must not keep other devices out, unless the servers are the cause.
    fn drop(&mut self) {
        self.stop_pace();
        if let Holder::Own(engine, _) = &self.holder
            && !engine.has_failed()
        {
            let _ = engine.close();
        }
    }
}

impl Vault {
    fn split_device(&self, Connecting { give_up_after, progress, .. }: Connecting) -> Device {
        Device { disk: Arc::new(RealDisk), state_dir: self.state_dir(), give_up_after, progress }
    }

    fn sides(&self) -> [Vec<Server>; 2] {
        sides_of(&self.location).expect("a split vault has two sides")
    }

    pub(super) fn create_split(&self, settings: Settings) -> Result<()> {
        SplitEngine::create(
            self.sides(),
            &self.master,
            settings,
            self.split_device(self.options.connecting()),
        )
    }

    /// One that `lasts` keeps its pace for other commands too.
    fn turn_with(&self, settings: Settings, connecting: Connecting, lasts: bool) -> Result<Turn> {
        let claim = match self.is_pace_running()? {
            true => Claim::Guest(self.visit_pace()?),
            false => claim(&self.state_dir(), &self.master, &self.options.progress)?,
        };
        Ok(match claim {
            Claim::Guest(guest) => {
                let pacing = if self.is_pace_running()? { Pacing::Hosts } else { Pacing::None };
                if let (Pacing::None, Some(_)) = (&pacing, self.options.pace) {
                    fail!(
                        NotNow,
                        "the vault is mounted without `--pace`; unmount it, or leave `--pace` out"
                    );
                }
                let guest = Arc::new(guest);
                Turn {
                    records: guest.clone(),
                    seat: guest.clone(),
                    holder: Holder::Guest(guest),
                    pacing,
                    _beacons: None,
                }
            }
            Claim::Owner(ownership) => {
                let _beacons = if lasts { self.announce_pace(&ownership)? } else { None };
                let engine = SplitEngine::new(
                    self.sides(),
                    &self.master,
                    settings,
                    self.split_device(connecting),
                )?;
                let (engine, ownership) = (Arc::new(engine), Arc::new(ownership));
                let (records, pacing): (Arc<dyn Records>, _) = match self.pace(engine.clone())? {
                    Some(paced) => (paced.clone(), Pacing::Own(paced)),
                    None => (engine.clone(), Pacing::None),
                };
                Turn {
                    records,
                    seat: ownership.clone(),
                    holder: Holder::Own(engine, ownership),
                    pacing,
                    _beacons,
                }
            }
        })
    }

    fn turn(&self, settings: Settings) -> Result<Turn> {
        self.turn_with(settings, self.options.connecting(), false)
    }

    /// For a mount or a drip.
    pub(super) fn lasting_turn(&self, settings: Settings, patient: Connecting) -> Result<Turn> {
        self.turn_with(settings, patient, true)?.begin()
    }

    pub(super) fn split_reading<T>(
        &self,
        settings: Settings,
        read: impl FnOnce(&Files) -> Result<T>,
    ) -> Result<T> {
        if matches!(self.options.reading, Reading::Salvage | Reading::Old) {
            let turn = self.check_unpaced().and_then(|()| self.turn(settings))?;
            return read(&self.files(Arc::new(turn.alone("a salvage")?.salvage()?)));
        }
        let turn = self.turn(settings)?.begin()?;
        let value = turn.look(&self.files(turn.records.clone()), read)?;
        turn.end().map(|()| value)
    }

    pub(super) fn split_writer(&self, settings: Settings) -> Result<Writer> {
        if self.options.queue {
            fail!(
                Invalid,
                "`--queue` is for sync mode; a split vault takes each change at once, and the servers see when"
            );
        }
        let turn = self.turn(settings)?.begin()?;
        Ok(Writer { files: self.files(turn.records.clone()), route: Route::Split(turn) })
    }

    /// Beside a mount it makes no checkpoint, so that it shows what is pending there.
    pub(super) fn split_status(&self, settings: Settings) -> Result<Status> {
        let turn = self.turn(settings)?.begin()?;
        let (space, mut warnings) = (self.files(turn.records.clone()).space(), Vec::new());
        if let Holder::Own(..) = turn.holder {
            warnings.extend(turn.end().err().map(|error| error.to_string()));
        }
        let (capacity, block_size) =
            (turn.records.limits().capacity, Some(settings.block_size.into()));
        Ok(Status {
            location: self.location.clone(),
            capacity,
            space,
            pending_bytes: turn.records.usage()?.pending,
            engine: EngineStatus::Split(Settings::choose(&Wishes {
                capacity: Some(capacity),
                block_size,
            })?),
            warnings,
        })
    }
}
