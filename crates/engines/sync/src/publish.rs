//! A batch's way into the folder: plan, stage, commit, release. And bursts of batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use caligo_report::{Result, Stage, fail};

use crate::plan::{Batch, Length, plan, size_class};
use crate::schedule::{Era, MAX_ERAS};
use crate::stage::{Release, stage};
use crate::state::WriterState;
use crate::table::Charter;
use crate::write::STOP_POLL;
use crate::{Pace, Position, SyncEngine};

/// Within this many rounds, all that can be dropped has been.
const MAX_IDLE_ROUNDS: u64 = 4;

/// An epoch that only waits for its tick.
#[must_use]
pub(crate) struct PreparedEpoch(Release);

impl PreparedEpoch {
    pub fn publish(self, engine: &SyncEngine) -> Result<()> {
        let _publishing = engine.publishing.lock();
        let is_still_staged =
            |state: &WriterState| state.committed.age() == self.0.age && !state.staged.is_empty();
        // Under a drip nobody else releases, and asking would wait for whoever is writing.
        if engine.pace() == Pace::Steady
            || engine.known.lock().state.as_ref().is_some_and(is_still_staged)
        {
            engine.release(&self.0)?;
        }
        Ok(())
    }
}

impl SyncEngine {
    /// Stages the next epoch, unless an interrupted run has left a batch.
    pub(crate) fn prepare_epoch(&self) -> Result<PreparedEpoch> {
        let _publishing = self.publishing.lock();
        self.refresh()?;
        if self.known.lock().writable()?.staged.is_empty() {
            let flushed = self.flush()?;
            let batch = plan(&self.context, &self.known.lock(), Length::OneEpoch, flushed)?;
            self.commit(batch, false)?;
        }
        self.burst_epochs.store(0, Relaxed);
        Ok(PreparedEpoch(Release::of(&self.known.lock()).expect("a batch is staged")))
    }

    /// Publishes the journal at once. `is_last` ends the burst, and pads it to its size class.
    pub(crate) fn burst(&self, is_last: bool) -> Result<()> {
        let _publishing = self.publishing.lock();
        // What cannot be published must at least not be lost.
        self.publish_batches(is_last).inspect_err(|_| drop(self.flush()))
    }

    fn publish_batches(&self, is_last: bool) -> Result<()> {
        let goal = self.known.lock().journal.end();
        let mut idle_epochs = 0;
        self.refresh()?;
        loop {
            self.release_staged()?;
            let known = self.known.lock();
            let epochs_before = self.burst_epochs.load(Relaxed);
            let is_published = known.state.is_none()
                || !known.has_unpublished()
                || (known.journal.start() >= goal && epochs_before > 0);
            if is_published && (!is_last || epochs_before == size_class(epochs_before)) {
                self.burst_epochs.store(if is_last { 0 } else { epochs_before }, Relaxed);
                return Ok(());
            }
            let length =
                if is_last { Length::LastOfBurst { epochs_before } } else { Length::Burst };
            let batch = plan(&self.context, &known, length, Position::MAX)?;
            let (before, after) = (&known.as_writer()?.committed, &batch.next.committed);
            let epochs = after.epoch - before.epoch;
            let is_idle =
                !is_published && batch.next.staged_bytes == 0 && after.mark == before.mark;
            idle_epochs = if is_idle { idle_epochs + epochs } else { 0 };
            let round = u64::from(after.charter.slots().div_ceil(self.context.settings.drip_rate));
            // Admission rules this out. If it were wrong, the burst must still end.
            if idle_epochs > (MAX_IDLE_ROUNDS + 1) * round {
                fail!(Full, "the slots have no room left for the journal; run `caligo grow`");
            }
            drop(known);
            let bytes = batch.rewrites.len() as u64 * u64::from(self.context.settings.slot_size);
            self.context.device.progress.begin(Stage::Publishing, Some(bytes));
            self.commit(batch, true)?;
            self.burst_epochs.fetch_add(epochs, Relaxed);
        }
    }

    /// Stages a batch and makes it this device's next state. From here on it cannot change.
    pub(crate) fn commit(&self, batch: Batch, may_stop: bool) -> Result<()> {
        stage(&self.context, &batch, may_stop)?;
        if batch.next.cut > batch.next.journal_start() {
            // Slots will hold a part of the cut, so the journal must not lose the rest.
            self.flush()?;
        }
        self.save_state(batch.next.clone())?;
        let known = &mut *self.known.lock();
        known.staged = batch.rewrites.into_iter().map(|it| (it.new.head.slot, it.new)).collect();
        known.journal.trim(&self.context, batch.next.journal_start());
        known.state = Some(batch.next);
        self.drained.notify_all();
        known.derive(&self.context)
    }

    /// After a failure nobody knows which state the disk holds, so writing ends until it is read again.
    pub(crate) fn save_state(&self, state: WriterState) -> Result<()> {
        state
            .save(&self.context)
            .inspect_err(|error| self.known.lock().failure = Some(error.clone()))
    }

    pub(crate) fn release_staged(&self) -> Result<()> {
        let known = self.known.lock();
        let Some(release) = Release::of(&known) else { return Ok(()) };
        known.as_writer()?;
        known.view.rollback.clone().map_or(Ok(()), Err)?;
        drop(known);
        self.release(&release)
    }

    pub(crate) fn release(&self, release: &Release) -> Result<()> {
        release.run(&self.context).inspect_err(|_| drop(self.refresh()))?;
        let mut state = self.known.lock().state.clone().expect("a writer has a state");
        state.note_release(self.context.device.clock.now(), self.context.settings.grace.as_secs());
        self.save_state(state.clone())?;
        {
            let known = &mut *self.known.lock();
            known.state = Some(state);
            for (slot, table) in std::mem::take(&mut known.staged) {
                let file = known.folder.files.entry(slot).or_default();
                (file.stamp, file.flaw) = (None, None);
                (file.table, file.remembered) = (Some(table.clone()), Some(table));
            }
            self.drained.notify_all();
        }
        self.refresh()
    }

    /// Waits for the drip to publish all changes so far.
    pub(crate) fn wait_until_published(&self) -> Result<()> {
        let goal = self.flush()?;
        let mut known = self.known.lock();
        while known.has_unpublished() && known.writable()?.released.mark.point.position < goal {
            if self.pace() != Pace::Steady || self.context.device.progress.should_stop() {
                fail!(NotNow, "the drip stopped before everything was published");
            }
            self.drip_trouble().map_or(Ok(()), Err)?;
            self.drained.wait_for(&mut known, STOP_POLL);
        }
        Ok(())
    }

    /// Starts a new era with the next epoch. Readers learn of it from that epoch's slots.
    pub(crate) fn add_slots(&self, capacity: u64) -> Result<()> {
        self.check_access()?;
        let _publishing = self.publishing.lock();
        if self.pace() != Pace::Steady {
            self.release_staged()?;
        }
        let slots = self.context.settings.slots_for(capacity)?;
        let mut state = self.known.lock().writable()?.clone();
        let (old, epoch) = (&state.committed.charter, state.committed.epoch);
        if slots <= old.slots() {
            return Ok(());
        }
        let mut eras = old.eras.clone();
        eras.pop_if(|unused| unused.first_epoch > epoch);
        if eras.len() == MAX_ERAS {
            if !self.context.schedule(old).can_forget_oldest(epoch) {
                fail!(
                    NotNow,
                    "the vault has grown {MAX_ERAS} times since every slot was rewritten; let `caligo drip` run first"
                );
            }
            eras.remove(0);
        }
        eras.push(Era { first_epoch: epoch + 1, slots });
        state.committed.charter = Arc::new(Charter { eras, ..Charter::clone(old) });
        self.save_state(state.clone())?;
        let known = &mut *self.known.lock();
        known.state = Some(state);
        known.derive(&self.context)
    }
}
