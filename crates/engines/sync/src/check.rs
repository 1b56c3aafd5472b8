//! Verifies every byte of the folder, and repairs what can be repaired.

use std::collections::{BTreeMap, BTreeSet};

use caligo_host::map_in_parallel;
use caligo_records::{Finding, Takeover};
use caligo_report::{Error, ErrorKind, Result, Stage, error, fail};

use crate::fault::Fault;
use crate::folder::{Stray, slot_name};
use crate::journal::{Action, Op};
use crate::knowledge::Knowledge;
use crate::plan::Batch;
use crate::read::Place;
use crate::rescue::Rescue;
use crate::slot::Opened;
use crate::stage::{Release, read_slot};
use crate::table::Replica;
use crate::view::Trusted;
use crate::{Pace, SlotNumber, SyncEngine};

/// What is wrong with a vault.
pub(crate) struct Survey {
    /// With the folder as a whole, or with this device.
    general: Vec<Error>,
    faults: BTreeMap<SlotNumber, Fault>,
    late: BTreeSet<SlotNumber>,
    copies: BTreeMap<SlotNumber, String>,
}

impl Survey {
    pub fn findings(self) -> Vec<Finding> {
        let late = |slot| {
            error!(NotNow, "slot {} is late: its newest version has not arrived", slot_name(slot))
        };
        let faults = self.faults.iter().map(|(slot, fault)| (*slot, fault.at(*slot)));
        let slots = faults.chain(self.late.iter().map(|slot| (*slot, late(*slot))));
        let general = self.general.into_iter().map(|problem| Finding { problem, good_copy: None });
        general
            .chain(slots.map(|(slot, problem)| Finding {
                problem,
                good_copy: self.copies.get(&slot).cloned(),
            }))
            .collect()
    }
}

impl SyncEngine {
    pub(crate) fn survey(&self) -> Result<Survey> {
        // Stamps are only hints, and a check trusts none of them.
        self.known.lock().folder.files.values_mut().for_each(|file| file.stamp = None);
        self.refresh()?;
        let mut known = self.known.lock();
        let is_spoilt = |op: &Op| {
            op.value
                .read(&self.context.journal_key)
                .is_err_and(|it| it.kind() == ErrorKind::Damaged)
        };
        known.journal.has_bad_value = known.is_writer && known.journal.ops().iter().any(is_spoilt);
        let view = &known.view;
        let mut survey = Survey {
            general: Vec::from_iter(view.rollback.clone()),
            faults: view.faults.clone(),
            late: view.late.iter().copied().collect(),
            copies: BTreeMap::new(),
        };
        if known.is_writer && known.journal_is_damaged() {
            survey.general.push(error!(
                Damaged,
                "this device's journal is damaged. `get` may still save some of what is pending, and \
                 `--allow-old` reads what is published; a repair gives up all that is pending"
            ));
        }
        let sound = view.tables.iter().filter(|(slot, _)| !view.faults.contains_key(slot));
        let places: Vec<_> = sound.map(|(_, it)| known.place(&it.table)).collect();
        let folder = known.folder.clone();
        drop(known);

        let bytes = places.len() as u64 * u64::from(self.context.settings.slot_size);
        self.context.device.progress.begin(Stage::Checking, Some(bytes));
        let verdicts =
            map_in_parallel(self.context.device.threads, &places, |place| self.verify(place))?;
        let damaged = places.iter().zip(verdicts).filter(|(_, is_sound)| !is_sound);
        survey.faults.extend(damaged.map(|(place, _)| (place.table.head.slot, Fault::Damaged)));

        for stray in folder.strays(&self.context)? {
            let slot = stray.table.head.slot;
            let is_bad = survey.faults.contains_key(&slot);
            let is_wanted = self.is_better(&self.known.lock(), &stray, is_bad);
            if is_wanted && self.read_copy(&stray)?.is_some() {
                survey.late.extend((!is_bad).then_some(slot));
                survey.copies.insert(slot, stray.name);
            }
        }
        Ok(survey)
    }

    /// A file that was replaced meanwhile is not damaged. It is a newer one.
    fn verify(&self, place: &Place) -> Result<bool> {
        let progress = &self.context.device.progress;
        if progress.should_stop() {
            fail!(Interrupted, "the check was stopped");
        }
        let file = self.read_place(place, 0..place.table.padding().end + 1)?.unwrap_or_default();
        progress.advance(file.len() as u64);
        Ok(Opened::new(&self.context.slot_key, &place.table, file).is_whole()
            || self.is_outdated(place)?)
    }

    fn is_better(&self, known: &Knowledge, stray: &Stray, slot_is_bad: bool) -> bool {
        let (view, head) = (&known.view, &stray.table.head);
        let Some(copy) = Trusted::new(&stray.table, &view.charter.lineage) else { return false };
        let present = view.tables.get(&head.slot).map_or(0, Trusted::reached);
        if head.slot >= view.charter.slots() || (known.is_writer && copy.reached() > view.newest) {
            false
        } else if slot_is_bad {
            let is_current =
                self.context.schedule(&view.charter).next_turn(head.slot, copy.reached())
                    > view.arrived;
            is_current && copy.reached() >= present
        } else {
            copy.reached() > present
        }
    }

    fn read_copy(&self, stray: &Stray) -> Result<Option<Vec<u8>>> {
        let file = read_slot(&self.context, &stray.name)?;
        Ok(file.filter(|file| {
            Opened::new(&self.context.slot_key, &stray.table, file.clone()).is_whole()
        }))
    }

    fn check_may_repair(&self) -> Result<()> {
        self.check_access()?;
        if self.pace() == Pace::Steady {
            fail!(NotNow, "a repair would show in the steady drip; stop that first");
        }
        Ok(())
    }

    pub(crate) fn repair_losslessly(&self) -> Result<Vec<String>> {
        self.check_may_repair()?;
        let _publishing = self.publishing.lock();
        self.finish_staged(false)?;
        let mut survey = self.survey()?;
        let mut done = self.restore(&survey)?;
        if !done.is_empty() {
            survey = self.survey()?;
        }
        let known = self.known.lock();
        let may_return = survey.faults.values().any(|fault| *fault == Fault::NotDownloaded);
        if survey.faults.is_empty() || may_return || known.writable().is_err() {
            return Ok(done);
        }
        let tables = survey.faults.keys().filter_map(|slot| known.view.tables.get(slot));
        let ids: BTreeSet<_> =
            tables.flat_map(|it| &it.table.pieces).map(|piece| piece.id).collect();
        drop(known);
        if ids.into_iter().all(|id| self.read(id).is_ok()) {
            self.rewrite_bad_slots(&survey)?;
            done.extend(
                survey
                    .faults
                    .keys()
                    .map(|slot| format!("rebuilt slot {}; nothing was lost", slot_name(*slot))),
            );
        }
        Ok(done)
    }

    fn restore(&self, survey: &Survey) -> Result<Vec<String>> {
        let (store, mut sources, mut done) =
            (&self.context.store, survey.copies.clone(), Vec::new());
        for slot in survey.copies.keys() {
            let (name, source) = (slot_name(*slot), sources[slot].clone());
            if let Some(Fault::Misplaced(other)) = survey.faults.get(slot)
                && sources.get(other) == Some(&name)
            {
                // It may be the only copy of the other slot.
                let aside = format!("{name}-misplaced");
                store.put(&aside, &read_slot(&self.context, &name)?.unwrap_or_default())?;
                sources.insert(*other, aside);
            }
            if let Some(bytes) = read_slot(&self.context, &source)? {
                store.put(&name, &bytes)?;
                done.push(format!(
                    "restored slot {name} from {}",
                    caligo_report::escape(survey.copies[slot].as_bytes())
                ));
            }
        }
        Ok(done)
    }

    pub(crate) fn repair_with_loss(&self) -> Result<Vec<String>> {
        self.check_may_repair()?;
        let _publishing = self.publishing.lock();
        self.finish_staged(true)?;
        let survey = self.survey()?;
        let known = self.known.lock();
        known.as_writer()?;
        known.view.rollback.clone().map_or(Ok(()), Err)?;
        let journal_is_damaged = known.journal_is_damaged();
        drop(known);
        if journal_is_damaged {
            return self.succeed(
                Takeover::DropUnfinished,
                survey.faults.keys().copied().collect(),
                0,
            );
        }
        if survey.faults.is_empty() { Ok(Vec::new()) } else { self.rewrite_bad_slots(&survey) }
    }

    /// A staged file has all that the slot should, so it may replace a bad one.
    fn finish_staged(&self, even_placeholders: bool) -> Result<()> {
        let known = self.known.lock();
        let may_write = known.as_writer().is_ok() && known.view.rollback.is_none();
        let Some(mut release) = Release::of(&known).filter(|_| may_write) else { return Ok(()) };
        let has_placeholders =
            known.folder.files.values().any(|file| file.flaw == Some(Fault::NotDownloaded));
        drop(known);
        release.may_replace_bad_files |= even_placeholders || !has_placeholders;
        self.release(&release)
    }

    /// One epoch that also rewrites the bad slots, with whatever in them verifies.
    fn rewrite_bad_slots(&self, survey: &Survey) -> Result<Vec<String>> {
        let known = self.known.lock();
        let state = known.as_writer()?;
        let epoch = state.committed.epoch + 1;
        let mut slots: BTreeSet<_> = survey.faults.keys().copied().collect();
        slots.extend(self.context.schedule(&state.committed.charter).slots_of(epoch));
        let Rescue { drafts, losses } =
            Rescue::of(&self.context, &known.view, &state.committed, slots)?;
        let mut batch = Batch::new(drafts, state, epoch, state.committed.mark);
        batch.next.staged_repair = true;
        drop(known);
        self.commit(batch, true)?;
        self.release_staged()?;
        self.double_lone_copies()?;
        Ok(losses)
    }

    /// Journals again what should be kept twice and has lost a copy.
    pub(crate) fn double_lone_copies(&self) -> Result<()> {
        let mut known = self.known.lock();
        known.used = None;
        let index = &known.index;
        let has_both = |piece| {
            [Replica::First, Replica::Second].iter().all(|it| index.is_complete(piece, Some(*it)))
        };
        let lone: Vec<_> = (index.newest_of_all(known.position()))
            .filter(|piece| {
                piece.replica != Replica::Only && known.journal.latest(piece.id).is_none()
            })
            .filter(|piece| index.is_complete(piece, None) && !has_both(piece))
            .map(|piece| (piece.id, piece.version == known.view.mark.last_swap))
            .collect();
        drop(known);
        for (id, is_root) in lone {
            let (action, value) = match self.read(id)? {
                Some(record) => {
                    (if is_root { Action::Swap } else { Action::PutTwice }, record.value)
                }
                None => (Action::Delete, Vec::new()),
            };
            self.admit(&mut self.known.lock(), &[(id, action, &value)])?;
        }
        self.flush().map(drop)
    }
}
