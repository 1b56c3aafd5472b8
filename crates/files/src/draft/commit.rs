//! Committing: merge if another writer was faster, settle the accounts, swap the root, sweep.

use caligo_report::{Result, escape, fail, size};

use super::pen::without;
use super::settle::{Delta, recount_slack, settle_packs};
use super::{Conflict, Draft};
use crate::census::{Census, as_damage};
use crate::files::no_such_snapshot;
use crate::ledger::{Garbage, Ledger, Listed, Snapshot};
use crate::root::{FIRST_COUNTER, Root};
use crate::shelf::{Counters, lost};

const MAX_SNAPSHOT_NAME_LEN: usize = 255;

/// What a commit does besides storing the draft's tree.
#[derive(Clone, Copy)]
pub(crate) enum Intent<'a> {
    Files,
    /// Leaves a mark. The caller has admitted each change, and merges by itself.
    Marked,
    /// Gives way to any other writer, since a merge would take moved data for changed data.
    Repack,
    AddSnapshot {
        name: &'a str,
        created: u64,
    },
    DropSnapshot(&'a str),
    /// Counts everything afresh, keeps only these snapshots, and frees all that nothing reaches.
    Recount(&'a [Snapshot]),
}

/// A ledger in the making.
struct Books {
    ledger: Ledger,
    snapshots: Listed<Snapshot>,
    freed: Garbage,
}

impl Draft {
    /// Makes all changes so far part of the vault, at once. The draft can be used further.
    pub fn commit(&mut self) -> Result<Vec<Conflict>> {
        self.flush()?;
        if !self.view.tree.is(self.base) {
            self.commit_as(Intent::Files)?;
        }
        Ok(std::mem::take(&mut self.conflicts))
    }

    /// Commits, and keeps the result as a snapshot.
    pub fn add_snapshot(&mut self, name: &str, created: u64) -> Result<()> {
        check_snapshot_name(name)?;
        self.commit_as(Intent::AddSnapshot { name, created })
    }

    /// Commits, and frees what only this snapshot holds.
    pub fn drop_snapshot(&mut self, name: &str) -> Result<()> {
        match self.commit_as(Intent::DropSnapshot(name)) {
            // A snapshot with lost nodes cannot be compared with its neighbour.
            Err(error) if error.kind() == caligo_report::ErrorKind::Damaged => {
                let mut snapshots = self.files.root()?.ledger.snapshots(&self.view.shelf)?.items;
                let is_accepted = snapshots.iter().any(|it| it.accepted_losses > 0);
                snapshots.retain(|it| it.name != name);
                if is_accepted { self.commit_as(Intent::Recount(&snapshots)) } else { Err(error) }
            }
            outcome => outcome,
        }
    }

    pub(crate) fn commit_as(&mut self, intent: Intent) -> Result<()> {
        if !self.try_commit_as(intent).map_err(|error| self.explain(error))? {
            fail!(NotNow, "another command changed the vault meanwhile; try again");
        }
        Ok(())
    }

    /// `false` if `intent` gives way to a commit that came first.
    pub(super) fn try_commit_as(&mut self, intent: Intent) -> Result<bool> {
        let mark = matches!(intent, Intent::Marked).then(caligo_crypto::random);
        let ledger = loop {
            self.flush()?;
            let root = self.files.known_root()?;
            let has_moved = match intent {
                Intent::Repack | Intent::Marked => root.ledger.tree != self.base,
                Intent::Recount(_) => root.ledger.generation != self.view.generation,
                _ => false,
            };
            if has_moved {
                return Ok(false);
            }
            if root.ledger.tree != self.base {
                self.rebase(root.ledger.tree)?;
                self.flush()?;
            }
            let ledger = self.next_ledger(&root, intent)?;
            if self.pen.commit(&ledger, mark)? {
                break ledger;
            }
        };
        (self.base, self.view.tree, self.view.generation) =
            (ledger.tree, ledger.tree.into(), ledger.generation);
        // The commit stands whether or not this works, and the next writer tries again.
        let _ = self.files.known_root().and_then(|root| self.pen.sweep(&root));
        Ok(true)
    }

    fn next_ledger(&mut self, root: &Root, intent: Intent) -> Result<Ledger> {
        let shelf = self.view.shelf.clone();
        let generation = root.ledger.generation + 1;
        let freed = Garbage { generation, counters: Counters::new(), bytes: 0 };
        let mut books = Books { ledger: root.ledger.clone(), snapshots: Listed::default(), freed };
        books.ledger.generation = generation;
        let mut garbage = Listed::default();
        if let Intent::Recount(snapshots) = intent {
            self.recount(root, snapshots, &mut books)?;
        } else {
            (books.snapshots, garbage) =
                (root.ledger.snapshots(&shelf)?, root.ledger.garbage(&shelf)?);
            self.settle(&mut books)?;
        }
        match intent {
            Intent::AddSnapshot { name, created } => {
                self.keep_snapshot(root, name, created, &mut books)?
            }
            Intent::DropSnapshot(name) => self.free_snapshot(name, &mut books)?,
            _ => {}
        }
        let Books { mut ledger, snapshots, mut freed } = books;
        if !matches!(intent, Intent::Marked) {
            self.check_capacity(&root.ledger, &ledger)?;
        }

        let mut write = |value| self.pen.write_linked(value);
        if !matches!(intent, Intent::Files | Intent::Marked | Intent::Repack) {
            ledger.set_snapshots(&snapshots.items, &shelf, &mut write)?;
            freed.counters.extend(snapshots.records);
        }
        freed.counters.extend(garbage.records);
        garbage.items.retain(|it| it.generation > root.swept.max(self.pen.swept));
        garbage.items.push(freed);
        ledger.set_garbage(&garbage.items, &shelf, &mut |value| self.pen.write_linked(value))?;
        Ok(ledger)
    }

    /// Stores the tree, and accounts for each record that it gained or lost.
    fn settle(&mut self, Books { ledger, snapshots, freed }: &mut Books) -> Result<()> {
        let (old, mut new, newest) =
            (self.view.with_tree(self.base), self.view.clone(), snapshots.items.last());
        let totals = &mut ledger.totals;
        settle_packs(&old, &mut new, newest, totals)?;
        ledger.tree = new.tree.store(&old.shelf, |node| self.pen.write_linked(node))?;
        self.pen.send()?;

        let delta = Delta::between(&old.shelf, self.pen.limits, &old.tree, &new.tree)?;
        totals.inodes = totals.inodes.saturating_add_signed(delta.inodes);
        (freed.counters, freed.bytes) = (self.pen.written.clone(), self.pen.written_bytes);
        for (counter, cost) in delta.added() {
            totals.stored += cost;
            freed.counters.remove(counter..counter + 1);
            freed.bytes = freed.bytes.saturating_sub(cost);
        }
        for (counter, cost) in delta.removed() {
            totals.stored = totals.stored.saturating_sub(cost);
            if newest.is_some_and(|it| it.holds(counter)) {
                totals.retained += cost;
            } else {
                freed.counters.insert(counter..counter + 1);
                freed.bytes += cost;
            }
        }
        Ok(())
    }

    fn keep_snapshot(
        &self,
        root: &Root,
        name: &str,
        created: u64,
        books: &mut Books,
    ) -> Result<()> {
        let Books { ledger, snapshots, freed } = books;
        if snapshots.items.iter().any(|it| it.name == name) {
            fail!(Exists, "there is a snapshot \"{}\" already", escape(name.as_bytes()));
        }
        // What this draft wrote is committed with the snapshot, unless it is garbage.
        let own = &self.pen.written;
        let horizon = root.next_counter.max(own.last().map_or(0, |range| range.end));
        let mut uncommitted = root.reserved();
        uncommitted.extend((root.next_counter < horizon).then_some(root.next_counter..horizon));
        let uncommitted = without(&uncommitted, &without(own, &freed.counters));
        snapshots.items.push(Snapshot {
            name: name.into(),
            created,
            tree: ledger.tree,
            horizon,
            uncommitted,
            accepted_losses: 0,
        });
        ledger.totals.pinned_slack += std::mem::take(&mut ledger.totals.slack);
        Ok(())
    }

    /// Frees what the snapshot has, and neither the state after it nor the one before.
    fn free_snapshot(
        &self,
        name: &str,
        Books { ledger, snapshots, freed }: &mut Books,
    ) -> Result<()> {
        let list = &mut snapshots.items;
        let place =
            list.iter().position(|it| it.name == name).ok_or_else(|| no_such_snapshot(name))?;
        let dropped = list.remove(place);
        let next = list.get(place).map_or(ledger.tree, |next| next.tree);
        let delta =
            Delta::between(&self.view.shelf, self.pen.limits, &dropped.tree.into(), &next.into())?;
        for (counter, cost) in delta
            .removed()
            .filter(|(counter, _)| !list[..place].last().is_some_and(|it| it.holds(*counter)))
        {
            ledger.totals.retained = ledger.totals.retained.saturating_sub(cost);
            freed.counters.insert(counter..counter + 1);
            freed.bytes += cost;
        }
        recount_slack(&self.view.with_tree(ledger.tree), list.last(), &mut ledger.totals)
    }

    fn recount(&mut self, root: &Root, snapshots: &[Snapshot], books: &mut Books) -> Result<()> {
        books.ledger.tree = self.store_nodes()?;
        books.snapshots.items = snapshots.to_vec();
        let census = Census::take(&self.files, books.ledger.tree, snapshots, false, as_damage)?;
        if census.tree_has_gaps {
            // What lies below a lost node would be freed while the tree still leads to it.
            return Err(lost());
        }
        books.ledger.totals = census.totals;
        let handed_out = Counters::from_iter(Some(FIRST_COUNTER..root.next_counter));
        let spent = &without(&handed_out, &root.reserved()) | &self.pen.written;
        books.freed.counters = without(&spent, &census.reachable);
        Ok(())
    }

    /// Unlike file data, names and snapshots are not admitted before they are written.
    fn check_capacity(&self, old: &Ledger, new: &Ledger) -> Result<()> {
        let (limits, used) = (self.pen.limits, new.totals.used());
        if used > limits.capacity + limits.headroom / 4 && used > old.totals.used() {
            fail!(
                Full,
                "the vault's {} are full; remove something, delete a snapshot, or run `caligo grow`",
                size(limits.capacity)
            );
        }
        Ok(())
    }
}

/// Refuses what cannot name a snapshot.
pub fn check_snapshot_name(name: &str) -> Result<()> {
    let is_unusable =
        matches!(name, "" | "." | "..") || name.chars().any(|it| it == '/' || it.is_control());
    if is_unusable || name.len() > MAX_SNAPSHOT_NAME_LEN {
        fail!(
            Invalid,
            "a snapshot's name has 1 to {MAX_SNAPSHOT_NAME_LEN} bytes, and no `/` or control characters"
        );
    }
    Ok(())
}
