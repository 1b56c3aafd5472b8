//! A draft that stays open over many commits, as a mount's does.
//!
//! Each of its commits leaves a random *mark* in the root, and keeps that tree from being freed. So
//! changes that were noted under a mark can be applied after a crash exactly once, to the tree that
//! they were made to.

use std::sync::Arc;

use caligo_crypto::{Digest, hex};
use caligo_records::Limits;
use caligo_report::Result;

use super::{Conflict, Draft, Intent, Writers};
use crate::btree::Diff;
use crate::files::{Files, Space};
use crate::item::Ino;
use crate::key::Key;
use crate::root::WriterId;
use crate::view::View;

/// What other writers' commits changed in a draft.
pub struct Merged {
    /// The draft as it was. It can be read until the draft's next commit.
    pub before: View,
    /// The inodes that changed, came or went.
    pub inodes: Vec<Ino>,
    /// The names that did, each with its folder.
    pub names: Vec<(Ino, Vec<u8>)>,
    /// Where both changed the same things.
    pub conflicts: Vec<Conflict>,
}

/// What a draft has written since its last commit, and what it still may.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// What the engine holds, and what a record costs.
    pub limits: Limits,
    /// The most that a commit now would add, in records and changed nodes.
    pub uncommitted: u64,
    /// How much more file data the engine can take.
    pub for_data: u64,
}

fn device_suffix(writer: WriterId) -> String {
    format!(" {}", hex(&writer.device))
}

impl Files {
    /// The mark that this writer left last. Its seat must be one that no import uses.
    pub fn last_mark(&self, writers: &dyn Writers) -> Result<Option<Digest>> {
        let own = self.root()?.reservations.into_iter().find(|it| it.writer == writers.me());
        Ok(own.and_then(|it| it.checkpoint).map(|it| it.job))
    }

    /// Goes on from `mark`, or starts from the newest tree.
    ///
    /// Dropping the draft keeps its mark. Only [`Draft::close`] ends it.
    pub fn begin_lasting(&self, writers: Arc<dyn Writers>, mark: Option<Digest>) -> Result<Draft> {
        let (mut draft, _) = self.resume(writers, mark)?;
        (draft.keeps_reservation, draft.pen.mark) = (true, mark);
        Ok(draft)
    }
}

impl Draft {
    /// The mark of the tree that the changes so far were made to.
    pub fn mark(&self) -> Option<Digest> {
        self.pen.mark
    }

    /// Whether anybody else has committed since this draft did.
    pub fn is_behind(&self) -> Result<bool> {
        Ok(self.files.root()?.ledger.generation != self.view.generation)
    }

    /// Takes in what others are known to have committed, if they changed any file.
    pub fn merge(&mut self) -> Result<Option<Merged>> {
        self.flush()?;
        let (theirs, before) = (self.files.known_root()?.ledger.tree, self.view.clone());
        if theirs == self.base {
            return Ok(None);
        }
        self.rebase(theirs)?;
        self.flush()?;
        let (mut inodes, mut names) = (Vec::new(), Vec::new());
        Diff::new(&before.shelf, &before.tree, &self.view.tree)?.entries(
            &before.shelf,
            |key, _, _| {
                match Key::decode(key)? {
                    Key::Inode(ino) => inodes.push(ino),
                    Key::Entry(dir, name) => names.push((dir, name.to_vec())),
                    _ => {}
                }
                Ok(())
            },
        )?;
        Ok(Some(Merged { before, inodes, names, conflicts: std::mem::take(&mut self.conflicts) }))
    }

    /// Commits under a new mark, unless there is something to [`merge`](Self::merge) first.
    pub fn try_commit(&mut self) -> Result<bool> {
        self.try_commit_as(Intent::Marked)
    }

    /// Lets go of its mark and of older trees without a commit, which others would have to take in.
    /// `false` if it has changes, or there is something to [`merge`](Self::merge) first.
    pub fn try_catch_up(&mut self) -> Result<bool> {
        let ledger = self.files.known_root()?.ledger;
        if ledger.tree != self.base || !self.view.tree.is(self.base) {
            return Ok(false);
        }
        self.pen.move_base(ledger.generation)?;
        self.view.generation = ledger.generation;
        self.pen.sweep(&self.files.known_root()?).map(|()| true)
    }

    /// A name in the top folder that no listing shows. It keeps a file that is removed but still
    /// open on this device.
    pub fn hidden_name(&self, ino: Ino) -> Vec<u8> {
        format!("\0{ino}{}", device_suffix(self.pen.me())).into_bytes()
    }

    /// The hidden names, but for those of other devices that are still at work.
    pub fn unclaimed_hidden(&self) -> Result<Vec<(Vec<u8>, Ino)>> {
        let writers = self.files.known_root()?.reservations.into_iter().map(|it| it.writer);
        let others: Vec<_> =
            writers.filter(|it| it.device != self.pen.me().device).map(device_suffix).collect();
        let mut hidden = self.view.hidden()?;
        hidden.retain(|(name, _)| !others.iter().any(|suffix| name.ends_with(suffix.as_bytes())));
        Ok(hidden)
    }

    /// What is left for this draft.
    pub fn room(&self) -> Room {
        let limits = self.pen.limits;
        let nodes =
            self.view.tree.dirty_nodes() as u64 * limits.cost(self.view.shelf.node_len, true);
        let packed = self.open_pack.as_ref().map_or(0, |(_, pack)| pack.len() as u64);
        let for_data = self.pen.room_for_data().saturating_sub(nodes + packed);
        Room { limits, uncommitted: self.written_bytes() + nodes + packed, for_data }
    }

    /// Learns of a capacity that has grown.
    pub fn refresh_limits(&mut self) {
        self.pen.limits = self.view.shelf.records.limits();
    }

    /// Whether enough of the packs is unused for a draft's [`finish`](Self::finish) to repack.
    pub fn wants_repacking(&self) -> Result<bool> {
        let totals = self.files.known_root()?.ledger.totals;
        Ok(totals.slack > self.tolerated_slack(totals))
    }

    /// Gives up the mark, and what was not committed.
    pub fn close(mut self) -> Result<()> {
        self.let_go()
    }

    /// Like [`close`](Self::close), but its view stays, for as long as nobody frees that tree.
    pub fn let_go(&mut self) -> Result<()> {
        self.keeps_reservation = true;
        self.pen.release()
    }

    /// Whether it has let go or outlived its lease, as of the last look at the root.
    pub fn has_ended(&self) -> Result<bool> {
        self.pen.is_revoked()
    }

    /// Where the capacity has gone, as of the last look at the root.
    pub fn space(&self) -> Result<Space> {
        self.files.space_at(&self.files.known_root()?)
    }
}
