//! A vault under `--pace`. While one process keeps the pace, this device's other commands go through
//! it, and whatever cannot is refused.

mod beacon;
mod keeper;

use std::sync::Arc;
use std::time::Duration;

use caligo_host::Beacon;
use caligo_records::{Beat, Paced, Padded, Records};
use caligo_report::{Error, Result, error, fail};

use super::{EngineStatus, Status, Vault};
use crate::header::Mode;
use crate::owner::{Guest, Ownership};
use crate::pace::{CHECKPOINT_TIME, DailyCost};
pub use beacon::RunningPace;
pub use keeper::Keeper;

const POLL: Duration = Duration::from_millis(50);
const QUIET_TRIES: u32 = 20;
const LONGEST_PUT: Duration = Duration::from_secs(600);

/// Held by a process that keeps a pace for others.
pub type Beacons = Option<[Beacon; 2]>;

fn outside_pace() -> Error {
    error!(
        NotNow,
        "a paced drip or mount is running for this vault, and this cannot be done at its pace; stop it first"
    )
}

impl Vault {
    /// The pace that was asked of this process.
    pub(crate) fn beat(&self) -> Result<Option<Beat>> {
        self.options.pace.map(|pace| pace.beat(self.header.mode)).transpose()
    }

    /// The pace that a drip or a mount on this device is keeping.
    pub(super) fn running_pace(&self) -> Result<Option<RunningPace>> {
        let running = RunningPace::of_vault(&self.home, self.header.vault)?;
        if running.is_none() && self.was_paced && self.options.pace.is_none() {
            fail!(
                NotNow,
                "the pace that was running when the vault was opened has stopped; start again"
            );
        }
        Ok(running)
    }

    pub(crate) fn is_pace_running(&self) -> Result<bool> {
        Ok(self.running_pace()?.is_some())
    }

    /// To be called before any request that is not part of a paced batch.
    pub(super) fn check_unpaced(&self) -> Result<()> {
        if self.is_pace_running()? {
            return Err(outside_pace());
        }
        if self.options.pace.is_some() {
            fail!(Invalid, "this cannot be done at a pace; leave `--pace` out");
        }
        Ok(())
    }

    /// The process that keeps the running pace. One that does not answer is no reason to go around it.
    pub(super) fn visit_pace(&self) -> Result<Guest> {
        let progress = &self.options.progress;
        for tries in 1.. {
            if let Some(guest) = Guest::visit(&self.state_dir(), &self.master, progress)? {
                return Ok(guest.of_pace());
            }
            if progress.should_stop() || !self.is_pace_running()? {
                break;
            }
            if tries == QUIET_TRIES {
                self.notice(
                    "waiting for the paced drip or mount, which is starting or does not answer",
                );
            }
            std::thread::sleep(POLL);
        }
        fail!(NotNow, "the paced drip or mount of this vault has not answered; try again")
    }

    /// So that a writer renews its lease in time, however slow the pace is.
    pub(super) fn longest_put(&self) -> Option<usize> {
        let running = self.running_pace().ok().flatten().map(|it| it.beat);
        let beat = running.or(self.beat().ok().flatten())?;
        Some(beat.batch * (LONGEST_PUT.div_duration_f64(beat.interval) as usize).max(1))
    }

    pub(super) fn tell_cost(&self, beat: Beat, capacity: u64) {
        self.told_cost.call_once(|| {
            self.notice(format!("pacing {}", DailyCost::of(beat, self.header.mode, capacity)))
        });
    }

    /// Starts the ticks, if a pace was asked for.
    pub(super) fn pace(&self, engine: Arc<dyn Padded>) -> Result<Option<Arc<Paced>>> {
        let Some(beat) = self.beat()? else { return Ok(None) };
        let publish_every = matches!(self.header.mode, Mode::Split(_)).then_some(CHECKPOINT_TIME);
        let paced = Paced::start(engine, beat, publish_every, self.options.progress.clone())?;
        self.tell_cost(beat, paced.limits().capacity);
        Ok(Some(Arc::new(paced)))
    }

    /// Makes other commands wait for this process, if it is paced. It comes before the first tick.
    pub(super) fn announce_pace(&self, _: &Ownership) -> Result<Beacons> {
        let announce = |beat| {
            RunningPace { beat, header: self.header.encode(&self.master) }.announce(
                &self.home,
                &self.location,
                self.header.vault,
            )
        };
        self.beat()?.map(announce).transpose()
    }

    /// What the running pace has not published, with no access. `None` if none runs.
    pub(crate) fn pending_at_pace(&self) -> Result<Option<u64>> {
        self.running_pace()?.map(|_| Ok(self.visit_pace()?.usage()?.pending)).transpose()
    }

    /// `None` unless it is paced. It leaves out all that only an unpaced request could tell.
    pub(super) fn paced_status(&self) -> Result<Option<Status>> {
        let running = self.running_pace()?;
        let Some(beat) = running.as_ref().map(|it| it.beat).or(self.beat()?) else {
            return Ok(None);
        };
        let (mode, guest) = (self.header.mode, running.map(|_| self.visit_pace()).transpose()?);
        // Before the reading below, whose pin is a write.
        let pending_bytes = guest.as_ref().map_or(Ok(0), |it| it.usage().map(|it| it.pending))?;
        // Reading would wait for as long as the trouble lasts.
        let space = guest
            .as_ref()
            .and_then(Guest::trouble)
            .map_or_else(|| self.reading(|files| files.space()), Err);
        let capacity = match &guest {
            Some(guest) => guest.limits().capacity,
            None => space.clone()?.capacity,
        };
        let engine = EngineStatus::Paced {
            mode,
            cost: DailyCost::of(beat, mode, capacity),
            is_running: guest.is_some(),
        };
        Ok(Some(Status {
            location: self.location.clone(),
            capacity,
            space,
            pending_bytes,
            engine,
            warnings: Vec::new(),
        }))
    }
}
