//! Servers in this process, with a tap on every message.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use caligo_crypto::MasterKey;
use caligo_records::Records;
use caligo_report::{Error, ErrorKind, Result, Silent, error, fail};
use caligo_split::protocol::{Link, Order, Pull, Request, decode};
use caligo_split::{Device, Node, Server, Settings, SplitEngine, Wishes};
use caligo_store::{MemoryStore, Store};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{Plug, SimDisk, noise};
use parking_lot::{Mutex, RwLock};

/// Five partitions, each with four heights of level.
pub const SMALL: u64 = 256;
pub const SLOT_LEN: usize = 4096 + 12 + 16;

/// A request on its way to a server.
pub struct Message<'a> {
    pub vault: &'a Vault,
    pub server: usize,
    pub is_from_peer: bool,
    pub bytes: &'a [u8],
}

type Tap = dyn Fn(&Message<'_>) -> Result<Vec<u8>> + Send + Sync;

pub struct Vault {
    pub stores: Vec<Arc<dyn Store>>,
    pub master: MasterKey,
    pub settings: Settings,
    processes: Vec<Mutex<Option<Process>>>,
    tap: RwLock<Arc<Tap>>,
    this: Weak<Self>,
}

#[derive(Clone)]
struct Process {
    node: Arc<Node>,
    is_dead: Arc<AtomicBool>,
}

struct Wire {
    vault: Weak<Vault>,
    server: usize,
    is_from_peer: bool,
    sender_is_dead: Arc<AtomicBool>,
}

pub fn cut() -> Error {
    error!(NotNow, "the connection broke")
}

impl Link for Wire {
    fn call(&self, bytes: &[u8], longest: usize, _: Duration) -> Result<Vec<u8>> {
        let vault = self.vault.upgrade().filter(|_| !self.sender_is_dead.load(Relaxed));
        let vault = vault.ok_or_else(|| error!(Io, "killed"))?;
        let (tap, &Self { server, is_from_peer, .. }) = (vault.tap.read().clone(), self);
        let reply = tap(&Message { vault: &vault, server, is_from_peer, bytes })?;
        if reply.len() > longest {
            fail!(Damaged, "a reply is too long");
        }
        Ok(reply)
    }
}

impl Message<'_> {
    pub fn request(&self) -> Option<Request> {
        decode(self.bytes).filter(|_| !self.is_from_peer)
    }

    pub fn order(&self) -> Option<Order> {
        if let Request::Order(order) = self.request()? { Some(*order) } else { None }
    }

    pub fn pull(&self) -> Option<Pull> {
        decode::<Option<Pull>>(self.bytes).flatten().filter(|_| self.is_from_peer)
    }

    pub fn deliver(&self) -> Result<Vec<u8>> {
        // A dead server's thread lives on here, and would keep its client waiting for that answer.
        if self.is_from_peer && self.vault.processes[self.server].lock().is_none() {
            return Err(cut());
        }
        let Process { node, is_dead } = self.vault.process(self.server);
        let reply =
            if self.is_from_peer { node.answer_peer(self.bytes) } else { node.answer(self.bytes) };
        if is_dead.load(Relaxed) { Err(cut()) } else { Ok(reply) }
    }
}

pub fn settings(blocks: u64) -> Settings {
    Settings::choose(&Wishes { capacity: Some(blocks * 4096), block_size: Some(4096) }).unwrap()
}

pub fn device_on(disk: SimDisk) -> Device {
    Device {
        disk: Arc::new(disk),
        state_dir: "/state".into(),
        // It only keeps a broken test from hanging.
        give_up_after: Some(Duration::from_secs(60)),
        progress: Arc::new(Silent),
    }
}

pub fn device() -> Device {
    device_on(SimDisk::new(0))
}

pub fn in_memory(servers: usize) -> Vec<Arc<dyn Store>> {
    (0..servers).map(|_| Arc::new(MemoryStore::default()) as _).collect()
}

impl Vault {
    /// The stores' sides alternate.
    pub fn on(stores: Vec<Arc<dyn Store>>, blocks: u64) -> Arc<Self> {
        let vault = Arc::new_cyclic(|this| Self {
            processes: stores.iter().map(|_| Mutex::default()).collect(),
            stores,
            master: MasterKey::generate(),
            settings: settings(blocks),
            tap: RwLock::new(Arc::new(|message: &Message<'_>| message.deliver())),
            this: this.clone(),
        });
        SplitEngine::create(vault.sides(Arc::default()), &vault.master, vault.settings, device())
            .unwrap();
        vault
    }

    pub fn small() -> Arc<Self> {
        Self::on(in_memory(2), SMALL)
    }

    /// From now on, `tap` carries every message.
    pub fn tap(&self, tap: impl Fn(&Message<'_>) -> Result<Vec<u8>> + Send + Sync + 'static) {
        *self.tap.write() = Arc::new(tap);
    }

    fn process(&self, server: usize) -> Process {
        let start = || {
            let (vault, is_dead) = (self.this.clone(), Arc::<AtomicBool>::default());
            let (store, sender_is_dead) =
                (Plug(self.stores[server].clone(), is_dead.clone()), is_dead.clone());
            let dial = move |peer: &str| -> Result<Arc<dyn Link>> {
                let (vault, sender_is_dead) = (vault.clone(), sender_is_dead.clone());
                Ok(Arc::new(Wire {
                    vault,
                    server: peer.parse().unwrap(),
                    is_from_peer: true,
                    sender_is_dead,
                }))
            };
            Process { node: Arc::new(Node::new(Arc::new(store), Box::new(dial))), is_dead }
        };
        self.processes[server].lock().get_or_insert_with(start).clone()
    }

    /// The server starts again with its client's next message, after `meanwhile`.
    pub fn kill(&self, server: usize, meanwhile: impl FnOnce()) {
        let mut process = self.processes[server].lock();
        if let Some(Process { node, is_dead }) = process.take() {
            is_dead.store(true, Relaxed);
            node.stop();
        }
        meanwhile();
    }

    pub fn sides(&self, client_is_dead: Arc<AtomicBool>) -> [Vec<Server>; 2] {
        let server = |server: usize| {
            let (vault, sender_is_dead) = (self.this.clone(), client_is_dead.clone());
            Server {
                name: format!("server {server}"),
                link: Arc::new(Wire { vault, server, is_from_peer: false, sender_is_dead }),
                introduction: server.to_string(),
            }
        };
        [0, 1].map(|side| (side..self.stores.len()).step_by(2).map(server).collect())
    }

    pub fn mortal_client(&self, device: &Device, is_dead: Arc<AtomicBool>) -> SplitEngine {
        SplitEngine::new(self.sides(is_dead), &self.master, self.settings, device.clone()).unwrap()
    }

    pub fn client(&self, device: &Device) -> SplitEngine {
        self.mortal_client(device, Arc::default())
    }

    /// A client that has stored `0..count`, and made a checkpoint.
    pub fn filled(&self, device: &Device, count: u64) -> SplitEngine {
        let engine = self.client(device);
        fill(&engine, 0..count);
        engine.publish().unwrap();
        engine
    }

    pub fn blobs(&self, server: usize) -> BTreeMap<String, Vec<u8>> {
        let store = &self.stores[server];
        let whole = |name: String| (name.clone(), store.read(&name, 0..u64::MAX).unwrap().unwrap());
        store.list("").unwrap().into_iter().map(|blob| whole(blob.name)).collect()
    }

    pub fn restore(&self, server: usize, blobs: &BTreeMap<String, Vec<u8>>) {
        self.kill(server, || {
            self.blobs(server).keys().for_each(|name| self.stores[server].delete(name).unwrap());
            blobs.iter().for_each(|(name, bytes)| self.stores[server].put(name, bytes).unwrap());
        });
    }
}

pub fn value(number: u64) -> Vec<u8> {
    noise(number, 100)
}

pub fn fill(engine: &SplitEngine, numbers: Range<u64>) {
    engine.put(numbers.map(|number| record(number, value(number))).collect()).unwrap();
}

pub fn values(records: &dyn Records, numbers: Range<u64>) -> Result<Vec<Option<Vec<u8>>>> {
    let found = records.get(&numbers.map(id).collect::<Vec<_>>())?;
    Ok(found.into_iter().map(|record| record.map(|it| it.value)).collect())
}

#[track_caller]
pub fn assert_filled(records: &dyn Records, numbers: Range<u64>) {
    assert!(
        values(records, numbers.clone()).unwrap().into_iter().eq(numbers.map(|it| Some(value(it))))
    );
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.map(drop).expect_err("it should fail");
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
