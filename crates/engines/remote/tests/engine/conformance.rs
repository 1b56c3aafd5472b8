//! The suite that every engine passes, on each kind of store.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use caligo_host::{RealDisk, SystemClock};
use caligo_records::Records;
use caligo_remote::{Device, RemoteEngine, Settings};
use caligo_store::{FolderStore, MemoryStore, Store};
use caligo_testkit::records_suite::{self, Subject};

use crate::rig::{Hooked, SCANT_MEMORY, SMALL, Vault, device};

struct Client {
    vault: Vault,
    device: Device,
    engine: Option<RemoteEngine>,
    is_cut_off: Arc<AtomicBool>,
}

impl Client {
    fn new(store: Arc<dyn Store>, settings: Settings, device: Device) -> Self {
        let mut client = Self {
            vault: Vault::on(store, settings),
            device,
            engine: None,
            is_cut_off: Arc::default(),
        };
        client.crash();
        client
    }
}

impl Subject for Client {
    fn records(&self) -> &dyn Records {
        self.engine.as_ref().unwrap()
    }

    fn crash(&mut self) {
        std::mem::take(&mut self.is_cut_off).store(true, Relaxed);
        self.engine = None;
        let is_cut_off = self.is_cut_off.clone();
        let hook = move |_, _: &str| {
            if is_cut_off.load(Relaxed) { Err(io::Error::other("killed")) } else { Ok(()) }
        };
        self.engine = Some(Hooked::around(&self.vault, hook).open(&self.device));
    }

    fn lose_device(&mut self) {
        self.device.disk = device().disk;
        self.crash();
    }
}

const TINY: Settings = Settings { blocks: 32, period: 32, ..SMALL };

#[test]
fn in_memory_with_merges_in_the_background() {
    records_suite::run(|| {
        Client::new(Arc::new(MemoryStore::default()), SMALL, Device { workers: 2, ..device() })
    });
}

#[test]
fn in_memory_with_probed_indexes() {
    records_suite::run(|| {
        Client::new(
            Arc::new(MemoryStore::default()),
            SMALL,
            Device { memory: SCANT_MEMORY, ..device() },
        )
    });
}

#[test]
fn in_a_folder() {
    let dir = tempfile::tempdir().unwrap();
    let store = || {
        FolderStore::new(
            Arc::new(RealDisk),
            Arc::new(SystemClock),
            dir.path().join(caligo_crypto::unique_name()),
        )
    };
    records_suite::run(|| Client::new(Arc::new(store()), TINY, Device { workers: 2, ..device() }));
}
