//! What an engine needs from the device that it runs on.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caligo_crypto::{MasterKey, PrfKey, SealKey};
use caligo_host::Disk;
use caligo_report::Progress;
use caligo_store::Store;

use crate::Settings;

/// This device, as one client of one vault sees it.
#[derive(Clone)]
pub struct Device {
    /// Where the two folders below are.
    pub disk: Arc<dyn Disk>,
    /// For the newest entry that each of the device's clients has written.
    pub state_dir: PathBuf,
    /// For what can be fetched again.
    pub cache_dir: PathBuf,
    /// A number that no other open client of this device has.
    pub seat: u32,
    /// How many bytes merges, indexes and the log may take.
    pub memory: u64,
    /// How many threads merge in the background. With none, each access does its share before it
    /// returns, and requests go out in a fixed order.
    pub workers: usize,
    /// How long others should wait for a small access of this client before they finish it.
    pub patience: Duration,
    /// Watches long work.
    pub progress: Arc<dyn Progress>,
}

pub(crate) struct Keys {
    pub query: SealKey,
    pub result: SealKey,
    pub checkpoint: SealKey,
    pub anchor: SealKey,
    pub cache: SealKey,
    pub chain: PrfKey,
    pub level: PrfKey,
}

impl Keys {
    pub fn new(master: &MasterKey) -> Self {
        Self {
            query: master.seal_key("remote query"),
            result: master.seal_key("remote result"),
            checkpoint: master.seal_key("remote checkpoint"),
            anchor: master.seal_key("remote anchor"),
            cache: master.seal_key("remote cache"),
            chain: master.prf_key("remote chain"),
            level: master.prf_key("remote level"),
        }
    }
}

/// Everything about an open engine that never changes.
pub(crate) struct Context {
    pub store: Arc<dyn Store>,
    pub device: Device,
    pub settings: Settings,
    pub keys: Keys,
}

impl Context {
    pub fn disk(&self) -> &dyn Disk {
        &*self.device.disk
    }

    /// How long to wait for a client that has `bytes` to move. It allows for a slow link.
    pub fn patience_for(&self, bytes: u64, bytes_per_patience: u64) -> Duration {
        self.device.patience.mul_f64(1.0 + bytes as f64 / bytes_per_patience as f64)
    }
}
