//! Verified blocks, by their hashes. The kernel reads less than a block at a time.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use caligo_crypto::Digest;
use caligo_files::{Block, Bytes};
use caligo_report::Result;
use lru::LruCache;
use parking_lot::Mutex;

const CACHE_BYTES: u64 = 16 << 20;
const LEAST_BLOCKS: u64 = 8;

/// Whoever comes first fetches it, and the others wait for that.
type Shared = Arc<OnceLock<Result<Arc<Bytes>>>>;

pub struct BlockCache(Mutex<LruCache<Digest, Shared>>);

impl BlockCache {
    pub fn new(block_size: u64) -> Self {
        let blocks = (CACHE_BYTES / block_size).max(LEAST_BLOCKS) as usize;
        Self(Mutex::new(LruCache::new(NonZero::new(blocks).expect("there are some"))))
    }

    pub fn get(&self, block: &Block) -> Result<Arc<Bytes>> {
        let shared = self.0.lock().get_or_insert(block.hash(), Shared::default).clone();
        let fetched = shared.get_or_init(|| block.read().map(Arc::new)).clone();
        fetched.inspect_err(|_| drop(self.0.lock().pop(&block.hash())))
    }

    /// Fetches a block that will be wanted, unless somebody has begun to.
    pub fn warm(&self, block: &Block) {
        if !self.0.lock().contains(&block.hash()) {
            // Whoever wants it will meet the same error.
            let _ = self.get(block);
        }
    }
}
