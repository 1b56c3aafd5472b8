//! Verified blocks, by their hashes. The kernel reads less than a block at a time.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use caligo_crypto::Digest;
use caligo_files::{Block, Bytes};
use caligo_report::Result;
use lru::LruCache;
use parking_lot::Mutex;

use crate::Reach;

const CACHE_BYTES: u64 = 16 << 20;
const LEAST_BLOCKS: u64 = 8;

/// Whoever comes first fetches it, and the others wait for that.
type Shared = Arc<OnceLock<Result<Arc<Bytes>>>>;

pub struct BlockCache {
    blocks: Mutex<LruCache<Digest, Shared>>,
    /// How many blocks one thread fetches at once. Near ones are better spread over the threads.
    batch_len: usize,
}

impl BlockCache {
    pub fn new(block_size: u64, reach: Reach) -> Self {
        let room = NonZero::new((CACHE_BYTES / block_size).max(LEAST_BLOCKS) as usize);
        let batch_len = if reach == Reach::Local { 1 } else { usize::MAX };
        Self { blocks: LruCache::new(room.expect("there are some")).into(), batch_len }
    }

    /// Fetches those of `blocks` that nobody has begun to, and says where each will be.
    fn start(&self, blocks: &[&Block]) -> Vec<Shared> {
        let (mut cache, mut claimed) = (self.blocks.lock(), Vec::new());
        let mut place = |block| {
            let claim = || claimed.push_mut((block, Shared::default())).1.clone();
            cache.get_or_insert(Block::hash(block), claim).clone()
        };
        let places = blocks.iter().map(|block| place(*block)).collect();
        drop(cache);
        let wanted: Vec<_> = claimed.iter().map(|(block, _)| *block).collect();
        let mut fetched = Block::read_all(&wanted).map(Vec::into_iter);
        for (block, place) in claimed {
            let bytes = fetched.as_mut().map(|all| Arc::new(all.next().expect("one for each")));
            if place.get_or_init(|| bytes.map_err(|error| error.clone())).is_err() {
                self.blocks.lock().pop(&block.hash());
            }
        }
        places
    }

    pub fn get(&self, blocks: &[&Block]) -> Result<Vec<Arc<Bytes>>> {
        let places: Vec<_> =
            blocks.chunks(self.batch_len).flat_map(|batch| self.start(batch)).collect();
        // Another thread's batch may have failed for the sake of a block that is not wanted here.
        let finish = |(place, block): (&Shared, &&Block)| {
            place.wait().clone().or_else(|_| block.read().map(Arc::new))
        };
        places.iter().zip(blocks).map(finish).collect()
    }

    /// Fetches blocks that will be wanted.
    pub fn warm(&self, blocks: &[&Block]) {
        blocks.chunks(self.batch_len).for_each(|batch| drop(self.start(batch)));
    }
}
