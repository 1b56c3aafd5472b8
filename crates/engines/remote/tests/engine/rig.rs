//! Small vaults, whose merges come round in a few hundred accesses.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use caligo_crypto::MasterKey;
use caligo_records::Records;
use caligo_remote::{DEFAULT_MEMORY, Device, RemoteEngine, Settings};
use caligo_report::{Result, Silent};
use caligo_store::{Blob, MemoryStore, Store};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{SimDisk, noise};

/// Levels of 16, 32 and 64 positions, a cycle of 128, and an index in two passes from 64 on.
pub const SMALL: Settings = Settings { blocks: 320, block_size: 4096, period: 16, index_step: 32 };
/// So little that no index is kept.
pub const SCANT_MEMORY: u64 = 1024;
pub const WHOLE: Range<u64> = 0..u64::MAX;

#[derive(Clone)]
pub struct Vault {
    pub store: Arc<dyn Store>,
    pub master: MasterKey,
    pub settings: Settings,
}

/// A new device, whose accesses do their merges before they return.
pub fn device() -> Device {
    Device {
        disk: Arc::new(SimDisk::new(0)),
        state_dir: "/state".into(),
        cache_dir: "/cache".into(),
        seat: 0,
        memory: DEFAULT_MEMORY,
        workers: 0,
        patience: Duration::from_millis(20),
        progress: Arc::new(Silent),
    }
}

impl Vault {
    pub fn on(store: Arc<dyn Store>, settings: Settings) -> Self {
        let master = MasterKey::generate();
        RemoteEngine::create(&*store, &master, settings).unwrap();
        Self { store, master, settings }
    }

    pub fn small() -> Self {
        Self::on(Arc::new(MemoryStore::default()), SMALL)
    }

    pub fn try_open(&self, device: &Device) -> Result<RemoteEngine> {
        RemoteEngine::open(self.store.clone(), &self.master, self.settings, device.clone())
    }

    pub fn open(&self, device: &Device) -> RemoteEngine {
        self.try_open(device).unwrap()
    }

    pub fn unopened(&self, device: &Device) -> RemoteEngine {
        RemoteEngine::unopened(self.store.clone(), &self.master, self.settings, device.clone())
    }

    /// The same vault, as another store shows it.
    pub fn through(&self, store: Arc<dyn Store>) -> Self {
        Self { store, ..self.clone() }
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.store.list(folder).unwrap().into_iter().map(|blob| blob.name).collect()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        self.store.read(name, WHOLE).unwrap().unwrap()
    }

    /// A copy on a store of its own.
    pub fn fork(&self) -> Self {
        let copy = self.through(Arc::new(MemoryStore::default()));
        copy.become_like(self);
        copy
    }

    pub fn become_like(&self, other: &Self) {
        self.names("").iter().for_each(|name| self.store.delete(name).unwrap());
        other.names("").iter().for_each(|name| self.store.put(name, &other.bytes(name)).unwrap());
    }
}

pub fn value(number: u64) -> Vec<u8> {
    noise(number, 100)
}

pub fn fill(engine: &RemoteEngine, numbers: Range<u64>) {
    engine.put(numbers.map(|number| record(number, value(number))).collect()).unwrap();
}

pub fn values(records: &dyn Records, numbers: Range<u64>) -> Result<Vec<Option<Vec<u8>>>> {
    let found = records.get(&numbers.map(id).collect::<Vec<_>>())?;
    Ok(found.into_iter().map(|record| record.map(|it| it.value)).collect())
}

pub fn assert_filled(records: &dyn Records, numbers: Range<u64>) {
    assert!(
        values(records, numbers.clone()).unwrap().into_iter().eq(numbers.map(|it| Some(value(it))))
    );
}

/// What a [`Hooked`] store is about to do, or has just done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    BeforeRead,
    BeforeWrite,
    AfterWrite,
}

type Hook = dyn Fn(Moment, &str) -> io::Result<()> + Send + Sync;

/// Calls a hook around each request. The hook can delay it, or make it fail.
pub struct Hooked(Arc<dyn Store>, Box<Hook>);

impl Hooked {
    pub fn around(
        vault: &Vault,
        hook: impl Fn(Moment, &str) -> io::Result<()> + Send + Sync + 'static,
    ) -> Vault {
        vault.through(Arc::new(Self(vault.store.clone(), Box::new(hook))))
    }

    fn write<T>(&self, name: &str, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.1(Moment::BeforeWrite, name)?;
        let outcome = action()?;
        self.1(Moment::AfterWrite, name).map(|()| outcome)
    }
}

impl Store for Hooked {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.1(Moment::BeforeRead, name).and_then(|()| self.0.read(name, range))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(name, || self.0.put(name, bytes))
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.write(name, || self.0.put_if_absent(name, bytes))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.write(name, || self.0.delete(name))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.1(Moment::BeforeRead, prefix).and_then(|()| self.0.list(prefix))
    }
}
