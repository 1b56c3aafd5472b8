//! A shard in memory, which follows the cluster's one history.
//!
//! A batch is *staged* in the log before its epoch is committed, and applied only after. So a node
//! that wrongly thinks it owns the shard does no harm: it can only store the same history.

use std::sync::Arc;

use caligo_oblivious::Rows;
use caligo_report::{Error, Result, count, error, fail};

use super::archive::{Archive, Listing};
use super::recovery::recover;
use super::snapshots::{Hold, Snapshots};
use super::table::Table;
use crate::anchors::{EPOCH, LOSS_ADVICE, Mark};
use crate::bins::Bins;
use crate::protocol::{ShardReport, Step};

pub struct Loaded {
    archive: Archive,
    table: Table,
    snapshots: Snapshots,
    /// The newest epoch that the table has, and its answers.
    head: Mark,
    answers: Option<Arc<Rows>>,
    /// Saves reading the newest entry back.
    staged: Option<(Step, Bins, Rows)>,
    /// The cluster has gone on without this table.
    pub is_outdated: bool,
}

impl Loaded {
    pub fn load(archive: Archive) -> Result<Self> {
        let (mut table, storage) = (Table::empty(archive.shape)?, &archive.storage);
        let (head, listing) = (storage.newest_epoch()?, archive.list()?);
        let found = recover(&archive, head, &listing, Some(&mut table))?;
        let mut snapshots = Snapshots::new(archive.clone(), found.part_epochs(), head);
        if let Some(first) = found.findings.first() {
            // The last owner may still be at work, and deleting what it has replaced.
            if storage.newest_epoch()? != head || archive.list()? != listing {
                fail!(NotNow, "another node is still writing {}", archive.name);
            }
            if !storage.accepts_loss {
                return Err(Error::new(first.kind(), format!("{first}; {LOSS_ADVICE}")));
            }
            snapshots.save_all(&table, head)?;
            let Listing { mut parts, entries } = listing;
            parts.retain(|(_, mark)| *mark != head);
            archive.delete(&Listing {
                parts,
                entries: entries.into_iter().filter(|it| it.from != head).collect(),
            })?;
            let (name, problems) = (&archive.name, count(found.findings.len(), "problem"));
            storage.progress.notice(&format!("{name} goes on from what verifies, so keys and rules may be gone or old, and users can see which keys lay together. It had {problems}. The first: {first}"));
        }
        Ok(Self {
            archive,
            table,
            snapshots,
            head,
            answers: found.answers.map(Arc::new),
            staged: None,
            is_outdated: false,
        })
    }

    pub fn report(&self) -> ShardReport {
        ShardReport {
            epoch: self.head.number,
            logged: self.head.number.saturating_sub(self.snapshots.oldest()),
            ..ShardReport::default()
        }
    }

    /// An anchor that is behind is damage, and this table may then be the only good copy.
    fn is_past(&self, anchor: Option<Mark>) -> bool {
        anchor.is_none_or(|anchor| anchor.number <= self.head.number && anchor != self.head)
    }

    fn anchor(&self) -> Result<Mark> {
        let anchor = self.archive.storage.anchors.get(EPOCH)?;
        anchor.filter(|_| !self.is_past(anchor)).ok_or_else(|| error!(RolledBack, "the cluster's anchor has gone back; `caligo check --repair` restores it from the nodes' memory"))
    }

    /// Brings the table to a committed epoch.
    fn reach(&mut self, mark: Mark) -> Result<()> {
        if mark == self.head {
            return Ok(());
        }
        if mark.number <= self.head.number {
            self.anchor()?;
            fail!(Interrupted, "another balancer has gone on meanwhile");
        }
        let step = Step { from: self.head, to: mark };
        let stored = || {
            let orders = (mark.number == self.head.number + 1)
                .then(|| self.archive.read_entry(step).ok())??;
            Some((step, self.table.bins(&orders).ok()?, orders))
        };
        let Some((_, bins, mut orders)) =
            self.staged.take().filter(|it| it.0 == step).or_else(stored)
        else {
            self.is_outdated = true;
            fail!(NotNow, "{} has fallen behind, and is loaded again", self.archive.name);
        };
        self.snapshots.pay(&self.table, self.head);
        self.snapshots.note_entry(orders.bytes().len());
        let overflows = self.table.apply(&bins, &mut orders, |_| true);
        // Public: it is false, but for a chance of 2^-128.
        (self.head, self.answers) = (mark, (!overflows.declassify()).then(|| orders.into()));
        Ok(())
    }

    pub fn reach_newest(&mut self) -> Result<()> {
        self.reach(self.anchor()?)
    }

    pub fn probe(&mut self, at: Mark, mut probes: Rows) -> Result<Arc<Rows>> {
        self.reach(at)?;
        self.table.probe(&mut probes).map(|()| probes.into())
    }

    pub fn stage(&mut self, step: Step, orders: Rows) -> Result<()> {
        self.reach(step.from)?;
        let bins = self.table.bins(&orders)?;
        self.archive.write_entry(step, &orders)?;
        self.staged = Some((step, bins, orders));
        Ok(())
    }

    pub fn apply(&mut self, mark: Mark) -> Result<Arc<Rows>> {
        self.reach(mark)?;
        self.answers.clone().ok_or_else(|| {
            error!(
                Interrupted,
                "{} has had this batch, and has no answers to it", self.archive.name
            )
        })
    }

    /// Stores all of it afresh, whatever has become of the storage and the anchor.
    pub fn restore(&mut self) -> Result<()> {
        let anchors = &self.archive.storage.anchors;
        let anchor = anchors.get(EPOCH)?;
        if self.is_past(anchor) {
            if self.archive.list()?.committed().any(|mark| mark.number > self.head.number) {
                fail!(
                    RolledBack,
                    "the storage of {} is ahead of this node; {LOSS_ADVICE}",
                    self.archive.name
                );
            }
            anchors.advance(EPOCH, anchor, self.head)?;
        }
        self.reach_newest()?;
        self.snapshots.save_all(&self.table, self.head)
    }

    /// What is stored now. No snapshot replaces any of it while the hold lives.
    pub fn survey(&mut self) -> Result<(Mark, Listing, Hold)> {
        self.reach_newest()?;
        let hold = self.snapshots.hold();
        Ok((self.head, self.archive.list()?, hold))
    }
}
