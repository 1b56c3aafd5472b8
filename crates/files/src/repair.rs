//! Gives up what is lost, so that the rest of the tree is sound again.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use caligo_report::Result;

use crate::census::{Census, as_damage};
use crate::check::{Inspection, TreeReport};
use crate::draft::{Draft, Intent, Writers};
use crate::files::Files;
use crate::item::{Attributes, Extent, Ino, Inode, Kind, Pack, ROOT};
use crate::key::Key;
use crate::path::VaultPath;
use crate::shelf::{Counter, decode};
use crate::view::View;

/// Where files go whose names were lost.
const LOST_AND_FOUND: &[u8] = b"lost+found";

impl Files {
    /// Gives up what interrupted commands have stored. No check reads it, so after a loss it may
    /// have holes, which the same command would commit.
    pub fn drop_unfinished(&self, writers: Arc<dyn Writers>) -> Result<()> {
        if self.space()?.unfinished > 0 {
            self.begin(writers)?.finish()?;
        }
        Ok(())
    }

    /// Removes the files that cannot be read, frees all that nothing reaches, and says what was lost.
    /// Snapshots keep their damaged files, marked as accepted.
    pub fn repair(&self, writers: Arc<dyn Writers>) -> Result<TreeReport> {
        let mut draft = self.begin(writers)?;
        let Inspection { report, census, snapshots, needs_rebuilding } =
            self.inspect(&self.root()?, as_damage)?;
        let old = draft.view.clone();
        if needs_rebuilding {
            draft.view = old.with_tree(None);
            Rebuild { draft: &mut draft, old: &old, census: &census, copied: HashSet::new() }
                .run()?;
        } else {
            for damage in report.damage.iter().filter(|it| it.snapshot.is_none()) {
                draft.remove(&damage.path, false)?;
            }
        }
        recount_packs(&mut draft, &old)?;
        draft.commit_as(Intent::Recount(&snapshots))?;
        Ok(report)
    }
}

/// Copies what can be read to a new tree. File data stays in its records.
struct Rebuild<'a> {
    draft: &'a mut Draft,
    old: &'a View,
    census: &'a Census,
    copied: HashSet<Ino>,
}

fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| as_damage(error).map(|_| None))
}

impl Rebuild<'_> {
    fn run(&mut self) -> Result<()> {
        self.copy_inode(ROOT, Kind::Dir)?;
        self.draft.update(ROOT, |top| top.names = 1)?;
        self.copy_entries(ROOT)?;

        let read = |key: &[u8], value: &[u8]| match Key::decode(key)? {
            Key::Inode(ino) => Ok(Some((ino, decode::<Inode>(value)?))),
            _ => Ok(None),
        };
        let mut orphans = BTreeMap::new();
        for entry in self.old.tree.scan(&self.old.shelf, &[], &[], read) {
            let inode = unless_damaged(entry)?.flatten();
            orphans.extend(inode.filter(|(ino, _)| !self.copied.contains(ino)));
        }
        // Those whose folder is an orphan too may still be reached through it.
        let (tops, others): (Vec<_>, Vec<_>) =
            orphans.iter().partition(|(_, it)| !orphans.contains_key(&it.parent));
        for (ino, inode) in tops.into_iter().chain(others) {
            if !self.copied.contains(ino) && self.copy_inode(*ino, inode.kind)? {
                let home = self
                    .draft
                    .make_dirs(&VaultPath::default().join(LOST_AND_FOUND))
                    .unwrap_or(ROOT);
                let mut name = format!("#{ino}").into_bytes();
                while self.draft.view.lookup(home, &name)?.is_some() {
                    name.push(b'+');
                }
                self.draft.attach(home, &name, *ino)?;
                self.copy_entries(*ino)?;
            }
        }
        Ok(())
    }

    fn copy_entries(&mut self, top: Ino) -> Result<()> {
        let mut walk = self.old.walk(top, &VaultPath::default());
        while let Some(visit) = walk.next() {
            let Some(visit) = unless_damaged(visit)? else { continue };
            let (ino, kind) = (visit.entry.ino, visit.entry.kind);
            let is_kept = if self.copied.contains(&ino) {
                kind != Kind::Dir
            } else {
                self.copy_inode(ino, kind)?
            };
            if is_kept {
                self.draft.attach(visit.dir, &visit.name, ino)?;
            } else {
                walk.skip_folder();
            }
        }
        Ok(())
    }

    /// Says whether it could. A folder always can, for the sake of its entries.
    fn copy_inode(&mut self, ino: Ino, kind: Kind) -> Result<bool> {
        match unless_damaged(self.old.sound_inode(ino, self.census))? {
            Some(inode) => {
                self.draft.set(Key::Inode(ino), &inode.nameless())?;
                if kind == Kind::File {
                    self.draft.share_content(self.old, ino)?;
                } else {
                    self.draft.set_extras(ino, &self.old.extras(ino)?)?;
                }
            }
            None if kind == Kind::Dir => {
                let attributes = Attributes::own(0o700, self.draft.files.host.clock.now());
                self.draft.set(Key::Inode(ino), &Inode::new(Kind::Dir, attributes))?;
            }
            None => return Ok(false),
        }
        self.copied.insert(ino);
        Ok(true)
    }
}

/// Makes the table of packs from the extents alone.
fn recount_packs(draft: &mut Draft, old: &View) -> Result<()> {
    let (view, mut live) = (draft.view.clone(), BTreeMap::<Counter, u32>::new());
    let note = |key: &[u8], value: &[u8]| {
        match Key::decode(key)? {
            Key::Pack(counter) => _ = live.entry(counter).or_default(),
            Key::Extent(..) => {
                let extent: Extent = decode(value)?;
                if extent.offset_in_pack.is_some() {
                    *live.entry(extent.counter).or_default() += extent.len;
                }
            }
            _ => {}
        }
        Ok(())
    };
    view.tree.scan(&view.shelf, &[], &[], note).collect::<Result<()>>()?;
    for (counter, live) in live {
        let key = Key::Pack(counter);
        if live == 0 {
            draft.set_raw(&key.encode(), None)?;
            continue;
        }
        let known = unless_damaged(old.value::<Pack>(key))?.flatten().map(|pack| pack.len);
        let len =
            known.map_or_else(|| view.shelf.fetch([counter]).map(|it| it[0].len() as u32), Ok)?;
        if view.value(key)? != Some(Pack { len, live }) {
            draft.set(key, &Pack { len, live })?;
        }
    }
    Ok(())
}
