//! Counts every record that the tree and its snapshots reach, and can verify each one.

use std::collections::BTreeMap;

use caligo_host::map_in_parallel;
use caligo_report::{Error, ErrorKind, Result, fail, is_damage};

use crate::btree::Top;
use crate::draft::owned_record;
use crate::files::Files;
use crate::item::{Extent, Pack};
use crate::key::Key;
use crate::ledger::{Snapshot, Totals};
use crate::shelf::{Counter, Counters, decode};

/// How many batches of extents are gathered before they are verified.
const BATCHES_AT_ONCE: usize = 16;

pub struct Census {
    pub sift: Sift,
    pub reachable: Counters,
    pub totals: Totals,
    /// Whether a node of the present tree cannot be read.
    pub tree_has_gaps: bool,
    /// Whether anything at all cannot be read.
    pub has_damage: bool,
    /// Whether the present tree's table of packs disagrees with its extents.
    pub packs_disagree: bool,
    /// The extents that do not verify, by record and place in it.
    pub bad_extents: BTreeMap<(Counter, Option<u32>), Error>,
}

/// Returns an error that counts as a finding, and passes on one that must end the work.
pub type Sift = fn(Error) -> Result<Error>;

/// For work that frees what it cannot read. An outage must not be taken for a loss.
pub fn as_damage(error: Error) -> Result<Error> {
    if is_damage(&error) { Ok(error) } else { Err(error) }
}

/// For a check, which also names what has not arrived.
pub fn as_unreadable(error: Error) -> Result<Error> {
    if error.kind() == ErrorKind::NotNow { Ok(error) } else { as_damage(error) }
}

impl Census {
    pub fn take(
        files: &Files,
        tree: Option<Top>,
        snapshots: &[Snapshot],
        verify: bool,
        sift: Sift,
    ) -> Result<Self> {
        let (reachable, totals, bad_extents) = Default::default();
        let mut census = Self {
            sift,
            reachable,
            totals,
            tree_has_gaps: false,
            has_damage: false,
            packs_disagree: false,
            bad_extents,
        };
        let mut unverified = verify.then(Vec::new);
        census.totals.stored =
            census.visit(files, tree, Some(snapshots.last()), &mut unverified)?;
        census.tree_has_gaps = census.has_damage;
        for snapshot in snapshots.iter().rev() {
            census.totals.retained += census.visit(files, snapshot.tree, None, &mut unverified)?;
        }
        census.verify(files, &unverified.unwrap_or_default())?;
        Ok(census)
    }

    /// Returns the cost of the records that no earlier tree reached. `present` is given for the
    /// present tree, with its newest snapshot.
    fn visit(
        &mut self,
        files: &Files,
        tree: Option<Top>,
        present: Option<Option<&Snapshot>>,
        unverified: &mut Option<Vec<Extent>>,
    ) -> Result<u64> {
        let (shelf, limits) = (&files.shelf, files.shelf.records.limits());
        let (mut cost, mut packs) = (0, BTreeMap::<Counter, i64>::new());
        let mut links = Vec::from_iter(tree.map(|top| top.link));
        while let Some(link) = links.pop() {
            if !self.reach(link.counter) {
                continue;
            }
            cost += limits.cost(link.len as usize, true);
            let node = match shelf.fetch_node(&link) {
                Ok(node) => node,
                Err(error) => {
                    self.has_damage = (self.sift)(error).map(|_| true)?;
                    continue;
                }
            };
            links.extend(node.links().into_iter().rev());
            for (key, value) in node.entries() {
                let key = Key::decode(key)?;
                let owned = owned_record(key, value)?;
                let is_new = owned.is_none_or(|(counter, _)| self.reach(counter));
                cost +=
                    owned.filter(|_| is_new).map_or(0, |(_, len)| limits.cost(len as usize, false));
                match (key, present) {
                    (Key::Inode(_), Some(_)) => self.totals.inodes += 1,
                    (Key::Pack(counter), Some(newest)) => {
                        let pack: Pack = decode(value)?;
                        *packs.entry(counter).or_default() += i64::from(pack.live);
                        *self.totals.slack_of(counter, newest) += pack.slack();
                    }
                    (Key::Extent(..), _) if is_new => {
                        let extent: Extent = decode(value)?;
                        if extent.offset_in_pack.is_some() {
                            *packs.entry(extent.counter).or_default() -= i64::from(extent.len);
                        }
                        unverified.iter_mut().for_each(|list| list.push(extent));
                    }
                    _ => {}
                }
            }
            if let Some(extents) =
                unverified.as_mut().filter(|it| it.len() >= BATCHES_AT_ONCE * shelf.batch_len())
            {
                self.verify(files, &std::mem::take(extents))?;
            }
        }
        self.packs_disagree |=
            present.is_some() && packs.values().any(|difference| *difference != 0);
        // A snapshot's entry for a pack may be in a lost node while the pack's extents are not.
        packs.into_keys().for_each(|counter| _ = self.reach(counter));
        Ok(cost)
    }

    /// Says whether this is the first time.
    fn reach(&mut self, counter: Counter) -> bool {
        let is_new = !self.reachable.contains(&counter);
        self.reachable.insert(counter..counter + 1);
        is_new
    }

    fn verify(&mut self, files: &Files, extents: &[Extent]) -> Result<()> {
        let (batches, sift) = (Vec::from_iter(extents.chunks(files.shelf.batch_len())), self.sift);
        let failures = map_in_parallel(files.host.threads, &batches, |batch| {
            if files.host.progress.should_stop() {
                fail!(Interrupted, "the check was stopped");
            }
            files.host.progress.advance(batch.iter().map(|extent| u64::from(extent.len)).sum());
            let suspects = if files.shelf.read(batch).is_ok() { &[][..] } else { batch };
            let failures =
                suspects.iter().filter_map(|it| Some((it, files.shelf.read(&[*it]).err()?)));
            failures
                .map(|(it, error)| Ok(((it.counter, it.offset_in_pack), sift(error)?)))
                .collect::<Result<Vec<_>>>()
        })?;
        self.bad_extents.extend(failures.into_iter().flatten());
        self.has_damage |= !self.bad_extents.is_empty();
        Ok(())
    }
}
