//! The few steps that every operation is made of, and that the log holds.

use std::borrow::Cow;
use std::ops::Range;

use caligo_files::{Attributes, Ino, Inode, Xattrs};
use caligo_report::Result;
use serde::{Deserialize, Serialize};

use super::Live;

#[derive(Serialize, Deserialize)]
pub enum Change<'a> {
    Add(Ino, Inode),
    Destroy(Ino),
    Attach {
        dir: Ino,
        name: Cow<'a, [u8]>,
        ino: Ino,
    },
    Detach {
        dir: Ino,
        name: Cow<'a, [u8]>,
    },
    SetAttributes(Ino, Attributes),
    SetExtras(Ino, Xattrs),
    Resize(Ino, u64),
    /// Within one block. It makes the file longer if it must.
    Write {
        ino: Ino,
        offset: u64,
        #[serde(serialize_with = "serde_bytes::serialize")]
        bytes: Cow<'a, [u8]>,
    },
    ClearBlocks(Ino, Range<u64>),
}

impl Live {
    /// Reads the block that `change` keeps a part of. Damage there costs only this change.
    pub(super) fn prepare(&mut self, change: &Change) -> Result<()> {
        let block_size = self.view().block_size();
        match *change {
            Change::Write { ino, offset, ref bytes } => {
                let replaced = if offset % block_size == 0 { bytes.len() } else { 0 };
                self.load(ino, offset / block_size, replaced)
            }
            Change::Resize(ino, size) if size % block_size > 0 => {
                let last = self.view().block(ino, size / block_size)?;
                let is_cut = last.is_some_and(|it| it.stored() as u64 > size % block_size);
                if is_cut { self.load(ino, size / block_size, 0) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    pub(super) fn apply(&mut self, change: Change) -> Result<()> {
        self.promises.has_freed |=
            matches!(change, Change::Destroy(_) | Change::Resize(..) | Change::ClearBlocks(..));
        match change {
            Change::Add(ino, inode) => self.draft.add(ino, inode),
            Change::Destroy(ino) => {
                self.forget_blocks(ino, 0..u64::MAX);
                self.draft.destroy(ino)
            }
            Change::Attach { dir, name, ino } => self.draft.attach(dir, &name, ino),
            Change::Detach { dir, name } => self.draft.detach(dir, &name).map(drop),
            Change::SetAttributes(ino, attributes) => {
                self.draft.update(ino, |inode| inode.attributes = attributes).map(drop)
            }
            Change::SetExtras(ino, extras) => self.draft.set_extras(ino, &extras),
            Change::Resize(ino, size) => self.cut(ino, size),
            Change::Write { ino, offset, bytes } => self.overwrite(ino, offset, &bytes),
            Change::ClearBlocks(ino, blocks) => {
                self.forget_blocks(ino, blocks.clone());
                self.draft.clear_blocks(ino, blocks)
            }
        }
    }
}
