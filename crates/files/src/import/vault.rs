//! Another vault's tree as a source. Its block size may differ.

use std::collections::VecDeque;

use caligo_report::{Result, error};

use super::source::{Blocks, Item, Source};
use crate::item::{Entry, Ino, Kind, ROOT};
use crate::path::VaultPath;
use crate::shelf::{BATCH_BYTES, encode};
use crate::view::{View, Xattrs};

impl View {
    /// The name `.` stands for the folder itself.
    fn child(&self, (dir, _): &(Ino, VaultPath), name: &[u8]) -> Result<Entry> {
        match name {
            b"." => Ok(Entry { ino: ROOT, kind: Kind::Dir }),
            _ => self.lookup(*dir, name)?.ok_or_else(|| error!(NotFound, "it is gone")),
        }
    }

    /// The blocks of the next stretch of a file that has any data, from `offset` on.
    fn read_stretch(
        &self,
        ino: Ino,
        offset: u64,
        size: u64,
        block_size: u64,
    ) -> Result<VecDeque<(u64, Vec<u8>)>> {
        let next = self.extents(ino, offset / self.block_size()).next().transpose()?;
        let first = next.map_or(size.next_multiple_of(block_size), |(block, _)| {
            offset.max(block * self.block_size())
        }) / block_size;
        let start = first * block_size;
        let end = size.min(start + (BATCH_BYTES as u64).next_multiple_of(block_size)).max(start);
        let mut stretch = vec![0; (end - start) as usize];
        self.read(ino, start..end, |offset, bytes| {
            stretch[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        })?;
        Ok((first..).zip(stretch.chunks(block_size as usize).map(<[u8]>::to_vec)).collect())
    }
}

impl Source for View {
    type Dir = (Ino, VaultPath);

    fn names(&self, (dir, _): &Self::Dir) -> Result<Vec<Vec<u8>>> {
        self.entries(*dir, b"").map(|entry| Ok(entry?.0)).collect()
    }

    fn describe(&self, dir: &Self::Dir, name: &[u8]) -> Result<Item> {
        let ino = self.child(dir, name)?.ino;
        let mut inode = self.inode(ino)?;
        let fingerprint =
            self.shelf.hash(&encode(&(ino, inode.revision, inode.origin, inode.attributes)));
        inode.origin = u128::from_le_bytes(*fingerprint.first_chunk().expect("32 bytes")) | 1;
        Ok(Item { inode, identity: (0, ino) })
    }

    fn enter(&self, dir: &Self::Dir, name: &[u8]) -> Result<Self::Dir> {
        Ok((
            self.child(dir, name)?.ino,
            if name == b"." { dir.1.clone() } else { dir.1.join(name) },
        ))
    }

    fn extras(&self, _: &Self::Dir, _: &[u8], item: &Item) -> Result<Xattrs> {
        View::extras(self, item.identity.1)
    }

    fn blocks(&self, _: &Self::Dir, _: &[u8], item: &Item, block_size: u64) -> Result<Blocks<'_>> {
        let (ino, size, mut offset, mut ready) =
            (item.identity.1, item.inode.size, 0, VecDeque::new());
        Ok(Box::new(std::iter::from_fn(move || {
            if ready.is_empty() && offset < size {
                match self.read_stretch(ino, offset, size, block_size) {
                    Ok(stretch) => ready = stretch,
                    Err(error) => return Some(Err(self.explain(error))),
                }
                offset = ready.back().map_or(size, |(block, _)| (block + 1) * block_size);
            }
            ready.pop_front().map(Ok)
        })))
    }

    fn show(&self, (_, path): &Self::Dir, name: &[u8]) -> String {
        path.join(name).to_string()
    }
}
