//! The steady rate: one epoch on every tick, whether or not there is anything to say.
//!
//! An epoch is prepared ahead, so that how long its work takes does not show. One that is not ready
//! in time waits for the next tick. Missed ticks are counted, and never made up for.

use std::thread;
use std::time::{Duration, Instant};

use caligo_report::Result;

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

impl SyncEngine {
    /// Publishes an epoch every `interval`, and returns how many. It leaves the pace at `Queue`.
    pub fn drip(&self, interval: Duration, limit: DripLimit) -> Result<u64> {
        Settings::check_drip_time(interval)?;
        self.check_writable()?;
        self.set_pace(Pace::Steady);
        let outcome = self.tick(interval, limit);
        self.set_pace(Pace::Queue);
        let flushed = self.flush();
        outcome.and_then(|epochs| flushed.map(|_| epochs))
    }

    fn tick(&self, interval: Duration, limit: DripLimit) -> Result<u64> {
        let slack = MAX_SLACK.min(interval / 4);
        let (mut tick, mut epochs) = (Instant::now(), 0);
        while limit.epochs != Some(epochs)
            && (!limit.until_drained || self.known.lock().has_unpublished())
        {
            tick += interval;
            if !self.sleep_until(tick - LEAD.min(interval)) {
                break;
            }
            let prepared = self.prepare_epoch()?;
            let mut missed = 0;
            loop {
                if !self.sleep_until(tick) {
                    return Ok(epochs);
                }
                let late = tick.elapsed();
                if late <= slack {
                    break;
                }
                let passed = (late.div_duration_f64(interval) as u32).saturating_add(1);
                tick += interval * passed;
                missed += u64::from(passed);
            }
            prepared.publish(self)?;
            epochs += 1;
            self.count_missed_ticks(missed)?;
        }
        Ok(epochs)
    }

    /// Returns `false` if told to stop first.
    fn sleep_until(&self, time: Instant) -> bool {
        while !self.context.device.progress.should_stop() {
            match time.checked_duration_since(Instant::now()) {
                Some(left) => thread::sleep(left.min(STOP_POLL)),
                None => return true,
            }
        }
        false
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
