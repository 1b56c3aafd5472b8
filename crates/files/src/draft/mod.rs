//! A tree that is being changed. Nobody else sees any of it until it is committed.

mod commit;
mod data;
mod edit;
mod lasting;
mod merge;
mod paths;
mod pen;
mod repack;
mod settle;

use std::sync::Arc;

use caligo_crypto::Digest;
use caligo_report::{Error, ErrorKind, Result};
use serde::Serialize;

use crate::btree::Top;
use crate::files::Files;
use crate::key::Key;
use crate::root::{Checkpoint, Unfinished};
use crate::shelf::{Counter, encode};
use crate::view::View;
pub(crate) use commit::Intent;
pub use commit::check_snapshot_name;
pub use data::check_file_size;
pub(crate) use data::trim_zeros;
pub(crate) use edit::MAX_XATTR_LEN;
pub use lasting::{Merged, Room};
pub use merge::{Conflict, same_content};
use pen::Pen;
pub use pen::{Presence, Writers};
pub(crate) use settle::owned_record;

/// Changed nodes are written out when they take more memory than this.
const MAX_DIRTY_BYTES: usize = 32 << 20;

/// Changes to the tree. Dropping it undoes what was not committed.
pub struct Draft {
    pub(crate) files: Files,
    pub(crate) view: View,
    /// The committed tree that the changes were made to.
    pub(crate) base: Option<Top>,
    pen: Pen,
    open_pack: Option<(Counter, Vec<u8>)>,
    conflicts: Vec<Conflict>,
    /// Whether dropping it leaves its checkpoint for a later run.
    keeps_reservation: bool,
}

impl Files {
    /// Starts changing the newest tree.
    pub fn begin(&self, writers: Arc<dyn Writers>) -> Result<Draft> {
        Ok(self.resume(writers, None)?.0)
    }

    /// Goes on from where a run of `job` was interrupted, if one was.
    pub(crate) fn resume(
        &self,
        writers: Arc<dyn Writers>,
        job: Option<Digest>,
    ) -> Result<(Draft, Option<Unfinished>)> {
        let (pen, root, checkpoint) = Pen::begin(self, writers, job)?;
        let (base, tree) = checkpoint
            .as_ref()
            .map_or((root.ledger.tree, root.ledger.tree), |it| (it.base, it.tree));
        let view = self.view_of(&root).with_tree(tree);
        let mut draft = Draft {
            files: self.clone(),
            view,
            base,
            pen,
            open_pack: None,
            conflicts: Vec::new(),
            keeps_reservation: false,
        };
        match draft.pen.sweep(&root) {
            // A lost list of garbage must not keep a repair from starting.
            Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
            _ => Ok((draft, checkpoint.and_then(|it| it.unfinished))),
        }
    }
}

impl Draft {
    /// The tree with the changes so far. New file data can be read once it is flushed.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Tells damage from data that others have freed, after this draft lost its place.
    pub fn explain(&self, error: Error) -> Error {
        self.pen.explain(error)
    }

    /// Hands the file data that was written to the engine.
    pub fn flush(&mut self) -> Result<()> {
        self.seal_pack()?;
        self.pen.send()
    }

    pub(crate) fn set(&mut self, key: Key, value: &impl Serialize) -> Result<()> {
        self.set_raw(&key.encode(), Some(&encode(value)))
    }

    pub(crate) fn set_raw(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        if self.view.tree.dirty_nodes() * self.view.shelf.node_len > MAX_DIRTY_BYTES {
            self.store_nodes()?;
        }
        self.view.tree.set(&self.view.shelf, key, value)
    }

    fn store_nodes(&mut self) -> Result<Option<Top>> {
        let top = self.view.tree.store(&self.view.shelf, |node| self.pen.write_linked(node))?;
        self.pen.send().map(|()| top)
    }

    /// What the records written since the last commit cost.
    pub(crate) fn written_bytes(&self) -> u64 {
        self.pen.written_bytes
    }

    /// Notes in the root how far `job` has got, without showing it to readers.
    pub(crate) fn checkpoint(&mut self, job: Digest, unfinished: Option<Unfinished>) -> Result<()> {
        self.seal_pack()?;
        let tree = self.store_nodes()?;
        let (written, written_bytes) = (self.pen.written.clone(), self.pen.written_bytes);
        self.pen.checkpoint(Checkpoint {
            job,
            base: self.base,
            tree,
            written,
            written_bytes,
            unfinished,
        })
    }

    /// Ends the draft, and leaves its last checkpoint for the same job to resume from.
    pub(crate) fn suspend(mut self) {
        self.keeps_reservation = true;
    }

    /// Commits, takes back the room of packs that have grown empty, and ends the draft.
    pub fn finish(mut self) -> Result<Vec<Conflict>> {
        let conflicts = self.commit()?;
        // The commit stands whether or not this works, and the next writer tries again.
        let _ = self.repack();
        Ok(conflicts)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.keeps_reservation {
            // If this fails, the next writer clears up.
            let _ = self.pen.release();
        }
    }
}
