//! Walks a source beside the vault's tree, and decides what happens to each name.

use std::collections::{HashMap, HashSet};

use caligo_report::{Error, Result, error, fail, is_damage};

use super::filter::Filter;
use super::source::{Item, Source, Start};
use super::store::{Slot, Storing};
use super::{Change, Import, Imported, ListChange, Unreadable};
use crate::draft::{check_file_size, trim_zeros};
use crate::files::Files;
use crate::item::{Attributes, Entry, Extent, Ino, Inode, Kind};
use crate::ledger::Snapshot;
use crate::path::{VaultPath, check_depth, check_name};
use crate::view::View;

pub enum Target<'a> {
    Plan { view: View, newest: Option<&'a Snapshot>, list: Option<ListChange<'a>> },
    Store(&'a mut Storing),
}

/// Whose fault an error is: a source's costs one file, and the vault's ends the run.
pub enum Failure {
    Source(Error),
    Vault(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Vault(error)
    }
}

pub type Outcome<T> = Result<T, Failure>;

pub struct Mirror<'a, S: Source> {
    files: &'a Files,
    source: &'a S,
    import: &'a Import,
    filter: Filter,
    target: Target<'a>,
    path: VaultPath,
    /// The inodes of sources that have several names.
    links: HashMap<(u64, u64), Option<Ino>>,
    /// The inodes with several names that already stand for some source.
    claimed: HashSet<Ino>,
    report: Imported,
}

/// Reading a file changes the other two times, so they are no reason to store it again.
pub fn differ(left: Attributes, right: Attributes) -> bool {
    (left.mode, left.uid, left.gid, left.modified)
        != (right.mode, right.uid, right.gid, right.modified)
}

impl<'a, S: Source> Mirror<'a, S> {
    pub fn new(
        files: &'a Files,
        source: &'a S,
        import: &'a Import,
        target: Target<'a>,
    ) -> Result<Self> {
        let (links, claimed, report) = Default::default();
        Ok(Self {
            files,
            source,
            import,
            filter: Filter::new(&import.excludes)?,
            target,
            path: import.to.clone(),
            links,
            claimed,
            report,
        })
    }

    fn view(&self) -> &View {
        match &self.target {
            Target::Plan { view, .. } => view,
            Target::Store(storing) => storing.draft.view(),
        }
    }

    pub fn run(mut self, starts: &[Start<S::Dir>]) -> Result<Imported> {
        let to = &self.import.to;
        let folder = match (self.view().find(to)?, &mut self.target) {
            (Some(Entry { ino, kind: Kind::Dir }), _) => Some(ino),
            (Some(_), _) => fail!(NotADirectory, "{to} is not a folder"),
            (None, Target::Store(storing)) => Some(storing.draft.make_dirs(to)?),
            (None, Target::Plan { .. }) => None,
        };
        for Start { dir, name, stored_as } in starts {
            self.filter.start_at(self.source.local_path(dir, name), stored_as.is_some());
            match stored_as {
                Some(stored_as) => match self.check_start(dir, name, folder, stored_as) {
                    Ok(()) => self.visit(dir, name, folder, stored_as)?,
                    refusal => self.note_failure(refusal, dir, name)?,
                },
                None => {
                    let outcome = self
                        .source
                        .enter(dir, name)
                        .map_err(Failure::Source)
                        .and_then(|it| self.entries(&it, folder));
                    if let (Err(Failure::Source(_)), Unreadable::DropDamaged(_), Some(folder)) =
                        (&outcome, self.import.unreadable, folder)
                    {
                        self.remove_all_but(folder, &[])?;
                    }
                    self.note_failure(outcome, dir, name)?;
                }
            }
        }
        Ok(self.report)
    }

    /// The user named this source, so it must not come to nothing without a word.
    fn check_start(
        &self,
        dir: &S::Dir,
        name: &[u8],
        folder: Option<Ino>,
        stored_as: &[u8],
    ) -> Outcome<()> {
        let item = self.source.describe(dir, name).map_err(Failure::Source)?;
        let old = folder.map(|folder| self.view().lookup(folder, stored_as)).transpose()?.flatten();
        Err(Failure::Source(if self.import.forbidden.contains(&item.identity) {
            error!(Invalid, "it belongs to the vault itself")
        } else if item.inode.kind == Kind::Symlink && old.is_some_and(|it| it.kind != Kind::Symlink)
        {
            // Its disk may only be unplugged.
            error!(NotFound, "this symlink leads nowhere, so what the vault has is kept")
        } else {
            return Ok(());
        }))
    }

    fn note_failure(&mut self, outcome: Outcome<()>, dir: &S::Dir, name: &[u8]) -> Result<()> {
        match outcome {
            Err(Failure::Vault(error)) => return Err(error),
            Err(Failure::Source(cause)) => {
                let problem =
                    Error::new(cause.kind(), format!("{}: {cause}", self.source.show(dir, name)));
                match self.import.unreadable {
                    Unreadable::Fail => return Err(problem),
                    Unreadable::DropDamaged(most)
                        if !is_damage(&cause) || self.report.problems.len() as u64 >= most =>
                    {
                        return Err(problem);
                    }
                    _ => self.report.problems.push(problem),
                }
            }
            Ok(()) => {}
        }
        Ok(())
    }

    /// `folder` is `None` when a plan comes to a folder that the vault does not have yet.
    fn visit(
        &mut self,
        dir: &S::Dir,
        name: &[u8],
        folder: Option<Ino>,
        stored_as: &[u8],
    ) -> Result<()> {
        match &mut self.target {
            Target::Store(storing) => storing.checkpoint_if_due(None)?,
            _ if self.files.host.progress.should_stop() => {
                fail!(Interrupted, "stopped; nothing was changed")
            }
            _ => {}
        }
        self.path.push(stored_as);
        let outcome =
            if self.is_excluded() { Ok(()) } else { self.mirror(dir, name, folder, stored_as) };
        self.path.truncate(self.path.names().len() - 1);
        if let (Err(Failure::Source(cause)), Target::Store(storing), Some(folder)) =
            (&outcome, &mut self.target, folder)
            && matches!(self.import.unreadable, Unreadable::DropDamaged(_))
            && is_damage(cause)
            && storing.draft.view().lookup(folder, stored_as)?.is_some()
        {
            storing.draft.remove_tree(folder, stored_as)?;
        }
        self.note_failure(outcome, dir, name)
    }

    fn is_excluded(&self) -> bool {
        self.filter.excludes(&self.path.names()[self.import.to.names().len()..])
    }

    fn mirror(
        &mut self,
        dir: &S::Dir,
        name: &[u8],
        folder: Option<Ino>,
        stored_as: &[u8],
    ) -> Outcome<()> {
        let item = self.source.describe(dir, name).map_err(Failure::Source)?;
        if self.import.forbidden.contains(&item.identity) {
            self.report.skipped.push(self.source.show(dir, name));
            return Ok(());
        }
        let limits = check_name(stored_as)
            .and(check_depth(self.path.names().len()))
            .and(check_file_size(item.inode.size));
        limits.map_err(Failure::Source)?;
        let entry =
            folder.map(|folder| self.view().lookup(folder, stored_as)).transpose()?.flatten();
        let old = entry
            .map(|entry| self.view().inode(entry.ino).map(|inode| (entry.ino, inode)))
            .transpose()?;
        if old.is_some_and(|(_, it)| it.kind == Kind::Dir && it.size > 0)
            && item.inode.kind != Kind::Dir
        {
            if !self.import.delete {
                let refusal = error!(
                    IsADirectory,
                    "{} is a folder in the vault; `--delete` replaces it", self.path
                );
                return Err(Failure::Source(refusal));
            }
            self.count(Some(Change::Remove));
        }
        let slot = Slot { folder, name: stored_as, old };
        if item.inode.kind == Kind::Dir {
            self.mirror_folder(dir, name, &item, slot)
        } else {
            self.mirror_file(dir, name, &item, slot)
        }
    }

    fn mirror_folder(&mut self, dir: &S::Dir, name: &[u8], item: &Item, slot: Slot) -> Outcome<()> {
        let inside = self.source.enter(dir, name).map_err(Failure::Source)?;
        let extras = self.source.extras(dir, name, item).map_err(Failure::Source)?;
        let kept = slot.old.filter(|(_, inode)| inode.kind == Kind::Dir);
        let is_same = match kept {
            Some((ino, inode)) => {
                !differ(inode.attributes, item.inode.attributes)
                    && self.view().extras(ino)? == extras
            }
            None => false,
        };
        self.count((!is_same).then_some(slot.change()));
        let folder = match &mut self.target {
            Target::Store(storing) if !is_same => Some(storing.store_folder(&slot, item, &extras)?),
            _ => kept.map(|(ino, _)| ino),
        };
        self.entries(&inside, folder)
    }

    fn entries(&mut self, dir: &S::Dir, folder: Option<Ino>) -> Outcome<()> {
        let names = self.source.names(dir).map_err(Failure::Source)?;
        if let Some(folder) = folder {
            self.remove_all_but(folder, &names)?;
        }
        Ok(names.iter().try_for_each(|name| self.visit(dir, name, folder, name))?)
    }

    /// Deals with the entries that the source does not have.
    fn remove_all_but(&mut self, folder: Ino, names: &[Vec<u8>]) -> Result<()> {
        let is_resumed = matches!(&self.target, Target::Store(storing) if storing.is_resumed());
        for entry in (self.import.delete || is_resumed)
            .then(|| self.view().entries(folder, b""))
            .into_iter()
            .flatten()
        {
            let (name, entry) = entry?;
            self.path.push(&name);
            let outcome = match &mut self.target {
                _ if names.binary_search(&name).is_ok() => Ok(()),
                Target::Store(storing) if !self.import.delete => {
                    storing.check_not_stored_before(entry.ino)
                }
                _ => self.remove(folder, &name, entry),
            };
            self.path.truncate(self.path.names().len() - 1);
            outcome?;
        }
        Ok(())
    }

    fn remove(&mut self, folder: Ino, name: &[u8], entry: Entry) -> Result<()> {
        if self.is_excluded() {
            return Ok(());
        }
        if entry.kind == Kind::Dir && self.holds_excluded(entry.ino)? {
            return self.remove_all_but(entry.ino, &[]);
        }
        self.count(Some(Change::Remove));
        self.report.growth -= self.freed_by_removing(entry)?;
        if let Target::Store(storing) = &mut self.target {
            storing.draft.remove_tree(folder, name)?;
        }
        Ok(())
    }

    fn holds_excluded(&self, dir: Ino) -> Result<bool> {
        let mut walk = self.view().walk(dir, &self.path);
        while let Some(visit) = walk.next().filter(|_| !self.import.excludes.is_empty()) {
            visit?;
            if self.filter.excludes(&walk.path().names()[self.import.to.names().len()..]) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The file data that only this entry leads to, and that no snapshot holds. Only a plan counts it.
    fn freed_by_removing(&self, entry: Entry) -> Result<i64> {
        let Target::Plan { view, newest, .. } = &self.target else { return Ok(0) };
        let below = (entry.kind == Kind::Dir)
            .then(|| view.walk(entry.ino, &self.path))
            .into_iter()
            .flatten();
        let mut freed = 0;
        for entry in [Ok(entry)].into_iter().chain(below.map(|visit| visit.map(|it| it.entry))) {
            let Entry { ino, kind } = entry?;
            for extent in (kind == Kind::File && view.inode(ino)?.names == 1)
                .then(|| view.extents(ino, 0))
                .into_iter()
                .flatten()
            {
                let (_, extent) = extent?;
                freed += i64::from(extent.len)
                    * i64::from(!newest.as_ref().is_some_and(|it| it.holds(extent.counter)));
            }
        }
        Ok(freed)
    }

    fn mirror_file(&mut self, dir: &S::Dir, name: &[u8], item: &Item, slot: Slot) -> Outcome<()> {
        if let Some(first) = self.links.get(&item.identity).copied() {
            let is_linked = first.is_some() && first == slot.old.map(|(ino, _)| ino);
            self.count((!is_linked).then_some(slot.change()));
            if let (Target::Store(storing), Some(ino), false) = (&mut self.target, first, is_linked)
            {
                storing.give_name(&slot, ino)?;
            }
            return Ok(());
        }
        let mut reused = slot
            .old
            .filter(|(ino, inode)| inode.kind == item.inode.kind && !self.claimed.contains(ino));
        let is_same =
            reused.map_or(Ok(false), |(ino, inode)| self.is_same(dir, name, item, ino, inode))?;
        // Changing it in place would also change names that may no longer be links to this source.
        reused = reused.filter(|(_, inode)| is_same || inode.names == 1);
        let (ino, is_changed) = match &mut self.target {
            _ if is_same => (reused.map(|(ino, _)| ino), false),
            Target::Store(storing) => {
                let extras = self.source.extras(dir, name, item).map_err(Failure::Source)?;
                let block_size = storing.draft.view().block_size();
                let blocks = (item.inode.kind == Kind::File)
                    .then(|| self.source.blocks(dir, name, item, block_size));
                let blocks = blocks.transpose().map_err(Failure::Source)?;
                let (ino, is_changed) =
                    storing.store_file(&slot, reused.map(|(ino, _)| ino), item, &extras, blocks)?;
                (Some(ino), is_changed)
            }
            Target::Plan { .. } => {
                self.report.growth += self.growth(item, slot.old)?;
                (None, true)
            }
        };
        self.report.bytes +=
            if is_changed && item.inode.kind == Kind::File { item.inode.stored } else { 0 };
        self.count(is_changed.then_some(slot.change()));
        self.claimed.extend(reused.filter(|(_, inode)| inode.names > 1).map(|(ino, _)| ino));
        self.links.extend((item.inode.names > 1).then_some((item.identity, ino)));
        Ok(())
    }

    /// The least room that the file adds. If a snapshot holds the old version, each changed block
    /// adds more, and only the commit can tell whether that fits.
    fn growth(&self, item: &Item, old: Option<(Ino, Inode)>) -> Result<i64> {
        let Some((ino, inode)) = old else { return Ok(item.inode.stored as i64) };
        let freed = self.freed_by_removing(Entry { ino, kind: inode.kind })?;
        Ok((item.inode.stored as i64 - freed.max(inode.stored as i64)).max(-freed))
    }

    /// Whether the stored inode is what the source is, where that is worth finding out here.
    fn is_same(
        &self,
        dir: &S::Dir,
        name: &[u8],
        item: &Item,
        ino: Ino,
        old: Inode,
    ) -> Outcome<bool> {
        let new = item.inode;
        if differ(old.attributes, new.attributes)
            || (old.size, old.device) != (new.size, new.device)
        {
            return Ok(false);
        }
        if new.origin != 0 && new.origin == old.origin {
            return Ok(true);
        }
        // Storing compares each block anyway, and notes the new origin.
        let will_be_stored = match &self.target {
            Target::Plan { list, .. } => list.is_none() && self.report.changes_anything(),
            Target::Store(_) => true,
        };
        if will_be_stored && old.names == 1 {
            return Ok(false);
        }
        let view = self.view();
        if view.extras(ino)? != self.source.extras(dir, name, item).map_err(Failure::Source)? {
            return Ok(false);
        }
        let mut extents = view.extents(ino, 0);
        let blocks = (new.kind == Kind::File)
            .then(|| self.source.blocks(dir, name, item, view.block_size()));
        for block in blocks.transpose().map_err(Failure::Source)?.into_iter().flatten() {
            let (block, mut bytes) = block.map_err(Failure::Source)?;
            trim_zeros(&mut bytes);
            let is_next = |(stored, extent): (u64, Extent)| {
                stored == block && extent.hash == view.shelf.hash(&bytes)
            };
            if !bytes.is_empty() && !extents.next().transpose()?.is_some_and(is_next) {
                return Ok(false);
            }
        }
        Ok(extents.next().is_none())
    }

    fn count(&mut self, change: Option<Change>) {
        *match change {
            Some(Change::Add) => &mut self.report.added,
            Some(Change::Update) => &mut self.report.updated,
            Some(Change::Remove) => &mut self.report.removed,
            None => &mut self.report.unchanged,
        } += 1;
        if let (Target::Plan { list: Some(list), .. }, Some(change)) = (&mut self.target, change) {
            list(change, &self.path);
        }
    }
}
