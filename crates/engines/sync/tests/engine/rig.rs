//! A simulated device, and a sync client that a test drives by hand.

use std::collections::BTreeMap;
use std::sync::Arc;

use caligo_crypto::MasterKey;
use caligo_records::{NewRecord, Records, Swap};
use caligo_report::{Result, Silent};
use caligo_store::FolderStore;
use caligo_sync::{Access, Device, Reading, Settings, SyncEngine, Wishes};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{FakeClock, SimDisk, noise};

pub const ROOT: u64 = u64::MAX;
pub type Files = BTreeMap<String, Vec<u8>>;

pub fn settings(slots: u64, slot_size: u64, drip_rate: u64) -> Settings {
    let (slots, slot_size, drip_rate) = (Some(slots), Some(slot_size), Some(drip_rate));
    Settings::choose(&Wishes { slots, slot_size, drip_rate, ..Wishes::default() }).unwrap()
}

pub struct Machine {
    pub disk: SimDisk,
    pub clock: Arc<FakeClock>,
    pub settings: Settings,
    pub journal_limit: u64,
    key: MasterKey,
}

impl Machine {
    /// The device that creates a vault.
    pub fn creator(seed: u64, settings: Settings) -> Self {
        let key = MasterKey::from_bytes(noise(seed, 32).try_into().unwrap());
        let machine = Self {
            disk: SimDisk::new(seed),
            clock: Arc::default(),
            settings,
            journal_limit: 1 << 30,
            key,
        };
        SyncEngine::create(machine.store(), &machine.key, settings, machine.device()).unwrap();
        machine
    }

    /// A new device with a full copy of this one's folder.
    pub fn peer(&self) -> Self {
        let peer =
            Self { disk: SimDisk::new(7), clock: Arc::default(), key: self.key.clone(), ..*self };
        peer.set_folder(&self.folder());
        peer
    }

    fn store(&self) -> Arc<FolderStore> {
        Arc::new(
            FolderStore::new(Arc::new(self.disk.clone()), self.clock.clone(), "/folder")
                .with_drafts_in("/drafts"),
        )
    }

    fn device(&self) -> Device {
        Device {
            disk: Arc::new(self.disk.clone()),
            clock: self.clock.clone(),
            state_dir: "/state".into(),
            cache_dir: "/cache".into(),
            label: "laptop".into(),
            journal_limit: self.journal_limit,
            threads: 1,
            progress: Arc::new(Silent),
        }
    }

    pub fn open(&self, access: Access) -> Result<SyncEngine> {
        SyncEngine::open(self.store(), &self.key, self.settings, self.device(), access)
    }

    pub fn writer(&self) -> SyncEngine {
        self.open(Access::Write).unwrap()
    }

    pub fn reader(&self) -> SyncEngine {
        self.open(Access::Read(Reading::Current)).unwrap()
    }

    pub fn folder(&self) -> Files {
        self.disk.files_below("/folder")
    }

    pub fn set_file(&self, name: &str, bytes: Option<&[u8]>) {
        self.disk.plant(format!("/folder/{name}"), bytes);
    }

    pub fn set_folder(&self, files: &Files) {
        let present = self.folder();
        for name in
            present.keys().chain(files.keys()).filter(|name| present.get(*name) != files.get(*name))
        {
            self.set_file(name, files.get(name).map(Vec::as_slice));
        }
    }
}

pub fn read(engine: &SyncEngine, number: u64) -> Result<Option<Vec<u8>>> {
    Ok(engine.get(&[id(number)])?.remove(0).map(|record| record.value))
}

pub fn set_root(engine: &SyncEngine, value: &[u8]) -> Result<()> {
    let version = engine.get(&[id(ROOT)])?.remove(0).map(|record| record.version);
    assert_ne!(engine.swap(id(ROOT), version, value.to_vec())?, Swap::Lost);
    Ok(())
}

/// The value that [`store`] gives a record.
pub fn value(number: u64) -> Vec<u8> {
    noise(number, 4000)
}

/// Writes records and a root, and publishes them.
pub fn store(engine: &SyncEngine, numbers: std::ops::Range<u64>, root: &str) {
    let records: Vec<NewRecord> = numbers.map(|number| record(number, value(number))).collect();
    engine.put(records).unwrap();
    set_root(engine, root.as_bytes()).unwrap();
    engine.publish().unwrap();
}

pub fn root(engine: &SyncEngine) -> Result<String> {
    Ok(String::from_utf8(read(engine, ROOT)?.unwrap_or_default()).unwrap())
}
