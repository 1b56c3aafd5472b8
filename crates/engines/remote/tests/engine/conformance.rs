//! The suite that every engine passes, on each kind of store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use caligo_crypto::unique_name;
use caligo_host::{RealDisk, SystemClock};
use caligo_records::Records;
use caligo_remote::{Device, RemoteEngine, Settings};
use caligo_store::{Connecting, FolderStore, MemoryStore, Retrying, Store};
use caligo_testkit::records_suite::{self, Subject};
use caligo_testkit::{FlakyStore, LocalServer, Minio, Plug};
use parking_lot::Mutex;

use crate::rig::{SCANT_MEMORY, SMALL, Vault, device};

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
        let plug = Plug(self.vault.store.clone(), self.is_cut_off.clone());
        self.engine = Some(self.vault.through(Arc::new(plug)).open(&self.device));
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
    let (disk, clock) = (Arc::new(RealDisk), Arc::new(SystemClock));
    on_each_new(|| {
        Arc::new(FolderStore::new(disk.clone(), clock.clone(), dir.path().join(unique_name())))
    });
}

fn on_each_new(store: impl Fn() -> Arc<dyn Store>) {
    records_suite::run(|| Client::new(store(), TINY, Device { workers: 2, ..device() }));
}

#[test]
fn on_our_server() {
    let servers = Mutex::new(Vec::new());
    on_each_new(|| {
        servers.lock().push_mut(LocalServer::start(Arc::new(MemoryStore::default()))).client()
    });
}

#[test]
fn on_a_store_that_times_out_and_loses_replies() {
    let failures = Mutex::new(Vec::new());
    on_each_new(|| {
        let flaky =
            FlakyStore::new(Arc::new(MemoryStore::default()), failures.lock().len() as u64, 0.003);
        failures.lock().push(flaky.failures());
        Arc::new(Retrying::new(flaky, &Connecting::default()))
    });
    assert!(failures.lock().iter().map(|it| it.load(Relaxed)).sum::<u64>() > 100);
}

#[test]
#[ignore = "needs MinIO"]
fn on_s3() {
    let minio = Minio::start();
    on_each_new(|| minio.store(&unique_name()));
}
