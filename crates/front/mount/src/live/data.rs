//! File data. A block that is written in parts stays in memory until a commit, so that many small
//! writes cost the engine one record.

use std::ops::Range;
use std::sync::Arc;

use caligo_files::{Block, Ino, check_file_size};
use caligo_report::Result;

use super::room::Need;
use super::{Change, Live};
use crate::Reach;

/// About what a block takes besides its bytes, in the tree and in the engine.
const BYTES_PER_BLOCK: u64 = 170;
const MAX_DIRTY_BYTES: usize = 32 << 20;
/// Enough for full batches. Requests wait while they are sent.
const SHARED_DIRTY_BYTES: usize = 4 << 20;

pub struct DirtyBlock {
    bytes: Arc<Vec<u8>>,
    /// The length of the block that it will replace.
    stored: usize,
}

impl DirtyBlock {
    pub fn growth(&self) -> u64 {
        self.bytes.len().saturating_sub(self.stored) as u64
    }
}

/// The start of one block of a file. The rest of the block is zeros.
pub enum Piece {
    /// Not handed to the engine yet.
    Dirty(Arc<Vec<u8>>),
    /// To be fetched, which needs no lock.
    Stored(Block),
}

impl Live {
    /// One block of a file, unless it is a hole.
    pub fn piece(&self, ino: Ino, block: u64) -> Result<Option<Piece>> {
        match self.dirty.get(&(ino, block)) {
            Some(dirty) => Ok(Some(Piece::Dirty(dirty.bytes.clone()))),
            None => Ok(self.view().block(ino, block)?.map(Piece::Stored)),
        }
    }

    /// The first block of a file from `first` on that is only in memory.
    pub fn next_dirty_block(&self, ino: Ino, first: u64) -> Option<u64> {
        self.dirty.range((ino, first)..=(ino, u64::MAX)).next().map(|((_, block), _)| *block)
    }

    /// Writes as much of `bytes` as lies in one block, and returns how much that is.
    pub fn write(&mut self, ino: Ino, offset: u64, bytes: &[u8]) -> Result<usize> {
        let block_size = self.view().block_size();
        let bytes = &bytes[..bytes.len().min((block_size - offset % block_size) as usize)];
        check_file_size(offset.saturating_add(bytes.len() as u64))?;
        self.existing(ino)?;
        self.admit(self.need(
            ino,
            offset / block_size,
            offset % block_size + bytes.len() as u64,
        )?)?;
        self.make([Change::Write { ino, offset, bytes: bytes.into() }])?;
        Ok(bytes.len())
    }

    /// Cuts a file short, or adds a hole to it.
    pub fn resize(&mut self, ino: Ino, size: u64) -> Result<()> {
        check_file_size(size)?;
        let block_size = self.view().block_size();
        let is_cut = size < self.existing(ino)?.size && !size.is_multiple_of(block_size);
        let bytes = if is_cut { self.need(ino, size / block_size, 0)?.bytes } else { 0 };
        self.admit(Need { bytes, ..Need::FREEING })?;
        self.make([Change::Resize(ino, size)])
    }

    /// Makes a part of a file read as zeros, and frees the whole blocks in it.
    pub fn punch(&mut self, ino: Ino, range: Range<u64>) -> Result<()> {
        let (block_size, size) = (self.view().block_size(), self.existing(ino)?.size);
        let end = if range.end >= size { size.next_multiple_of(block_size) } else { range.end };
        let whole = range.start.div_ceil(block_size)..end / block_size;
        let head = range.start..(whole.start * block_size).min(end).min(size);
        let tail = (whole.end * block_size).max(whole.start * block_size)..end;
        let (mut changes, mut bytes) = (Vec::new(), 0);
        for part in [head, tail].into_iter().filter(|part| !part.is_empty()) {
            if self.piece(ino, part.start / block_size)?.is_some() {
                bytes += block_size;
                let zeros = vec![0; (part.end - part.start) as usize];
                changes.push(Change::Write { ino, offset: part.start, bytes: zeros.into() });
            }
        }
        changes.extend((!whole.is_empty()).then_some(Change::ClearBlocks(ino, whole)));
        self.admit(Need { bytes, ..Need::FREEING })?;
        self.make(changes)
    }

    /// What it takes for a block to change, and to be at least `len` long.
    fn need(&self, ino: Ino, block: u64, len: u64) -> Result<Need> {
        let (held, stored) = match self.dirty.get(&(ino, block)) {
            Some(dirty) => (dirty.bytes.len() as u64, dirty.stored as u64),
            None => (0, self.view().block(ino, block)?.map_or(0, |it| it.stored() as u64)),
        };
        let before = held.max(stored);
        let listing = if before == 0 { BYTES_PER_BLOCK } else { 0 };
        Ok(Need {
            growth: len.saturating_sub(before) + listing,
            bytes: len.max(before) - held,
            is_freeing: false,
        })
    }

    /// Brings a block into memory. Its first `replaced` bytes are about to be overwritten.
    pub(super) fn load(&mut self, ino: Ino, block: u64, replaced: usize) -> Result<()> {
        if !self.dirty.contains_key(&(ino, block)) {
            let old = self.view().block(ino, block)?;
            let stored = old.as_ref().map_or(0, Block::stored);
            let kept = old.filter(|_| stored > replaced).map(|it| it.read()).transpose()?;
            let bytes = Arc::new(kept.map_or(Vec::new(), |bytes| bytes.to_vec()));
            self.dirty_bytes += bytes.len();
            self.dirty.insert((ino, block), DirtyBlock { bytes, stored });
        }
        Ok(())
    }

    pub(super) fn overwrite(&mut self, ino: Ino, offset: u64, new: &[u8]) -> Result<()> {
        let block_size = self.view().block_size();
        let (block, start) = (offset / block_size, (offset % block_size) as usize);
        let bytes =
            Arc::make_mut(&mut self.dirty.get_mut(&(ino, block)).expect("it was loaded").bytes);
        self.dirty_bytes -= bytes.len();
        bytes.resize(bytes.len().max(start), 0);
        let (over, beyond) = new.split_at(new.len().min(bytes.len() - start));
        bytes[start..][..over.len()].copy_from_slice(over);
        bytes.extend_from_slice(beyond);
        self.dirty_bytes += bytes.len();
        if self.view().inode(ino)?.size < offset + new.len() as u64 {
            self.draft.set_size(ino, offset + new.len() as u64)?;
        }
        // A block that is written whole is seldom written again soon.
        if new.len() as u64 == block_size && self.setup.reach == Reach::Local {
            self.spill(ino, block).and_then(|()| self.draft.flush())
        } else {
            Ok(())
        }
    }

    pub(super) fn cut(&mut self, ino: Ino, size: u64) -> Result<()> {
        let block_size = self.view().block_size();
        self.forget_blocks(ino, size.div_ceil(block_size)..u64::MAX);
        let (block, kept) = (size / block_size, (size % block_size) as usize);
        if let Some(last) = self.dirty.get_mut(&(ino, block)) {
            self.dirty_bytes -= last.bytes.len().saturating_sub(kept);
            Arc::make_mut(&mut last.bytes).truncate(kept);
            // Memory has all that is left of it.
            last.stored = 0;
            self.draft.clear_blocks(ino, block..block + 1)?;
        }
        self.draft.set_size(ino, size)
    }

    pub(super) fn forget_blocks(&mut self, ino: Ino, blocks: Range<u64>) {
        let forgotten = self.dirty.extract_if((ino, blocks.start)..(ino, blocks.end), |_, _| true);
        self.dirty_bytes -= forgotten.map(|(_, block)| block.bytes.len()).sum::<usize>();
    }

    fn spill(&mut self, ino: Ino, block: u64) -> Result<()> {
        let DirtyBlock { bytes, .. } = self.dirty.remove(&(ino, block)).expect("it is dirty");
        self.dirty_bytes -= bytes.len();
        self.draft.write_block(ino, block, Arc::unwrap_or_clone(bytes))
    }

    /// Hands every block to the engine, in the order of their files, so that neighbours share packs.
    pub(super) fn spill_all(&mut self) -> Result<()> {
        while let Some((&(ino, block), _)) = self.dirty.first_key_value() {
            self.spill(ino, block)?;
        }
        self.draft.flush()
    }

    pub(super) fn relieve(&mut self) -> Result<()> {
        let most =
            if self.setup.reach == Reach::Local { MAX_DIRTY_BYTES } else { SHARED_DIRTY_BYTES };
        if self.dirty_bytes >= most { self.spill_all() } else { Ok(()) }
    }
}
