//! Writes one source file into the draft, so that a failure or an interruption spoils no file.

use std::collections::HashSet;

use caligo_crypto::Digest;
use caligo_report::{Result, fail};

use super::Change;
use super::mirror::{Failure, Outcome, differ};
use super::source::{Blocks, Item};
use crate::btree::Diff;
use crate::draft::{Conflict, Draft};
use crate::item::{Ino, Inode, Kind};
use crate::key::Key;
use crate::root::Unfinished;
use crate::shelf::decode;
use crate::view::Xattrs;

/// The most that an interruption loses.
const CHECKPOINT_BYTES: u64 = 64 << 20;

/// A name in the vault, and what has it now.
pub struct Slot<'a> {
    pub folder: Option<Ino>,
    pub name: &'a [u8],
    pub old: Option<(Ino, Inode)>,
}

impl Slot<'_> {
    pub fn change(&self) -> Change {
        if self.old.is_some() { Change::Update } else { Change::Add }
    }

    fn folder(&self) -> Ino {
        self.folder.expect("only a plan has folders that do not exist")
    }
}

pub struct Storing {
    pub draft: Draft,
    job: Digest,
    checkpoint_bytes: u64,
    checkpointed: u64,
    /// The file at which an earlier run was interrupted, until this run comes to it.
    leftover: Option<Unfinished>,
    /// The inodes that earlier runs changed, and the folders above them.
    stored_before: HashSet<Ino>,
    pub must_start_over: bool,
}

impl Storing {
    pub fn new(draft: Draft, job: Digest, leftover: Option<Unfinished>) -> Result<Self> {
        let checkpoint_bytes =
            CHECKPOINT_BYTES.min(draft.files.shelf.records.limits().capacity / 4);
        let (view, mut stored_before) = (&draft.view, HashSet::new());
        Diff::new(&view.shelf, &draft.base.into(), &view.tree)?.entries(
            &view.shelf,
            |key, _, after| {
                if let (Key::Inode(ino), Some(inode)) = (Key::decode(key)?, after) {
                    stored_before.insert(ino);
                    let parent = decode::<Inode>(inode)?.parent;
                    if !stored_before.contains(&parent) {
                        stored_before.extend(view.ancestors(parent)?);
                    }
                }
                Ok(())
            },
        )?;
        let checkpointed = draft.written_bytes();
        Ok(Self {
            checkpointed,
            draft,
            job,
            checkpoint_bytes,
            leftover,
            stored_before,
            must_start_over: false,
        })
    }

    pub fn is_resumed(&self) -> bool {
        !self.stored_before.is_empty()
    }

    /// A user may have stopped the last run in order to take this out of the source.
    pub fn check_not_stored_before(&mut self, ino: Ino) -> Result<()> {
        self.must_start_over = self.stored_before.contains(&ino);
        if self.must_start_over { fail!(NotNow, "the source has changed") } else { Ok(()) }
    }

    /// A safe point, inside the file `current` or between two.
    pub fn checkpoint_if_due(&mut self, current: Option<&Unfinished>) -> Result<()> {
        let should_stop = self.draft.files.host.progress.should_stop();
        if should_stop || self.draft.written_bytes() >= self.checkpointed + self.checkpoint_bytes {
            if current.is_some() {
                self.drop_leftover()?;
            }
            self.draft.checkpoint(self.job, current.or(self.leftover.as_ref()).cloned())?;
            self.checkpointed = self.draft.written_bytes();
        }
        if should_stop {
            fail!(
                Interrupted,
                "stopped; the vault's files are unchanged, and the same command goes on from here"
            );
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Conflict>> {
        self.drop_leftover()?;
        self.draft.finish()
    }

    fn drop_leftover(&mut self) -> Result<()> {
        self.leftover.take().map_or(Ok(()), |leftover| self.revert(&leftover))
    }

    /// Makes a half-written file what it is in the committed tree.
    fn revert(&mut self, Unfinished { dir, name, ino }: &Unfinished) -> Result<()> {
        let base = self.draft.view.with_tree(self.draft.base);
        match (self.draft.view.find_inode(*ino)?, base.find_inode(*ino)?) {
            (None, _) => Ok(()),
            (Some(Inode { names, parent, .. }), Some(old)) => {
                self.draft.share_content(&base, *ino)?;
                self.draft.update(*ino, |inode| *inode = Inode { names, parent, ..old }).map(drop)
            }
            (Some(Inode { names: 0, .. }), None) => self.draft.destroy(*ino),
            (Some(_), None) => self.draft.remove_tree(*dir, name).map(drop),
        }
    }

    /// Gives the name to `ino`, in place of what had it.
    pub fn give_name(&mut self, slot: &Slot, ino: Ino) -> Result<()> {
        if slot.old.is_some() {
            self.draft.remove_tree(slot.folder(), slot.name)?;
        }
        self.draft.attach(slot.folder(), slot.name, ino)
    }

    pub fn store_folder(&mut self, slot: &Slot, item: &Item, extras: &Xattrs) -> Result<Ino> {
        let ino = match slot.old {
            Some((ino, Inode { kind: Kind::Dir, .. })) => ino,
            _ => {
                let ino = self.draft.new_inode(Inode::new(Kind::Dir, item.inode.attributes))?;
                self.give_name(slot, ino).map(|()| ino)?
            }
        };
        self.draft.set_extras(ino, extras)?;
        self.draft.update(ino, |inode| inode.attributes = item.inode.attributes).map(|_| ino)
    }

    /// Stores anything but a folder, in the inode `reused` or a new one. Says whether it changed.
    pub fn store_file(
        &mut self,
        slot: &Slot,
        reused: Option<Ino>,
        item: &Item,
        extras: &Xattrs,
        blocks: Option<Blocks>,
    ) -> Outcome<(Ino, bool)> {
        let (dir, name, new) = (slot.folder(), slot.name.to_vec(), item.inode);
        let is_this_one = |it: &mut Unfinished| match reused {
            Some(ino) => it.ino == ino,
            None => {
                (it.dir, &it.name, new.kind) == (dir, &name, Kind::File)
                    && slot.old.is_none_or(|(old, _)| old != it.ino)
            }
        };
        let resumed = self.leftover.take_if(is_this_one).map(|it| it.ino);
        let resumed =
            resumed.filter(|ino| self.draft.view.find_inode(*ino).is_ok_and(|it| it.is_some()));
        let ino = reused
            .or(resumed)
            .map_or_else(|| self.draft.new_inode(Inode::new(new.kind, new.attributes)), Ok)?;
        let (before, current) = (self.draft.view.inode(ino)?, Unfinished { dir, name, ino });
        if let Some(blocks) = blocks {
            let written = self.write_content(&current, blocks, new.size);
            if let Err(Failure::Source(_)) = written {
                self.revert(&current)?;
            }
            written?;
        }
        self.draft.set_extras(ino, extras)?;
        let after = self.draft.update(ino, |inode| {
            if differ(inode.attributes, new.attributes) {
                inode.attributes = new.attributes;
            }
            (inode.size, inode.device, inode.origin) = (new.size, new.device, new.origin);
        })?;
        if reused.is_none() {
            self.give_name(slot, ino)?;
        }
        Ok((
            ino,
            reused.is_none()
                || resumed.is_some()
                || Inode { origin: before.origin, ..after } != before,
        ))
    }

    fn write_content(&mut self, file: &Unfinished, blocks: Blocks, size: u64) -> Outcome<()> {
        let mut next = 0;
        for block in blocks {
            let (block, bytes) = block.map_err(Failure::Source)?;
            if block > next {
                self.draft.clear_blocks(file.ino, next..block)?;
            }
            if block > 0 {
                self.checkpoint_if_due(Some(file))?;
            }
            self.draft.files.host.progress.advance(bytes.len() as u64);
            self.draft.write_block(file.ino, block, bytes)?;
            next = block + 1;
        }
        self.draft.clear_blocks(file.ino, next..u64::MAX)?;
        Ok(self.draft.set_size(file.ino, size)?)
    }
}
