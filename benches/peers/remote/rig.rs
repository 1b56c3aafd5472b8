//! Vaults in their steady state, and their clients.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caligo_crypto::{MasterKey, unique_name};
use caligo_host::{RealDisk, SystemClock};
use caligo_records::{RecordId, Records};
use caligo_remote::{DEFAULT_MEMORY, Device, RemoteEngine, Settings, Wishes};
use caligo_report::Silent;
use caligo_store::{Appended, Blob, FolderStore, Read, Reply, Request, Store};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{Dice, noise};
use rand::RngExt;

use crate::bench::Bench;
use crate::server::Server;

pub const BLOCKS: u64 = 1 << 16;
/// The positions between two bottom levels, at that size.
pub const CYCLE: u64 = 1 << 14;
pub const BATCH: u64 = 64;

/// A vault of [`BLOCKS`], with default settings but for the block size.
pub struct Vault<'a> {
    bench: &'a Bench,
    master: MasterKey,
    pub settings: Settings,
}

impl<'a> Vault<'a> {
    pub fn new(bench: &'a Bench, block_size: u64) -> Self {
        let wishes = Wishes {
            capacity: Some(BLOCKS * block_size),
            block_size: Some(block_size),
            period: None,
        };
        Self {
            bench,
            master: MasterKey::from_bytes([1; 32]),
            settings: Settings::choose(&wishes, DEFAULT_MEMORY).unwrap(),
        }
    }

    pub fn create(&self, store: &dyn Store) {
        RemoteEngine::create(store, &self.master, self.settings).unwrap();
    }

    /// Half full, and so old that its bottom level has its full size. With `CALIGO_BENCH_KEEP`, it
    /// is made in that folder and used again.
    pub fn serve_steady(&self) -> Server {
        let kept = std::env::var_os("CALIGO_BENCH_KEEP").map_or(self.bench.path(""), PathBuf::from);
        let data =
            kept.join(format!("steady-{}-{}", self.settings.block_size, self.settings.period));
        let store = Arc::new(FolderStore::new(
            Arc::new(RealDisk),
            Arc::new(SystemClock),
            data.join("blobs"),
        ));
        if !data.exists() {
            self.create(&*store);
        }
        let (client, value) = (self.client(store), noise(0, self.settings.block_size as usize));
        for first in (client.status().unwrap().positions..5 * CYCLE + CYCLE / 2).step_by(256) {
            client
                .put(
                    (first..first + 256)
                        .map(|number| record(number % (BLOCKS / 2), &*value))
                        .collect(),
                )
                .unwrap();
        }
        assert_eq!(client.usage().unwrap().used, client.limits().capacity / 2);
        drop(client);
        Server::start(self.bench, "store", &data)
    }

    /// A new device, with the settings of the command line.
    pub fn client(&self, store: Arc<dyn Store>) -> RemoteEngine {
        let home = self.bench.path(&unique_name());
        let device = Device {
            disk: Arc::new(RealDisk),
            state_dir: home.join("state"),
            cache_dir: home.join("cache"),
            seat: 0,
            memory: DEFAULT_MEMORY,
            workers: 8,
            patience: Duration::from_secs(2),
            progress: Arc::new(Silent),
        };
        RemoteEngine::open(store, &self.master, self.settings, device).unwrap()
    }

    /// Reads or writes `len` of the stored blocks, picked at random.
    pub fn access(&self, client: &RemoteEngine, dice: &mut Dice, len: u64) {
        let numbers: Vec<_> = (0..len).map(|_| dice.random_range(0..BLOCKS / 2)).collect();
        if dice.random() {
            client.get(&numbers.into_iter().map(id).collect::<Vec<RecordId>>()).unwrap();
        } else {
            let value = vec![1; self.settings.block_size as usize];
            client
                .put(numbers.into_iter().map(|number| record(number, &*value)).collect())
                .unwrap();
        }
    }
}

thread_local! {
    /// The calls that this thread has made to a [`Counting`] store.
    pub static CALLS: Cell<u32> = const { Cell::new(0) };
}

/// On our server, each call is one round trip.
pub struct Counting(pub Arc<dyn Store>);

impl Counting {
    fn counted(&self) -> &dyn Store {
        CALLS.set(CALLS.get() + 1);
        &*self.0
    }
}

impl Store for Counting {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.counted().read(name, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.counted().put(name, bytes)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.counted().put_if_absent(name, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.counted().delete(name)
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.counted().list(prefix)
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.counted().read_many(reads)
    }

    fn read_waiting(
        &self,
        reads: &[Read<'_>],
        patience: Duration,
    ) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.counted().read_waiting(reads, patience)
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        self.counted().delete_many(names)
    }

    fn append(&self, log: &str, numbers: Range<u64>, bytes: &[u8]) -> io::Result<Appended> {
        self.counted().append(log, numbers, bytes)
    }

    fn exchange(&self, requests: &[Request<'_>]) -> io::Result<Vec<Reply>> {
        self.counted().exchange(requests)
    }
}
