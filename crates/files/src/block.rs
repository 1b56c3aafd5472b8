//! Single blocks of a file, for callers that keep a cache of their own.

use std::sync::Arc;

use caligo_crypto::Digest;
use caligo_report::Result;

use crate::item::{Extent, Ino};
use crate::key::Key;
use crate::shelf::{Bytes, Shelf};
use crate::view::View;

/// The stored start of one block of a file. The rest of the block is zeros.
#[derive(Clone)]
pub struct Block {
    shelf: Arc<Shelf>,
    extent: Extent,
}

impl Block {
    /// Equal only for equal bytes.
    pub fn hash(&self) -> Digest {
        self.extent.hash
    }

    /// How many bytes are stored.
    pub fn stored(&self) -> usize {
        self.extent.len as usize
    }

    /// Fetches and verifies them.
    pub fn read(&self) -> Result<Bytes> {
        Ok(self.shelf.read(&[self.extent])?.remove(0))
    }

    /// Fetches blocks of one vault in one call.
    pub fn read_all(blocks: &[&Self]) -> Result<Vec<Bytes>> {
        let extents: Vec<_> = blocks.iter().map(|block| block.extent).collect();
        blocks.first().map_or(Ok(Vec::new()), |first| first.shelf.read(&extents))
    }
}

impl View {
    /// One block of a file, unless it is a hole.
    pub fn block(&self, ino: Ino, number: u64) -> Result<Option<Block>> {
        let extent = self.value(Key::Extent(ino, number))?;
        Ok(extent.map(|extent| Block { shelf: self.shelf.clone(), extent }))
    }

    /// A file's blocks that are not holes, with their numbers, from `first` on.
    pub fn blocks(&self, ino: Ino, first: u64) -> impl Iterator<Item = Result<(u64, Block)>> {
        self.extents(ino, first).map(|found| {
            found.map(|(number, extent)| (number, Block { shelf: self.shelf.clone(), extent }))
        })
    }
}
