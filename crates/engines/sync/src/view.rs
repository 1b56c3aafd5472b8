//! Judges the files against the schedule: which are late or bad, and which state they add up to.
//!
//! A state is shown only if every slot that its epochs wrote has arrived, and no slot has dropped
//! anything that it needs. A bad slot holds nothing back. Whatever replaces or deletes a record is
//! kept twice, so with one bad slot of unknown content, a record that is found is still the newest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use caligo_report::{Error, ErrorKind, count, error};

use crate::device::Context;
use crate::fault::{Fault, ROLLBACK_ADVICE};
use crate::folder::{Folder, SlotFile, slot_name};
use crate::lineage::{Lineage, Point};
use crate::schedule::Schedule;
use crate::state::Anchor;
use crate::table::{Charter, Mark, Table};
use crate::{Epoch, SlotNumber};

/// A table, and how much of it counts after later takeovers.
#[derive(Clone)]
pub struct Trusted {
    pub table: Arc<Table>,
    pub bound: Point,
}

impl Trusted {
    /// `None` for a table from another branch, or one that dropped what this branch needs.
    pub fn new(table: &Arc<Table>, lineage: &Lineage) -> Option<Self> {
        let bound =
            lineage.bound(table.head.term()).filter(|it| table.head.needs.is_within(*it))?;
        Some(Self { table: table.clone(), bound })
    }

    /// The epoch that this slot has reached.
    pub fn reached(&self) -> Epoch {
        self.table.head.epoch.min(self.bound.epoch)
    }
}

pub struct View {
    pub charter: Arc<Charter>,
    /// The newest epoch of which any slot has arrived.
    pub newest: Epoch,
    /// The newest epoch of which, and before which, every slot has.
    pub arrived: Epoch,
    /// The state to show.
    pub mark: Mark,
    /// Every mark that the slots tell of, arrived or not.
    pub marks: BTreeSet<Mark>,
    pub tables: BTreeMap<SlotNumber, Trusted>,
    pub late: Vec<SlotNumber>,
    pub faults: BTreeMap<SlotNumber, Fault>,
    /// The bad slots of which this device does not know what they should hold.
    pub unknown: Vec<SlotNumber>,
    /// Whether nothing that the state needs has been dropped.
    pub is_whole: bool,
    /// Why the folder as a whole is older than the anchor.
    pub rollback: Option<Error>,
}

impl View {
    /// The view of a folder in which nothing was written.
    pub fn blank(context: &Context) -> Self {
        Self {
            charter: Arc::new(Charter::new(context.settings, Lineage::unknown())),
            newest: 0,
            arrived: 0,
            mark: Mark::default(),
            marks: BTreeSet::new(),
            tables: BTreeMap::new(),
            late: Vec::new(),
            faults: BTreeMap::new(),
            unknown: Vec::new(),
            is_whole: true,
            rollback: None,
        }
    }

    pub fn derive(context: &Context, folder: &Folder, anchor: Option<&Anchor>) -> Self {
        let heads = folder.tables().map(|it| ((it.head.term(), it.head.epoch), &it.head.charter));
        let newest_charter =
            heads.chain(anchor.map(|it| (it.age(), &it.charter))).max_by_key(|(age, _)| *age);
        let blank = Self::blank(context);
        let charter = newest_charter.map_or(&blank.charter, |(_, charter)| charter).clone();
        let schedule = context.schedule(&charter);
        let bound = anchor.and_then(|anchor| charter.lineage.bound(anchor.term()));
        let seen = anchor.zip(bound).map_or(0, |(anchor, bound)| anchor.epoch.min(bound.epoch));
        let seen_mark = anchor
            .map(|it| it.mark)
            .filter(|it| bound.is_some_and(|bound| it.point.is_within(bound)));

        let marks = BTreeSet::from_iter(seen_mark);
        let mut view = Self { charter: charter.clone(), newest: seen, marks, ..blank };
        let absent = SlotFile::default();
        let next_turns: Vec<Epoch> = (0..charter.slots())
            .map(|slot| {
                view.judge(slot, folder.files.get(&slot).unwrap_or(&absent), &schedule, seen)
            })
            .collect();
        view.choose_state(&next_turns, seen);
        view.rollback = anchor.and_then(|anchor| view.find_rollback(folder, anchor, bound, seen));
        view
    }

    /// Notes a slot's table and fault, and returns the first epoch that the table knows nothing of.
    fn judge(
        &mut self,
        slot: SlotNumber,
        file: &SlotFile,
        schedule: &Schedule,
        seen: Epoch,
    ) -> Epoch {
        let trust =
            |table: &Option<Arc<Table>>| Trusted::new(table.as_ref()?, &self.charter.lineage);
        let reached = |table: &Option<Trusted>| table.as_ref().map_or(0, Trusted::reached);
        let (mut table, remembered) = (trust(&file.table), trust(&file.remembered));
        let turn = schedule.next_turn(slot, reached(&table));
        let has_twin =
            file.table.as_ref().zip(file.remembered.as_ref()).is_some_and(|(new, old)| {
                new.salt != old.salt
                    && (new.head.term(), new.head.epoch) == (old.head.term(), old.head.epoch)
            });
        let fault = file.flaw.or(match &file.table {
            Some(_) if table.is_none() || has_twin => Some(Fault::Forked),
            Some(found) if turn <= seen => {
                Some(Fault::RolledBack { found: found.head.epoch, due: turn })
            }
            None if turn <= seen => Some(Fault::Missing),
            _ => None,
        });
        if let Some(fault) = fault {
            self.faults.insert(slot, fault);
            if remembered.as_ref().map(Trusted::reached) >= table.as_ref().map(Trusted::reached) {
                table = remembered;
            }
        }
        let reached = reached(&table);
        if let Some(table) = table {
            self.newest = self.newest.max(table.reached());
            self.marks
                .extend(table.table.head.marks.iter().filter(|it| it.point.is_within(table.bound)));
            self.tables.insert(slot, table);
        }
        if schedule.has_forgotten(slot, reached) {
            reached + 1
        } else {
            schedule.next_turn(slot, reached)
        }
    }

    fn choose_state(&mut self, next_turns: &[Epoch], seen: Epoch) {
        let turns = || (0..).zip(next_turns.iter().copied());
        let is_late = |(slot, turn): &(SlotNumber, Epoch)| {
            *turn <= self.newest && !self.faults.contains_key(slot)
        };
        self.arrived =
            turns().filter(is_late).map(|(_, turn)| turn - 1).min().unwrap_or(self.newest);
        self.late = turns().filter(is_late).map(|(slot, _)| slot).collect();
        self.unknown =
            turns().filter(|(_, turn)| *turn <= self.arrived).map(|(slot, _)| slot).collect();
        for slot in &self.unknown {
            // An outdated table could bring back a record whose tombstone has gone.
            self.tables.remove(slot);
        }
        let has_arrived = |mark: &&Mark| mark.point.epoch <= self.arrived;
        self.mark = self.marks.iter().rfind(has_arrived).copied().unwrap_or_default();
        let shown = self.as_anchor().point();
        self.is_whole = self.arrived >= seen
            && self.tables.values().all(|it| it.table.head.needs.is_within(shown));
    }

    fn find_rollback(
        &self,
        folder: &Folder,
        anchor: &Anchor,
        bound: Option<Point>,
        seen: Epoch,
    ) -> Option<Error> {
        if bound.is_none_or(|bound| bound.position < anchor.mark.point.position) {
            let Lineage { term, label, .. } = &self.charter.lineage;
            return Some(error!(
                RolledBack,
                "the vault was rolled back: this device has seen epoch {}, and \"{}\" took over from epoch {}, \
                 without the changes in between. If this device wrote them, `get --unpublished` reads them. \
                 {ROLLBACK_ADVICE}",
                anchor.epoch,
                caligo_report::escape(label.as_bytes()),
                term.base.epoch,
            ));
        }
        let trusted =
            folder.tables().filter_map(|table| Trusted::new(table, &self.charter.lineage));
        let found = trusted.map(|table| table.reached()).max().unwrap_or(0);
        let faults = || self.faults.values();
        let went_back = faults().any(|fault| matches!(fault, Fault::RolledBack { .. }))
            || faults().filter(|fault| **fault == Fault::Missing).count() > 1;
        (found < seen && went_back).then(|| {
            error!(
                RolledBack,
                "the vault was rolled back: this device has seen epoch {seen}, and the folder holds epoch {found}. \
                 {ROLLBACK_ADVICE}"
            )
        })
    }

    pub fn as_anchor(&self) -> Anchor {
        Anchor { charter: self.charter.clone(), epoch: self.arrived, mark: self.mark }
    }

    /// The gravest fault among the slots of unknown content.
    pub fn unknown_fault(&self) -> Option<Error> {
        let errors = self.unknown.iter().map(|slot| self.faults[slot].at(*slot));
        errors.min_by_key(|error| error.kind() == ErrorKind::NotNow)
    }

    /// Why no state can be shown.
    pub fn obstacle(&self) -> Option<Error> {
        if self.rollback.is_some() {
            return self.rollback.clone();
        }
        if let Some((slot, fault)) = self.faults.iter().find(|(_, fault)| **fault == Fault::TooNew)
        {
            return Some(fault.at(*slot));
        }
        if self.unknown.len() > 1 || (!self.is_whole && self.late.is_empty()) {
            let fault = self
                .unknown_fault()
                .or_else(|| self.faults.first_key_value().map(|(slot, it)| it.at(*slot)));
            if let Some(fault) = fault {
                let bad = count(self.faults.len(), "slot");
                let message = format!(
                    "{bad} cannot be read, so only `get --salvage` can read the rest; {fault}"
                );
                return Some(Error::new(fault.kind(), message));
            }
        }
        // Without its first state, a vault would look empty.
        let awaits_first = self.mark == Mark::default() && self.marks.last() > Some(&self.mark);
        (!self.is_whole || awaits_first).then(|| {
            error!(
                NotNow,
                "still syncing: {}. If it is lost for good, use `get --salvage`",
                self.lateness()
            )
        })
    }

    pub fn lateness(&self) -> String {
        let first = self
            .late
            .first()
            .map_or(String::new(), |slot| format!(", such as {}", slot_name(*slot)));
        format!(
            "epoch {} has wholly arrived, and epoch {} is waiting for {}{first}",
            self.arrived,
            self.newest,
            count(self.late.len(), "late slot"),
        )
    }
}
