//! A vault's state at a glance.

use std::path::PathBuf;
use std::time::Duration;

use caligo_files::Space;
use caligo_records::Records;
use caligo_report::{Error, Result};

use super::Vault;
use super::session::Reader;
use crate::owner::Guest;

pub struct Status {
    pub folder: PathBuf,
    pub capacity: u64,
    /// Or why the files cannot be read now.
    pub space: Result<Space, Error>,
    pub pending_bytes: u64,
    pub engine: caligo_sync::Status,
    pub warnings: Vec<String>,
    /// The time between the epochs of the drip that is running, if one is.
    pub dripping: Option<Duration>,
}

impl Status {
    pub fn drip_time(&self) -> Duration {
        self.dripping.unwrap_or(self.engine.settings.drip_time)
    }

    /// What is freed, and still takes room in the tree or in the slots.
    pub fn returning_bytes(&self) -> u64 {
        self.engine.returning_bytes + self.space.as_ref().map_or(0, |space| space.returning)
    }

    /// About how long a steady drip takes to publish what is pending.
    pub fn time_to_publish(&self) -> Duration {
        let epochs = self.engine.epochs_to_publish(self.pending_bytes);
        self.drip_time().saturating_mul(epochs.try_into().unwrap_or(u32::MAX))
    }
}

impl Vault {
    pub(crate) fn status(&self) -> Result<Status> {
        let Reader { engine, files } = self.quiet_reader()?;
        let guest =
            Guest::visit(&self.state_dir(), &self.master, &self.options.progress).ok().flatten();
        let trouble = guest
            .as_ref()
            .and_then(Guest::trouble)
            .map(|it| format!("the drip cannot publish: {it}"));
        Ok(Status {
            folder: self.folder.clone(),
            capacity: engine.limits().capacity,
            space: files.space(),
            pending_bytes: engine.usage()?.pending,
            engine: engine.status(),
            warnings: engine.warnings().into_iter().chain(trouble).collect(),
            dripping: guest.and_then(|guest| guest.drip_time()),
        })
    }
}
