//! Publishing at the steady rate, with the door open to other commands.

use std::time::Duration;

use caligo_records::Records;
use caligo_report::{Result, fail};
use caligo_sync::{DripLimit, Pace, Settings};

use super::session::Route;
use super::{Committed, Vault};
use crate::owner::Host;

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
        let writer = self.writer()?;
        let only_bursts = drip.catch_up && drip.limit.epochs.is_none();
        let epochs = match &writer.route {
            Route::Through(guest) if only_bursts => guest.catch_up().map(|()| 0)?,
            Route::Through(_) => fail!(NotNow, "a drip is running for this vault already"),
            Route::Own(engine, _) if only_bursts => engine.publish().map(|()| 0)?,
            Route::Own(engine, ownership) => {
                if drip.catch_up {
                    engine.publish()?;
                }
                engine.set_pace(Pace::Steady);
                let host =
                    Host::open(ownership, &self.state_dir(), &self.master, engine, drip.interval)?;
                let epochs = host.serve_during(|| {
                    on_start();
                    engine.drip(drip.interval, drip.limit)
                });
                engine.flush().and(epochs)?
            }
        };
        Ok((epochs, Committed { pending_bytes: writer.records().usage()?.pending }))
    }
}
