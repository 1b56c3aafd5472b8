//! Re-applies a draft's changes on a tree that another writer committed first.
//!
//! No content is lost: if both changed a file, both versions are kept, and an edit beats a delete.
//! If both moved something, the first move stands. A move that would form a cycle is undone.
//! Data that the other writer freed is copied, never linked again, because snapshots rely on that.

use std::collections::{BTreeMap, HashMap, HashSet};

use caligo_report::Result;

use super::Draft;
use crate::btree::{Diff, Top};
use crate::item::{Entry, Ino, Inode, Kind, ROOT};
use crate::key::Key;
use crate::path::{MAX_NAME_LEN, VaultPath};
use crate::shelf::{decode, malformed};
use crate::view::View;

/// Two writers changed the same thing, and the user should look at the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conflict {
    /// Both wanted one name. One of the two versions is at this path, beside the other.
    BothKept(VaultPath),
    /// One removed or moved this, while the other changed it. It is kept here.
    Kept(VaultPath),
}

impl std::fmt::Display for Conflict {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BothKept(path) => {
                write!(formatter, "two writers used one name, so one version is now {path}")
            }
            Self::Kept(path) => write!(
                formatter,
                "{path} was changed by one writer and removed by another, and is kept"
            ),
        }
    }
}

type Name = (Ino, Vec<u8>);

struct Merge<'a> {
    draft: &'a mut Draft,
    base: View,
    mine: View,
    theirs: View,
    /// Files that are removed while they are open. They count as deleted.
    hidden_by_me: HashSet<Ino>,
    hidden_by_them: HashSet<Ino>,
    removed: Vec<(Name, Entry)>,
    added: Vec<(Name, Entry)>,
    /// Files that I changed, and they changed or deleted.
    contested: Vec<Ino>,
    /// My folders that were merged into theirs of the same name.
    aliases: HashMap<Ino, Ino>,
    /// The names to tell the user of, and whether each is a second version.
    notable: Vec<(Name, bool)>,
}

impl Draft {
    pub(super) fn rebase(&mut self, theirs: Option<Top>) -> Result<()> {
        let mine = self.view.clone();
        let (base, their_view) = (mine.with_tree(self.base), mine.with_tree(theirs));
        let hidden_in = |view: &View| -> Result<HashSet<_>> {
            Ok(view.hidden()?.into_iter().map(|(_, ino)| ino).collect())
        };
        let (hidden_by_me, hidden_by_them) =
            (hidden_in(&mine)?, &hidden_in(&their_view)? - &hidden_in(&base)?);
        self.view = their_view.clone();
        let (removed, added, contested, aliases, notable) = Default::default();
        let merge = Merge {
            draft: self,
            base,
            mine: mine.clone(),
            theirs: their_view,
            hidden_by_me,
            hidden_by_them,
            removed,
            added,
            contested,
            aliases,
            notable,
        };
        let conflicts = merge.run().inspect_err(|_| (self.view, self.open_pack) = (mine, None))?;
        self.conflicts.extend(conflicts);
        self.base = theirs;
        Ok(())
    }
}

impl Merge<'_> {
    fn run(mut self) -> Result<Vec<Conflict>> {
        self.apply_content()?;
        let (detached, gone) = self.apply_removals()?;
        self.apply_additions(&gone)?;
        for ino in std::mem::take(&mut self.contested) {
            self.keep_my_version(ino)?;
        }
        self.settle_nameless(detached)?;
        let describe = |((dir, name), is_copy): &(Name, bool)| {
            let path = self.draft.view.path_of(*dir)?.join(name);
            Ok(if *is_copy { Conflict::BothKept(path) } else { Conflict::Kept(path) })
        };
        self.notable.iter().map(describe).collect()
    }

    /// Takes over my inodes' attributes and content, and lists my changes of names.
    fn apply_content(&mut self) -> Result<()> {
        let (shelf, mut taken) = (self.mine.shelf.clone(), None);
        Diff::new(&shelf, &self.base.tree, &self.mine.tree)?.entries(
            &shelf,
            |key, before, after| {
                match Key::decode(key)? {
                    Key::Pack(_) => self.draft.set_raw(key, after)?,
                    Key::Inode(ino) => {
                        let is_taken =
                            after.map_or(Ok(false), |mine| self.merge_inode(ino, decode(mine)?))?;
                        taken = is_taken.then_some(ino);
                    }
                    Key::Attribute(ino, ..) | Key::Extent(ino, _) if taken == Some(ino) => {
                        self.draft.set_raw(key, after)?
                    }
                    Key::Attribute(..) | Key::Extent(..) => {}
                    Key::Entry(dir, name) => {
                        for (list, value) in [(&mut self.removed, before), (&mut self.added, after)]
                        {
                            list.extend(
                                value
                                    .map(decode)
                                    .transpose()?
                                    .map(|entry| ((dir, name.to_vec()), entry)),
                            );
                        }
                    }
                }
                Ok(())
            },
        )
    }

    /// Says whether my changes of content apply to their inode.
    fn merge_inode(&mut self, ino: Ino, mine: Inode) -> Result<bool> {
        let Some(base) = self.base.find_inode(ino)? else {
            return self.draft.set(Key::Inode(ino), &mine.nameless()).map(|()| true);
        };
        let (theirs, i_edited) = (self.theirs.find_inode(ino)?, mine.revision != base.revision);
        let they_edited = theirs.is_none_or(|theirs| theirs.revision != base.revision)
            || self.hidden_by_them.contains(&ino);
        if i_edited && they_edited && mine.kind != Kind::Dir {
            self.contested.extend((!self.hidden_by_me.contains(&ino)).then_some(ino));
            return Ok(false);
        }
        if theirs.is_some() {
            self.draft.update(ino, |inode| {
                let modified = inode.attributes.modified;
                inode.attributes.apply_changes(base.attributes, mine.attributes);
                if they_edited {
                    inode.attributes.modified = modified;
                } else if mine.kind == Kind::Dir {
                    inode.revision = mine.revision;
                } else {
                    *inode = Inode {
                        attributes: inode.attributes,
                        names: inode.names,
                        parent: inode.parent,
                        ..mine
                    };
                }
            })?;
        }
        Ok(!they_edited)
    }

    /// Returns the inodes that lost a name, with one such name, and those whose name was gone already.
    fn apply_removals(&mut self) -> Result<(BTreeMap<Ino, Name>, HashSet<Ino>)> {
        let (mut detached, mut gone) = (BTreeMap::new(), HashSet::new());
        for ((dir, name), entry) in std::mem::take(&mut self.removed) {
            if self.draft.view.lookup(dir, &name)? == Some(entry) {
                self.draft.detach(dir, &name)?;
                detached.insert(entry.ino, (dir, name));
            } else {
                gone.insert(entry.ino);
            }
        }
        Ok((detached, gone))
    }

    fn apply_additions(&mut self, gone: &HashSet<Ino>) -> Result<()> {
        let (mut added, mut depths) = (std::mem::take(&mut self.added), HashMap::new());
        for ((dir, _), _) in &added {
            if !depths.contains_key(dir) {
                depths.insert(*dir, self.mine.ancestors(*dir)?.len());
            }
        }
        added.sort_by_key(|((dir, _), _)| depths[dir]);
        for ((dir, name), Entry { ino, kind }) in added {
            match self.draft.view.find_inode(ino)? {
                Some(inode) if inode.names > 0 && (kind == Kind::Dir || gone.contains(&ino)) => {
                    continue;
                }
                Some(_) if self.hidden_by_me.contains(&ino) && self.is_edited_by_them(ino)? => {
                    continue;
                }
                Some(_) => {}
                None if self.aliases.contains_key(&ino) => continue,
                None => {
                    self.contested.retain(|other| *other != ino);
                    self.copy_mine(ino, ino)?;
                }
            }
            let dir = self.ensure_dir(dir)?;
            if kind != Kind::Dir || !self.draft.view.ancestors(dir)?.contains(&ino) {
                self.place(dir, &name, ino, false)?;
            }
        }
        Ok(())
    }

    /// Whether they changed the content of a file.
    fn is_edited_by_them(&self, ino: Ino) -> Result<bool> {
        let both = self.base.find_inode(ino)?.zip(self.theirs.find_inode(ino)?);
        Ok(both.is_some_and(|(base, theirs)| base.revision != theirs.revision))
    }

    /// The folder that stands for one of mine. It is brought back if they deleted it.
    fn ensure_dir(&mut self, dir: Ino) -> Result<Ino> {
        if !self.aliases.contains_key(&dir) && self.draft.view.find_inode(dir)?.is_none() {
            let (parent, name) = self.mine.name_of(dir)?;
            let parent = self.ensure_dir(parent)?;
            self.copy_mine(dir, dir)?;
            self.place(parent, &name, dir, true)?;
        }
        Ok(self.aliases.get(&dir).copied().unwrap_or(dir))
    }

    fn keep_my_version(&mut self, ino: Ino) -> Result<()> {
        let is_deleted = self.theirs.find_inode(ino)?.is_none();
        if !is_deleted
            && !self.hidden_by_them.contains(&ino)
            && same_content(&self.mine, ino, &self.theirs, ino)?
        {
            return Ok(());
        }
        let copy = if is_deleted { ino } else { self.draft.pen.new_ino()? };
        self.copy_mine(ino, copy)?;
        let (dir, name) = self.mine.name_of(ino)?;
        let dir = self.ensure_dir(dir)?;
        self.place(dir, &name, copy, true)
    }

    /// Makes `copy` a nameless inode with the content of my `ino`, in new records.
    fn copy_mine(&mut self, ino: Ino, copy: Ino) -> Result<()> {
        let (inode, block_size) = (self.mine.inode(ino)?, self.mine.block_size());
        self.draft.set(Key::Inode(copy), &Inode { stored: 0, ..inode.nameless() })?;
        self.draft.set_extras(copy, &self.mine.extras(ino)?)?;
        self.mine.read(ino, 0..u64::MAX, |offset, bytes| {
            self.draft.write_block(copy, offset / block_size, bytes.to_vec())
        })
    }

    /// Gives `ino` the name, or a name beside it if that is taken.
    fn place(&mut self, dir: Ino, name: &[u8], ino: Ino, is_notable: bool) -> Result<()> {
        let view = &self.draft.view;
        let Some(there) = view.lookup(dir, name)? else {
            self.notable.extend(is_notable.then(|| ((dir, name.to_vec()), false)));
            return self.draft.attach(dir, name, ino);
        };
        let (inode, is_only_mine) = (view.inode(ino)?, self.theirs.find_inode(ino)?.is_none());
        if there.ino == ino {
            return Ok(());
        }
        if is_only_mine && there.kind == inode.kind && inode.kind == Kind::Dir && inode.size == 0 {
            self.aliases.insert(ino, there.ino);
            return self.draft.destroy(ino);
        }
        let has_one_name = self.mine.find_inode(ino)?.is_some_and(|mine| mine.names == 1);
        if is_only_mine
            && has_one_name
            && inode.kind != Kind::Dir
            && same_content(view, ino, view, there.ino)?
        {
            return self.draft.destroy(ino);
        }
        for number in 1.. {
            let other = conflict_name(name, number);
            if view.lookup(dir, &other)?.is_none() {
                self.notable.push(((dir, other.clone()), true));
                return self.draft.attach(dir, &other, ino);
            }
        }
        unreachable!("a folder has fewer entries than there are numbers")
    }

    /// Of what lost its last name, puts back what they edited or filled, and destroys the rest.
    fn settle_nameless(&mut self, mut detached: BTreeMap<Ino, Name>) -> Result<()> {
        loop {
            let mut kept = Vec::new();
            for ino in detached.keys() {
                let inode = self.draft.view.inode(*ino)?;
                let is_wanted = match inode.kind {
                    Kind::Dir => inode.size > 0 || self.mine.find_inode(*ino)?.is_some(),
                    _ => {
                        inode.revision != self.base.inode(*ino)?.revision
                            || self.mine.find_inode(*ino)?.is_some()
                    }
                };
                kept.extend((inode.names == 0 && is_wanted).then_some(*ino));
            }
            if kept.is_empty() {
                break;
            }
            for ino in kept {
                let (dir, name) = detached.remove(&ino).expect("listed above");
                let is_cycle = self.draft.view.ancestors(dir)?.contains(&ino);
                self.place(if is_cycle { ROOT } else { dir }, &name, ino, true)?;
            }
        }
        for ino in detached.into_keys() {
            if self.draft.view.inode(ino)?.names == 0 {
                self.draft.destroy(ino)?;
            }
        }
        Ok(())
    }
}

/// Whether two inodes hold the same, wherever it is stored.
pub fn same_content(left: &View, left_ino: Ino, right: &View, right_ino: Ino) -> Result<bool> {
    let content = |view: &View, ino| -> Result<_> {
        let Inode { kind, size, device, .. } = view.inode(ino)?;
        let hashes = view.extents(ino, 0).map(|it| it.map(|(block, extent)| (block, extent.hash)));
        Ok((kind, size, device, view.extras(ino)?, hashes.collect::<Result<Vec<_>>>()?))
    };
    Ok(content(left, left_ino)? == content(right, right_ino)?)
}

/// `report (conflict 1).txt`, shortened if it must be.
fn conflict_name(name: &[u8], number: u64) -> Vec<u8> {
    let dot = name
        .iter()
        .rposition(|byte| *byte == b'.')
        .filter(|dot| *dot > 0 && name.len() - dot <= 16);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let mark = format!(" (conflict {number})");
    [
        &stem[..stem.len().min(MAX_NAME_LEN - mark.len() - extension.len())],
        mark.as_bytes(),
        extension,
    ]
    .concat()
}

impl Inode {
    /// This inode before it has any name or entry.
    pub(crate) fn nameless(self) -> Self {
        Self {
            names: 0,
            subfolders: 0,
            size: if self.kind == Kind::Dir { 0 } else { self.size },
            ..self
        }
    }
}

impl View {
    /// One of an inode's names. It reads a whole folder, or for a hard link perhaps all of them.
    fn name_of(&self, ino: Ino) -> Result<Name> {
        let parent = self.inode(ino)?.parent;
        let nearby =
            self.all_entries(parent, b"").map(|it| it.map(|(name, entry)| ((parent, name), entry)));
        let anywhere = self.walk_all().map(|it| it.map(|it| ((it.dir, it.name), it.entry)));
        let found =
            nearby.chain(anywhere).find(|it| !it.as_ref().is_ok_and(|(_, entry)| entry.ino != ino));
        Ok(found.ok_or_else(malformed)??.0)
    }

    fn path_of(&self, dir: Ino) -> Result<VaultPath> {
        let mut below_top = self.ancestors(dir)?.into_iter().rev().skip(1);
        below_top.try_fold(VaultPath::default(), |path, dir| Ok(path.join(&self.name_of(dir)?.1)))
    }
}
