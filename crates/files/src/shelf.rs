//! Records by counter, verified against the hash that their parent holds.

use std::num::NonZero;
use std::sync::Arc;

use caligo_crypto::{Digest, MasterKey, PrfKey};
use caligo_records::{RecordId, Records, Version};
use caligo_report::{Error, Result, error};
use lru::LruCache;
use parking_lot::Mutex;
use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use crate::btree::Node;
use crate::item::Extent;
use crate::root::Root;

const MAX_NODE_LEN: usize = 32 << 10;
/// Where a record costs its bytes, a change to one file should upload few others' entries.
const SHORT_NODE_LEN: usize = 4 << 10;
const NODE_CACHE_BYTES: usize = 32 << 20;
const PACK_CACHE_BYTES: usize = 16 << 20;
/// How much is asked of an engine, or given to it, in one call.
pub const BATCH_BYTES: usize = 4 << 20;
const DELETE_BATCH: usize = 4096;

/// Numbers a record. The root is 0.
pub type Counter = u64;
pub type Counters = RangeSet<Counter>;

/// Names a vital record, and says what it must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub counter: Counter,
    pub len: u32,
    pub hash: Digest,
}

/// An extent's bytes, which may be a part of a shared pack.
pub struct Bytes(Arc<Vec<u8>>, std::ops::Range<usize>);

impl std::ops::Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

pub struct Shelf {
    pub records: Arc<dyn Records>,
    pub block_size: usize,
    pub node_len: usize,
    id_key: PrfKey,
    hash_key: PrfKey,
    nodes: Mutex<LruCache<Digest, Arc<Node>>>,
    packs: Mutex<LruCache<Counter, Arc<Vec<u8>>>>,
    /// The newest root that was read or written through this shelf.
    pub known_root: Mutex<Option<(Root, Option<Version>)>>,
}

pub fn lost() -> Error {
    error!(Damaged, "some stored data is lost; run `caligo check`")
}

pub fn malformed() -> Error {
    error!(Damaged, "the file tree is malformed; run `caligo check`")
}

impl Shelf {
    pub fn new(records: Arc<dyn Records>, master: &MasterKey) -> Self {
        let limits = records.limits();
        let block_size = limits.block_size as usize;
        let node_len =
            block_size.min(if limits.counts_bytes() { SHORT_NODE_LEN } else { MAX_NODE_LEN });
        let room =
            |bytes: usize, each: usize| NonZero::new(bytes / each).unwrap_or(NonZero::<usize>::MIN);
        Self {
            records,
            block_size,
            node_len,
            id_key: master.prf_key("files id"),
            hash_key: master.prf_key("files hash"),
            nodes: Mutex::new(LruCache::new(room(NODE_CACHE_BYTES, node_len))),
            packs: Mutex::new(LruCache::new(room(PACK_CACHE_BYTES, block_size))),
            known_root: Mutex::default(),
        }
    }

    /// How many blocks go into one call.
    pub fn batch_len(&self) -> usize {
        (BATCH_BYTES / self.block_size).max(1)
    }

    pub fn id(&self, counter: Counter) -> RecordId {
        RecordId(self.id_key.digest(&counter.to_le_bytes()))
    }

    pub fn hash(&self, bytes: &[u8]) -> Digest {
        self.hash_key.digest(bytes)
    }

    pub fn fetch(&self, counters: impl IntoIterator<Item = Counter>) -> Result<Vec<Vec<u8>>> {
        let ids: Vec<_> = counters.into_iter().map(|counter| self.id(counter)).collect();
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        self.records
            .get(&ids)?
            .into_iter()
            .map(|record| Ok(record.ok_or_else(lost)?.value))
            .collect()
    }

    pub fn fetch_linked(&self, links: &[Link]) -> Result<Vec<Vec<u8>>> {
        let values = self.fetch(links.iter().map(|link| link.counter))?;
        let verifies = links
            .iter()
            .zip(&values)
            .all(|(link, value)| self.hash_key.verifies(value, &link.hash));
        if verifies { Ok(values) } else { Err(lost()) }
    }

    pub fn node(&self, link: &Link) -> Result<Arc<Node>> {
        if let Some(node) = self.nodes.lock().get(&link.hash) {
            return Ok(node.clone());
        }
        let node = self.fetch_node(link)?;
        self.keep_node(link, node.clone());
        Ok(node)
    }

    /// Reads a node from the engine, whatever the cache holds.
    pub fn fetch_node(&self, link: &Link) -> Result<Arc<Node>> {
        let bytes = self.fetch_linked(&[*link])?.pop().ok_or_else(lost)?;
        Node::decode(bytes).map(Arc::new).ok_or_else(malformed)
    }

    pub fn keep_node(&self, link: &Link, node: Arc<Node>) {
        self.nodes.lock().put(link.hash, node);
    }

    pub fn forget_cached(&self) {
        self.nodes.lock().clear();
        self.packs.lock().clear();
    }

    /// The bytes of each extent, fetched in one batch.
    pub fn read(&self, extents: &[Extent]) -> Result<Vec<Bytes>> {
        let cut = |record: &Arc<Vec<u8>>, extent: &Extent| {
            let start = extent.offset_in_pack.unwrap_or(0) as usize;
            let range = start..start + extent.len as usize;
            self.hash_key
                .verifies(record.get(range.clone())?, &extent.hash)
                .then(|| Bytes(record.clone(), range))
        };
        let from_cache = |extent: &Extent| {
            let pack = extent
                .offset_in_pack
                .and_then(|_| self.packs.lock().get(&extent.counter).cloned())?;
            cut(&pack, extent)
        };
        let cached: Vec<_> = extents.iter().map(from_cache).collect();
        let mut wanted: Vec<_> = extents
            .iter()
            .zip(&cached)
            .filter(|(_, it)| it.is_none())
            .map(|(it, _)| it.counter)
            .collect();
        wanted.sort_unstable();
        wanted.dedup();
        let fetched: Vec<_> =
            self.fetch(wanted.iter().copied())?.into_iter().map(Arc::new).collect();
        let finish = |(extent, cached): (&Extent, Option<Bytes>)| {
            cached.map(Ok).unwrap_or_else(|| {
                let record = &fetched[wanted.partition_point(|counter| *counter < extent.counter)];
                if extent.offset_in_pack.is_some() {
                    self.packs.lock().put(extent.counter, record.clone());
                }
                cut(record, extent).ok_or_else(lost)
            })
        };
        extents.iter().zip(cached).map(finish).collect()
    }

    pub fn delete(&self, counters: &Counters) -> Result<()> {
        let mut ids = counters.iter().cloned().flatten().map(|counter| self.id(counter)).peekable();
        while ids.peek().is_some() {
            self.records.delete(&ids.by_ref().take(DELETE_BATCH).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the tree's values encode")
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| malformed())
}
