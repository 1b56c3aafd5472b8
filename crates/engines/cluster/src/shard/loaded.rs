//! A shard in memory, with its log.
//!
//! - Nothing is answered from a state that is not both logged and anchored.
//! - An entry is created only if its number is free, and the anchor moves only from the entry
//!   before. So two nodes that both think they own the shard cannot both go on.
//! - An entry that could not be stored is tried again, byte for byte, before anything else.

use std::sync::Arc;

use caligo_oblivious::Rows;
use caligo_report::{Context, Error, Result, count, error, fail};

use super::archive::{Archive, EntryHead};
use super::recovery::{Survey, recover};
use super::snapshots::{Hold, Snapshots};
use super::table::Table;
use crate::anchors::{LOSS_ADVICE, Mark};
use crate::protocol::{ShardReport, Ticket};

pub struct Loaded {
    archive: Archive,
    table: Table,
    snapshots: Snapshots,
    /// The newest entry that the table has.
    head: Mark,
    anchor: Option<Mark>,
    /// The blob of `head`, until it is stored.
    unstored: Option<Vec<u8>>,
    tickets: Vec<Ticket>,
    answers: Vec<Option<Arc<Rows>>>,
    /// Another node has written the log, so this table is of no more use.
    pub is_outdated: bool,
}

/// Stores an entry unless it is there, and says whether it is ours.
fn store_entry(archive: &Archive, number: u64, blob: &[u8]) -> Result<bool> {
    let (store, name) = (&archive.storage.store, archive.entry_name(number));
    let is_stored = || {
        Ok::<_, std::io::Error>(
            store.put_if_absent(&name, blob)?
                || store.read(&name, 0..blob.len() as u64 + 1)?.is_some_and(|it| it == blob),
        )
    };
    is_stored().context(|| &name)
}

impl Loaded {
    pub fn load(archive: Archive) -> Result<Self> {
        let mut table = Table::empty(archive.shape)?;
        let survey = Survey::of(&archive)?;
        let found = recover(&archive, &survey, Some(&mut table))?;
        // The last owner may still be at work, and deleting what it has replaced.
        if !found.findings.is_empty() && Survey::of(&archive)? != survey {
            fail!(NotNow, "another node is still writing {}", archive.name);
        }
        if let Some(first) = found.findings.first().filter(|_| !archive.storage.accepts_loss) {
            let advice =
                if found.anchor.is_some() { format!("; {LOSS_ADVICE}") } else { String::new() };
            return Err(Error::new(first.kind(), format!("{first}{advice}")));
        }
        let mut shard = Self {
            snapshots: Snapshots::new(archive.clone(), found.part_epochs.clone(), found.head),
            archive,
            table,
            head: found.head,
            anchor: found.anchor,
            unstored: None,
            tickets: found.tickets,
            answers: found.answers.into_iter().map(|it| it.map(Arc::new)).collect(),
            is_outdated: false,
        };
        if found.findings.is_empty() {
            shard.settle()?;
            // Left-overs cost only space.
            let _ = shard.archive.tidy(&found.part_epochs);
        } else {
            shard.head.number = found.highest;
            shard.rewrite()?;
            let (name, problems) = (&shard.archive.name, count(found.findings.len(), "problem"));
            let first = &found.findings[0];
            shard.archive.storage.progress.notice(&format!(
                "{name} goes on from what verifies, despite {problems}. The first: {first}"
            ));
        }
        Ok(shard)
    }

    pub fn report(&self) -> ShardReport {
        ShardReport {
            epoch: self.head.number,
            logged: self.head.number - self.snapshots.oldest(),
            clock: self.tickets.iter().map(|ticket| ticket.clock).max().unwrap_or(0),
            ..ShardReport::default()
        }
    }

    fn unless_overtaken(&mut self, is_current: bool) -> Result<()> {
        self.is_outdated |= !is_current;
        if self.is_outdated {
            fail!(NotNow, "another node has written {}", self.archive.name);
        }
        Ok(())
    }

    fn store_head(&mut self) -> Result<()> {
        if let Some(blob) = &self.unstored {
            let is_ours = store_entry(&self.archive, self.head.number, blob)?;
            self.unstored = None;
            self.unless_overtaken(is_ours)?;
        }
        Ok(())
    }

    /// An anchor that is behind is damage, and this table may then be the only good copy.
    fn check_anchor(&mut self) -> Result<()> {
        let found = self.archive.storage.anchors.get(&self.archive.name)?;
        if self.is_behind(found) {
            fail!(
                RolledBack,
                "the anchor of {} has gone back; `caligo check --repair` restores it from the node's memory",
                self.archive.name
            );
        }
        self.unless_overtaken(found == Some(self.head))
    }

    fn is_behind(&self, found: Option<Mark>) -> bool {
        found.map(|it| it.number) < self.anchor.map(|it| it.number)
    }

    fn settle(&mut self) -> Result<()> {
        self.store_head()?;
        if self.anchor != Some(self.head) {
            if !self.archive.storage.anchors.advance(&self.archive.name, self.anchor, self.head)? {
                self.check_anchor()?;
            }
            self.anchor = Some(self.head);
        }
        Ok(())
    }

    pub fn confirm_newest(&mut self) -> Result<()> {
        self.settle()?;
        self.check_anchor()
    }

    fn next_entry(&mut self, seat: usize) -> EntryHead {
        let (previous, mark) = (self.head, self.head.next());
        self.head = mark;
        EntryHead { mark, previous, tickets: self.tickets.clone(), seat }
    }

    pub fn probe(&mut self, mut probes: Rows) -> Result<Arc<Rows>> {
        self.confirm_newest()?;
        self.table.probe(&mut probes).map(|()| probes.into())
    }

    pub fn apply(&mut self, ticket: Ticket, orders: Rows) -> Result<Arc<Rows>> {
        self.settle()?;
        let (seat, name) = (ticket.seat as usize, self.archive.name.clone());
        match self.tickets.get(seat) {
            Some(newest) if *newest == ticket => {}
            Some(newest) if newest.clock < ticket.clock => self.carry_out(ticket, orders)?,
            _ => fail!(Interrupted, "{name} has had a later batch from this balancer's seat"),
        }
        self.answers[seat].clone().ok_or_else(|| {
            error!(Interrupted, "{name} has had this batch, and no longer has the answers")
        })
    }

    fn carry_out(&mut self, ticket: Ticket, mut orders: Rows) -> Result<()> {
        let (seat, bins) = (ticket.seat as usize, self.table.bins(&orders)?);
        self.snapshots.pay(&self.table, self.head);
        (self.tickets[seat], self.answers[seat]) = (ticket, None);
        let head = self.next_entry(seat);
        let blob = self.archive.seal_entry(&head, orders.bytes());
        self.snapshots.note_entry(blob.len());
        let (stored, overflows) = std::thread::scope(|scope| {
            let storing = scope.spawn(|| store_entry(&self.archive, head.mark.number, &blob));
            let overflows = self.table.apply(&bins, &mut orders, |_| true);
            (storing.join().expect("storing does not panic"), overflows)
        });
        // Public: it is false, but for a chance of 2^-128.
        self.answers[seat] = (!overflows.declassify()).then(|| orders.into());
        let is_ours = stored.inspect_err(|_| self.unstored = Some(blob))?;
        self.unless_overtaken(is_ours)?;
        self.settle()?;
        if self.answers[seat].is_none() {
            fail!(
                Full,
                "a segment of {} had no room for a new key, which was not stored",
                self.archive.name
            );
        }
        Ok(())
    }

    /// Starts the log afresh, after an empty entry, so that nothing older is needed.
    fn rewrite(&mut self) -> Result<()> {
        let head = self.next_entry(0);
        self.unstored = Some(self.archive.seal_entry(&head, &[]));
        self.settle()?;
        self.snapshots.save_all(&self.table, self.head)
    }

    /// Stores all of it afresh, whatever has become of the storage and the anchor.
    pub fn restore(&mut self) -> Result<()> {
        let found = self.archive.storage.anchors.get(&self.archive.name)?;
        if self.is_behind(found) {
            self.anchor = found;
        }
        self.confirm_newest()?;
        self.rewrite()
    }

    /// What is stored now. None of it is deleted while the hold lives.
    pub fn survey(&mut self) -> Result<(Survey, Hold)> {
        self.confirm_newest()?;
        let hold = self.snapshots.hold();
        Ok((Survey::of(&self.archive)?, hold))
    }
}
