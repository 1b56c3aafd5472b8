//! Changing a vault's size or its writer.

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::{Result, fail, size};

use super::writer::Route;
use super::{Committed, Vault};
use crate::header::Mode;

impl Vault {
    /// Returns the new capacity.
    pub(crate) fn grow(&self, capacity: u64) -> Result<(u64, Committed)> {
        if let Mode::Cluster(_) = self.header.mode {
            return Err(caligo_cluster::cannot_grow());
        }
        let writer = self.writer()?;
        let present = writer.records().limits().capacity;
        if capacity < present {
            fail!(
                Invalid,
                "the vault holds {} already, and cannot shrink; `caligo copy` fills a smaller one",
                size(present)
            );
        }
        writer.conclude(writer.grow(capacity).map(|()| writer.records().limits().capacity))
    }

    /// Makes this device the writer, and says what that gave up. `None` if it was the writer.
    pub(crate) fn take_over(&self, how: Takeover) -> Result<Option<Vec<String>>> {
        self.check_unpaced()?;
        if let Mode::Split(settings) = self.header.mode {
            return self.take_over_split(settings, how);
        }
        let writer = self.claim()?;
        let Route::Own(engine, _) = &writer.route else { return Ok(None) };
        let was_writer = engine.status().is_writer;
        let losses = engine.takeover(how)?;
        if !losses.is_empty() {
            // If the damage keeps it from this, it keeps writers out too, until a repair does it.
            let _ = writer.files.drop_unfinished(writer.seat());
        }
        if !was_writer {
            engine.publish()?;
        }
        Ok((!was_writer).then_some(losses))
    }
}
