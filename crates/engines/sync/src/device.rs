//! What an engine needs from the device that it runs on.

use std::path::PathBuf;
use std::sync::Arc;

use caligo_crypto::{MasterKey, PrfKey, SealKey};
use caligo_host::{Clock, Disk};
use caligo_report::Progress;
use caligo_store::Store;

use crate::schedule::Schedule;
use crate::table::Charter;
use crate::{Settings, SlotNumber};

/// This device, as one vault sees it.
#[derive(Clone)]
pub struct Device {
    /// Where the two folders below are.
    pub disk: Arc<dyn Disk>,
    /// Times the grace period.
    pub clock: Arc<dyn Clock>,
    /// For the journal and all else that must not be lost. Outside the synced folder.
    pub state_dir: PathBuf,
    /// For what can be rebuilt.
    pub cache_dir: PathBuf,
    /// A name that other devices show when this one is the writer. It is stored sealed.
    pub label: String,
    /// How many bytes may wait in the journal.
    pub journal_limit: u64,
    /// How many threads may work at once.
    pub threads: usize,
    /// Watches long work.
    pub progress: Arc<dyn Progress>,
}

/// Everything about an open engine that never changes.
pub(crate) struct Context {
    pub store: Arc<dyn Store>,
    pub device: Device,
    pub settings: Settings,
    pub slot_key: SealKey,
    pub journal_key: SealKey,
    pub state_key: SealKey,
    pub cache_key: SealKey,
    schedule_key: PrfKey,
}

pub(crate) fn slot_key(master: &MasterKey) -> SealKey {
    master.seal_key("sync slot")
}

impl Context {
    pub fn new(
        store: Arc<dyn Store>,
        master: &MasterKey,
        settings: Settings,
        device: Device,
    ) -> Self {
        Self {
            store,
            device,
            settings,
            slot_key: slot_key(master),
            journal_key: master.seal_key("sync journal"),
            state_key: master.seal_key("sync state"),
            cache_key: master.seal_key("sync cache"),
            schedule_key: master.prf_key("sync schedule"),
        }
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.device.disk
    }

    pub fn schedule<'a>(&'a self, charter: &'a Charter) -> Schedule<'a> {
        Schedule::new(&self.schedule_key, self.settings.drip_rate, &charter.eras)
    }

    pub fn staging_dir(&self) -> PathBuf {
        self.device.state_dir.join("staged")
    }

    pub fn staged_path(&self, slot: SlotNumber) -> PathBuf {
        self.staging_dir().join(slot.to_string())
    }
}
