//! Starting a new term: on another device, or after a rollback or a damaged journal.
//!
//! A term starts from a base, and all that earlier terms wrote after it is void. Its first batch
//! rewrites every slot that this affects, so that the schedule holds again.

use std::collections::BTreeSet;
use std::sync::Arc;

use caligo_records::Takeover;
use caligo_report::{Result, count, error, fail, size};

use crate::fault::Fault;
use crate::folder::Folder;
use crate::journal::Journal;
use crate::knowledge::Knowledge;
use crate::lineage::Point;
use crate::plan::Batch;
use crate::rescue::Rescue;
use crate::state::{Anchor, WriterState};
use crate::table::{Charter, Mark};
use crate::view::{Trusted, View};
use crate::{Pace, SlotNumber, SyncEngine};

const CHOICES: &str = "Let the folder finish syncing, and the last writer finish publishing. If that \
    will never happen, `takeover --keep-newest` gives up only what is missing, and \
    `takeover --drop-unfinished` all that came after the newest whole state";

impl Knowledge {
    /// Changes that this device accepted as the writer, and that the vault went on without.
    pub fn stranded_changes(&self) -> u64 {
        let Some(state) = self.state.as_ref().filter(|_| !self.is_writer) else { return 0 };
        let (term, origin) = (state.committed.term(), state.committed.term().origin());
        let kept = self
            .view
            .charter
            .lineage
            .bound(term)
            .map_or(0, |bound| bound.position.min(self.position()));
        self.journal.end().saturating_sub(kept.max(state.released.mark.point.position).max(origin))
    }

    /// What a term that starts from `mark` gives up.
    fn losses_from(&self, mark: Mark) -> Vec<String> {
        let mut losses = Vec::new();
        if !self.view.late.is_empty() {
            losses.push(self.view.lateness());
        }
        let tail = self.index.pieces().filter(|piece| piece.version > mark.point.position);
        let bytes: u64 = tail.map(|piece| u64::from(piece.cost())).sum();
        if bytes > 0 {
            losses.push(format!(
                "{} written after epoch {} will be given up",
                size(bytes),
                mark.point.epoch
            ));
        }
        if !self.view.faults.is_empty() {
            losses.push(format!(
                "{} cannot be read (see `caligo check`)",
                count(self.view.faults.len(), "slot")
            ));
        }
        if self.stranded_changes() > 0 || (self.is_writer && self.journal_is_damaged()) {
            losses.push("what this device had not published will be given up (`get --unpublished` reads it)".into());
        }
        losses
    }
}

impl SyncEngine {
    pub(crate) fn become_writer(&self, how: Takeover) -> Result<Vec<String>> {
        self.check_access()?;
        let _publishing = self.publishing.lock();
        self.refresh()?;
        let known = self.known.lock();
        known.view.rollback.clone().map_or(Ok(()), Err)?;
        let is_writer = known.is_writer;
        drop(known);
        if is_writer {
            // A takeover that was interrupted ends here.
            if self.pace() != Pace::Steady {
                self.release_staged()?;
            }
            return Ok(Vec::new());
        }
        self.succeed(how, BTreeSet::new(), 0)
    }

    /// Starts a term above `highest_term`, and rewrites the `damaged` slots with its first batch.
    pub(crate) fn succeed(
        &self,
        how: Takeover,
        damaged: BTreeSet<SlotNumber>,
        highest_term: u32,
    ) -> Result<Vec<String>> {
        let mut known = self.known.lock();
        let view = &known.view;
        let mark = match how {
            Takeover::KeepNewest => known.newest_mark_with_root().max(view.mark),
            _ if view.is_whole => view.mark,
            _ => fail!(NotNow, "no state of the vault is whole: {}. {CHOICES}", view.lateness()),
        };
        let own_term = known.state.as_ref().map_or(0, |state| state.committed.term().number);
        let base =
            Point { epoch: view.arrived.max(mark.point.epoch), position: mark.point.position };
        let lineage = view.charter.lineage.succeeded(
            highest_term.max(own_term),
            base,
            &self.context.device.label,
        );
        let charter = Arc::new(Charter { lineage, ..Charter::clone(&view.charter) });
        let mut state = WriterState::starting_from(Anchor { charter, epoch: base.epoch, mark });
        // Until the batch is out, the folder is only as new as it is now.
        state.released = view.as_anchor();

        let epoch = view.newest + 1;
        let slots = &self.slots_to_renew(view, base, epoch) | &damaged;
        let refuse = |losses: &[String]| {
            error!(NotNow, "taking over now would lose data: {}. {CHOICES}", losses.join("; "))
        };
        let mut losses = known.losses_from(mark);
        if how == Takeover::Lossless && !losses.is_empty() {
            return Err(refuse(&losses));
        }
        let rescue = Rescue::of(&self.context, view, &state.committed, slots)?;
        losses.extend(rescue.losses);
        if how == Takeover::Lossless && !losses.is_empty() {
            return Err(refuse(&losses));
        }
        let mut batch = Batch::new(rescue.drafts, &state, epoch, mark);
        batch.next.staged_repair = true;

        // The old term's journal and staged files are about to go, so its state goes first.
        if let Some(anchor) = known.anchor() {
            anchor.save(&self.context)?;
        }
        WriterState::remove(&self.context)?;
        (known.seen, known.state, known.is_writer) = (known.anchor().cloned(), None, false);
        known.journal = Journal::erase(&self.context, batch.next.journal_start())?;
        drop(known);
        self.commit(batch, true)?;
        self.release_staged()?;
        self.double_lone_copies()?;
        Ok(losses)
    }

    fn slots_to_renew(&self, view: &View, base: Point, epoch: u64) -> BTreeSet<SlotNumber> {
        let schedule = self.context.schedule(&view.charter);
        let is_affected = |slot: &SlotNumber| {
            let known = view.tables.get(slot);
            let reached = known.map_or(0, Trusted::reached).min(base.epoch);
            let goes_too_far = known.is_some_and(|Trusted { table, .. }| {
                !table.head.needs.is_within(base)
                    || table.pieces.iter().any(|piece| piece.version > base.position)
            });
            goes_too_far
                || view.faults.contains_key(slot)
                || schedule.has_forgotten(*slot, reached)
                || schedule.next_turn(*slot, reached) <= epoch
        };
        (0..view.charter.slots()).filter(is_affected).collect()
    }

    pub(crate) fn adopt_old_folder(&self) -> Result<Vec<String>> {
        self.check_access()?;
        let _publishing = self.publishing.lock();
        self.refresh()?;
        let mut known = self.known.lock();
        let went_back = |fault: &Fault| matches!(fault, Fault::RolledBack { .. });
        if known.view.rollback.is_none() && !known.view.faults.values().any(went_back) {
            return Ok(Vec::new());
        }
        // An old folder that was copied over a new one leaves new slots, but not just one old one.
        if known.view.rollback.is_none() && known.view.faults.len() == 1 {
            fail!(
                RolledBack,
                "only one slot went back, and going back with it would lose far more; run `caligo check --repair`"
            );
        }
        let mut folder = Folder::default();
        folder.scan(&self.context)?;
        let view = View::derive(&self.context, &folder, None);
        view.obstacle().map_or(Ok(()), Err)?;

        let (was_writer, highest_term) = (known.is_writer, known.view.charter.lineage.term.number);
        let given_up = known.anchor().map_or(0, |anchor| anchor.epoch);
        let mut done =
            vec![format!("accepted epoch {} in place of epoch {given_up}", view.arrived)];
        if known.has_unpublished() {
            done.push("gave up the changes that this device had not published".into());
        }
        if self.context.disk().info(&self.context.device.cache_dir).is_ok() {
            self.context.disk().clear_dir(&self.context.device.cache_dir)?;
        }
        view.as_anchor().save(&self.context)?;
        WriterState::remove(&self.context)?;
        (known.folder, known.seen, known.state) = (folder, Some(view.as_anchor()), None);
        (known.journal, known.staged) = Default::default();
        known.derive(&self.context)?;
        known.remember(&self.context);
        drop(known);
        if was_writer {
            done.extend(self.succeed(Takeover::DropUnfinished, BTreeSet::new(), highest_term)?);
        }
        Ok(done)
    }
}
