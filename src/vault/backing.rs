//! What a mount's changes rest on.

use std::path::PathBuf;
use std::sync::Arc;

use caligo_host::Volume;
use caligo_mount::Backing;
use caligo_report::{Progress, Result};
use caligo_sync::SyncEngine;

pub struct Journal {
    pub engine: Arc<SyncEngine>,
    pub folder: PathBuf,
    pub state_dir: PathBuf,
    pub progress: Arc<dyn Progress>,
}

impl Backing for Journal {
    fn flush(&self) -> Result<()> {
        self.engine.flush().map(drop)
    }

    fn has_room(&self) -> bool {
        self.engine.has_room()
    }

    fn wait_for_room(&self) -> Result<()> {
        // What the kernel still holds at the end goes over the limit, and is not lost.
        self.engine
            .wait_for_room()
            .or_else(|error| if self.progress.should_stop() { Ok(()) } else { Err(error) })
    }

    fn free_on_disk(&self) -> u64 {
        let Ok(volume) = Volume::of(&self.state_dir) else { return u64::MAX };
        // If the journal took the folder's room, the drip would stop, and so show the writing.
        let is_shared = Volume::of(&self.folder).is_ok_and(|it| it.device == volume.device);
        volume.free_bytes.saturating_sub(if is_shared {
            self.engine.growth_while_publishing()
        } else {
            0
        })
    }
}

/// For an engine that keeps nothing on this device, and for changes that are only looked at.
pub struct Unjournaled;

impl Backing for Unjournaled {
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn has_room(&self) -> bool {
        true
    }

    fn wait_for_room(&self) -> Result<()> {
        Ok(())
    }

    fn free_on_disk(&self) -> u64 {
        u64::MAX
    }
}
