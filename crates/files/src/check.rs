//! Verifies every file of the tree and its snapshots, and names those that cannot be read.

use std::collections::HashMap;

use caligo_report::{Error, Result, Stage, error};

use crate::census::{Census, Sift, as_unreadable};
use crate::files::Files;
use crate::item::{Ino, Inode, Kind, ROOT};
use crate::ledger::Snapshot;
use crate::path::VaultPath;
use crate::root::Root;
use crate::shelf::malformed;
use crate::view::View;

/// A file that cannot be read, or a folder that cannot be wholly listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The snapshot that it is in, unless it is one of the present files.
    pub snapshot: Option<String>,
    /// Where it is.
    pub path: VaultPath,
    /// Why it cannot be read.
    pub error: Error,
}

/// What a check of the tree found.
#[derive(Clone, Debug, Default)]
pub struct TreeReport {
    /// What cannot be read. Losses that a repair has accepted are left out.
    pub damage: Vec<Damage>,
    /// What is wrong with the bookkeeping.
    pub problems: Vec<Error>,
    /// How many present files, folders and links were checked.
    pub inodes: u64,
}

impl TreeReport {
    /// Whether it found nothing.
    pub fn is_clean(&self) -> bool {
        self.damage.is_empty() && self.problems.is_empty()
    }
}

pub struct Inspection {
    pub report: TreeReport,
    pub census: Census,
    /// The snapshots, as they would be if their losses were accepted.
    pub snapshots: Vec<Snapshot>,
    /// Whether names, inodes and packs do not fit together.
    pub needs_rebuilding: bool,
}

impl Files {
    /// Reads and verifies everything, and changes nothing.
    pub fn check(&self) -> Result<TreeReport> {
        let root = self.root()?;
        let report = self.inspect(&root, as_unreadable)?.report;
        if !report.is_clean() {
            let verdict = self.view_of(&root).explain(malformed());
            if verdict != malformed() {
                return Err(verdict);
            }
        }
        Ok(report)
    }

    pub(crate) fn inspect(&self, root: &Root, sift: Sift) -> Result<Inspection> {
        self.shelf.forget_cached();
        let (view, mut report) = (self.view_of(root), TreeReport::default());
        let mut lost_list = |what: &str, error| {
            sift(error).map(|cause| {
                report
                    .problems
                    .push(Error::new(cause.kind(), format!("{what} cannot be read: {cause}")))
            })
        };
        root.ledger
            .garbage(&self.shelf)
            .map(drop)
            .or_else(|error| lost_list("the list of freed space", error))?;
        let mut snapshots = match root.ledger.snapshots(&self.shelf) {
            Ok(list) => list.items,
            Err(error) => lost_list("the list of snapshots", error).map(|()| Vec::new())?,
        };
        self.host.progress.begin(Stage::Checking, Some(root.ledger.totals.used()));
        let census = Census::take(self, root.ledger.tree, &snapshots, true, sift)?;
        report.inodes = census.totals.inodes.saturating_sub(1);

        let (damage, is_consistent) = view.find_damage(&census, None)?;
        report.damage = damage;
        for snapshot in snapshots.iter_mut().filter(|_| census.has_damage) {
            let (damage, _) =
                view.with_tree(snapshot.tree).find_damage(&census, Some(&snapshot.name))?;
            if damage.len() as u64 > snapshot.accepted_losses {
                snapshot.accepted_losses = damage.len() as u64;
                report.damage.extend(damage);
            }
        }
        let needs_rebuilding = census.tree_has_gaps || census.packs_disagree || !is_consistent;
        if report.is_clean() {
            if needs_rebuilding {
                report.problems.push(error!(
                    Damaged,
                    "a part of the file tree's own bookkeeping is lost or wrong"
                ));
            } else if census.totals != root.ledger.totals {
                report.problems.push(error!(Damaged, "the vault's count of its space is wrong"));
            }
        }
        Ok(Inspection { report, census, snapshots, needs_rebuilding })
    }
}

impl View {
    /// An inode, if it and all its content can be read.
    pub(crate) fn sound_inode(&self, ino: Ino, census: &Census) -> Result<Inode> {
        let inode = self.inode(ino)?;
        self.extras(ino)?;
        for extent in (inode.kind == Kind::File).then(|| self.extents(ino, 0)).into_iter().flatten()
        {
            let (_, extent) = extent?;
            census
                .bad_extents
                .get(&(extent.counter, extent.offset_in_pack))
                .cloned()
                .map_or(Ok(()), Err)?;
        }
        Ok(inode)
    }

    /// Also says whether the counts of names and entries are right.
    fn find_damage(&self, census: &Census, snapshot: Option<&str>) -> Result<(Vec<Damage>, bool)> {
        let mut damage: Vec<Damage> = Vec::new();
        let mut note = |path: &VaultPath, error| {
            let error = (census.sift)(error)?;
            if damage.last().is_none_or(|last| last.path != *path) {
                damage.push(Damage {
                    snapshot: snapshot.map(String::from),
                    path: path.clone(),
                    error,
                });
            }
            Ok::<_, Error>(())
        };
        // What each inode says it has, less what the walk has come across. Settled ones are removed.
        let (mut names, mut entries) = (HashMap::<Ino, i64>::new(), HashMap::<Ino, i64>::new());
        let (mut inodes, mut is_consistent) = (census.totals.inodes.min(1), true);
        match self.sound_inode(ROOT, census) {
            Ok(top) => _ = entries.insert(ROOT, top.size as i64),
            Err(error) => note(&VaultPath::default(), error)?,
        }
        let mut walk = self.walk_all();
        while let Some(visit) = walk.next() {
            let (visit, inode) = match visit.map(|it| (self.sound_inode(it.entry.ino, census), it))
            {
                Ok((Ok(inode), visit)) => (visit, inode),
                Ok((Err(error), _)) | Err(error) => {
                    note(walk.path(), error)?;
                    continue;
                }
            };
            let ino = visit.entry.ino;
            *entries.entry(visit.dir).or_default() -= 1;
            inodes += u64::from(!names.contains_key(&ino));
            let left = names.remove(&ino).unwrap_or(inode.names.into()) - 1;
            names.extend((left != 0).then_some((ino, left)));
            is_consistent &= inode.kind == visit.entry.kind;
            if inode.kind == Kind::Dir
                && (inode.parent != visit.dir || entries.insert(ino, inode.size as i64).is_some())
            {
                is_consistent = false;
                walk.skip_folder();
            }
        }
        let adds_up = names.is_empty()
            && entries.values().all(|left| *left == 0)
            && inodes == census.totals.inodes;
        let is_consistent = is_consistent && (adds_up || !damage.is_empty());
        Ok((damage, is_consistent))
    }
}
