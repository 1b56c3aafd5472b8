//! The steady rate: one epoch on every tick, whether or not there is anything to say.
//!
//! An epoch is prepared ahead, so that how long its work takes does not show. One that is not ready
//! in time waits for the next tick. Missed ticks are counted, and never made up for.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use caligo_report::{Error, ErrorKind, Result};

use crate::stage::create_blanks;
use crate::write::STOP_POLL;
use crate::{Pace, Settings, SyncEngine};

/// How long before its tick an epoch is prepared, at most.
const LEAD: Duration = Duration::from_secs(30);
/// How late a tick may still be served, at most.
const MAX_SLACK: Duration = Duration::from_millis(250);

/// When a drip ends by itself. Without either, it runs until it is told to stop.
#[derive(Clone, Copy, Debug, Default)]
pub struct DripLimit {
    /// After this many epochs.
    pub epochs: Option<u64>,
    /// As soon as nothing is pending. When that is, the provider can see.
    pub until_drained: bool,
}

type MayPass<'a> = &'a dyn Fn(&Error) -> bool;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wake {
    OnTime,
    ToStop,
    ToBurst,
}

impl SyncEngine {
    /// Publishes an epoch every `interval`, and returns how many. It leaves the pace at `Queue`.
    pub fn drip(&self, interval: Duration, limit: DripLimit) -> Result<u64> {
        self.run(interval, limit, &|_| false)
    }

    /// Drips until it is told to stop. An error for which `may_pass` holds is told of, and costs a tick.
    pub fn drip_despite(&self, interval: Duration, may_pass: MayPass) -> Result<u64> {
        self.run(interval, DripLimit::default(), may_pass)
    }

    fn run(&self, interval: Duration, limit: DripLimit, may_pass: MayPass) -> Result<u64> {
        Settings::check_drip_time(interval)?;
        self.check_writable()?;
        self.set_pace(Pace::Steady);
        let outcome = self.tick(interval, limit, may_pass);
        self.set_pace(Pace::Queue);
        let flushed = self.flush();
        outcome.and_then(|epochs| flushed.map(|_| epochs))
    }

    /// Has a running drip publish all changes so far in a burst, and waits for that.
    pub fn catch_up(&self) -> Result<()> {
        if self.pace() != Pace::Steady {
            return self.burst(true);
        }
        self.trouble.lock().take();
        self.wants_burst.store(true, Relaxed);
        self.wait_until_published()
    }

    /// Why a running drip could not publish on its last tick, if it could not.
    pub fn drip_trouble(&self) -> Option<Error> {
        self.trouble.lock().clone()
    }

    fn tick(&self, interval: Duration, limit: DripLimit, may_pass: MayPass) -> Result<u64> {
        let (mut tick, mut epochs) = (Instant::now(), 0);
        create_blanks(&self.context)?;
        while limit.epochs != Some(epochs) && !(limit.until_drained && self.is_drained()) {
            tick += interval;
            let served = match self.serve(&mut tick, interval) {
                Ok(Wake::OnTime) => Ok(1),
                Ok(Wake::ToStop) => break,
                Ok(Wake::ToBurst) => {
                    let burst = self.burst(true).and_then(|()| create_blanks(&self.context));
                    tick = Instant::now();
                    burst.map(|()| 0)
                }
                Err(error) => Err(error),
            };
            if served.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
                break;
            }
            let must_end = served.as_ref().is_err_and(|error| !may_pass(error));
            let known = std::mem::replace(&mut *self.trouble.lock(), served.clone().err());
            match served {
                Ok(published) => epochs += published,
                Err(error) if must_end => return Err(error),
                Err(error) => {
                    if known.as_ref() != Some(&error) {
                        self.context
                            .device
                            .progress
                            .notice(&format!("the drip cannot publish, and keeps trying: {error}"));
                    }
                    let _ = self.count_missed_ticks(1);
                }
            }
        }
        Ok(epochs)
    }

    /// A staged epoch counts even if it is idle: a crash may have left half of it in the folder.
    fn is_drained(&self) -> bool {
        let known = self.known.lock();
        !known.has_unpublished() && known.state.as_ref().is_none_or(|it| it.staged.is_empty())
    }

    /// Publishes one epoch on `tick`, or on the first later one that it is ready for.
    fn serve(&self, tick: &mut Instant, interval: Duration) -> Result<Wake> {
        let wake = self.sleep_until(*tick - LEAD.min(interval));
        if wake != Wake::OnTime {
            return Ok(wake);
        }
        let (prepared, mut missed) = (self.prepare_epoch()?, 0);
        loop {
            let (wake, late) = (self.sleep_until(*tick), tick.elapsed());
            if wake != Wake::OnTime {
                return Ok(wake);
            }
            if late <= MAX_SLACK.min(interval / 4) {
                create_blanks(&self.context)?;
                prepared.publish(self)?;
                return self.count_missed_ticks(missed).map(|()| wake);
            }
            let passed = (late.div_duration_f64(interval) as u32).saturating_add(1);
            *tick += interval * passed;
            missed += u64::from(passed);
        }
    }

    fn sleep_until(&self, time: Instant) -> Wake {
        while !self.context.device.progress.should_stop() {
            if self.wants_burst.swap(false, Relaxed) {
                return Wake::ToBurst;
            }
            match time.checked_duration_since(Instant::now()) {
                Some(left) => thread::sleep(left.min(STOP_POLL)),
                None => return Wake::OnTime,
            }
        }
        Wake::ToStop
    }

    fn count_missed_ticks(&self, missed: u64) -> Result<()> {
        if missed == 0 {
            return Ok(());
        }
        let _publishing = self.publishing.lock();
        let mut state = self.known.lock().as_writer()?.clone();
        state.missed_ticks += missed;
        self.save_state(state.clone())?;
        self.known.lock().state = Some(state);
        Ok(())
    }
}
