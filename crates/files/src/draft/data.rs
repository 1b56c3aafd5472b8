//! Changing a file's bytes. Short blocks share a record, a *pack*, since each record costs an access.

use std::ops::Range;

use caligo_report::{Result, fail, size};

use super::Draft;
use crate::item::{Extent, Ino, MAX_FILE_SIZE, Pack};
use crate::key::Key;

/// Refuses a length above [`MAX_FILE_SIZE`].
pub fn check_file_size(len: u64) -> Result<()> {
    if len > MAX_FILE_SIZE {
        fail!(TooLarge, "a file may have at most {}", size(MAX_FILE_SIZE));
    }
    Ok(())
}

/// Zeros at the end of a block are not stored, so a block of them is a hole.
pub fn trim_zeros(bytes: &mut Vec<u8>) {
    let zero_chunks = bytes.rchunks_exact(64).take_while(|chunk| *chunk == [0; 64]).count();
    bytes.truncate(bytes.len() - zero_chunks * 64);
    bytes.truncate(bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
}

impl Draft {
    /// Replaces one block of a file, unless it already holds `bytes`. The file's size is not changed.
    pub fn write_block(&mut self, ino: Ino, block: u64, mut bytes: Vec<u8>) -> Result<()> {
        assert!(bytes.len() <= self.view.shelf.block_size, "more than a block");
        trim_zeros(&mut bytes);
        let (key, len) = (Key::Extent(ino, block), bytes.len() as u64);
        let old: Option<Extent> = self.view.value(key)?;
        let hash = (len > 0).then(|| self.view.shelf.hash(&bytes));
        if old.map(|old| old.hash) == hash {
            return Ok(());
        }
        match hash {
            Some(hash) => {
                let (counter, offset_in_pack) = self.store_bytes(bytes)?;
                self.set(key, &Extent { counter, offset_in_pack, len: len as u32, hash })?;
            }
            None => self.set_raw(&key.encode(), None)?,
        }
        self.note_new_content(ino, len, old.map_or(0, |old| old.len.into()))
    }

    fn note_new_content(&mut self, ino: Ino, added: u64, removed: u64) -> Result<()> {
        self.update(ino, |inode| {
            inode.stored = (inode.stored + added).saturating_sub(removed);
            (inode.revision, inode.origin) = (inode.revision + 1, 0);
        })
        .map(drop)
    }

    /// Makes whole blocks of a file a hole.
    pub fn clear_blocks(&mut self, ino: Ino, blocks: Range<u64>) -> Result<()> {
        let mut removed = 0;
        for extent in self.view.extents(ino, blocks.start) {
            let (block, extent) = extent?;
            if block >= blocks.end {
                break;
            }
            self.set_raw(&Key::Extent(ino, block).encode(), None)?;
            removed += u64::from(extent.len);
        }
        if removed > 0 { self.note_new_content(ino, 0, removed) } else { Ok(()) }
    }

    /// Cuts a file short, or adds a hole to it.
    pub fn set_size(&mut self, ino: Ino, size: u64) -> Result<()> {
        check_file_size(size)?;
        let block_size = self.view.block_size();
        let (last_block, kept) = (size / block_size, size % block_size);
        let last: Option<Extent> = self.view.value(Key::Extent(ino, last_block))?;
        if let Some(last) = last.filter(|last| kept > 0 && u64::from(last.len) > kept) {
            self.flush()?;
            let bytes = self.view.shelf.read(&[last])?[0][..kept as usize].to_vec();
            self.write_block(ino, last_block, bytes)?;
        }
        self.clear_blocks(ino, size.div_ceil(block_size)..u64::MAX)?;
        if self.view.inode(ino)?.size != size {
            self.update(ino, |inode| inode.size = size)?;
            self.note_new_content(ino, 0, 0)?;
        }
        Ok(())
    }

    pub(super) fn store_bytes(&mut self, bytes: Vec<u8>) -> Result<(u64, Option<u32>)> {
        let block_size = self.view.shelf.block_size;
        let packed = self.open_pack.as_ref().map_or(0, |(_, pack)| pack.len());
        self.pen.check_room_for_data(packed + bytes.len())?;
        if bytes.len() > block_size / 2 {
            let counter = self.pen.new_counter()?;
            return self.pen.write(counter, bytes, false).map(|()| (counter, None));
        }
        if packed + bytes.len() > block_size {
            self.seal_pack()?;
        }
        let (counter, pack) = match &mut self.open_pack {
            Some(open) => open,
            none => none.insert((self.pen.new_counter()?, Vec::new())),
        };
        pack.extend(&bytes);
        Ok((*counter, Some((pack.len() - bytes.len()) as u32)))
    }

    /// Writes the open pack. How much of it is live is worked out at the commit.
    pub(super) fn seal_pack(&mut self) -> Result<()> {
        let Some((counter, pack)) = &self.open_pack else { return Ok(()) };
        self.set(Key::Pack(*counter), &Pack { len: pack.len() as u32, live: 0 })?;
        self.open_pack.take().map_or(Ok(()), |(counter, pack)| self.pen.write(counter, pack, false))
    }
}
