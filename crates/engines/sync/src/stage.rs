//! Builds a batch's files on this device, and later moves them into the folder.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use caligo_crypto::NONCE_LEN;
use caligo_host::{map_in_parallel, unless_missing};
use caligo_report::{Context as _, Result, error, fail};
use parking_lot::Mutex;

use crate::device::Context;
use crate::fault::Fault;
use crate::folder::{LANE, read_table, slot_name, slot_number, stubbed_slot, unless_unreadable};
use crate::knowledge::Knowledge;
use crate::lineage::Term;
use crate::plan::{Batch, Rewrite, Source};
use crate::slot::{self, Opened};
use crate::state::StagedSlot;
use crate::{Epoch, SlotNumber};

/// A disk merges the syncs that are in flight together.
const SYNCS_PER_THREAD: usize = 8;
/// Older files leave the system's cache, so that a burst uses the same pages again.
const CACHED_FILES: usize = 64;

/// A slot's whole file, and one byte more if it has more.
pub fn read_slot(context: &Context, name: &str) -> Result<Option<Vec<u8>>> {
    let whole = 0..u64::from(context.settings.slot_size) + 1;
    unless_unreadable(context.store.read(name, whole)).context(|| name)
}

fn blanks(context: &Context) -> impl Iterator<Item = PathBuf> {
    let dir = context.device.state_dir.clone();
    (0..context.settings.drip_rate).map(move |number| dir.join(format!("blank-{number}")))
}

/// Creates the next epoch's files now. Some sync clients upload the time at which a file was
/// created, and that must not tell how long the epoch took to prepare.
pub fn create_blanks(context: &Context) -> Result<()> {
    blanks(context)
        .try_for_each(|path| context.disk().create(&path).map(drop).context(|| path.display()))
}

/// Writes the batch's files durably, out of the sync client's sight.
pub fn stage(context: &Context, batch: &Batch, may_stop: bool) -> Result<()> {
    let (disk, device, dir) = (context.disk(), &context.device, context.staging_dir());
    disk.clear_dir(&dir)?;
    let path = |rewrite: &Rewrite| context.staged_path(rewrite.new.head.slot);
    for (blank, rewrite) in blanks(context).zip(&batch.rewrites) {
        unless_missing(disk.rename(&blank, &path(rewrite))).context(|| dir.display())?;
    }
    let recent = Mutex::new(VecDeque::new());
    let staged = map_in_parallel(device.threads, &batch.rewrites, |rewrite| {
        if may_stop && device.progress.should_stop() {
            fail!(Interrupted, "stopped before everything was published");
        }
        let bytes = build(context, rewrite, batch.next.staged_repair)?;
        let file = disk.create(&path(rewrite)).context(|| dir.display())?;
        file.write_at(0, &bytes).context(|| dir.display())?;
        file.start_writeback();
        let mut recent = recent.lock();
        recent.push_back(file);
        if recent.len() > CACHED_FILES
            && let Some(written) = recent.pop_front()
        {
            drop(recent);
            written.start_writeback();
        }
        device.progress.advance(bytes.len() as u64);
        Ok(())
    });
    let threads = if device.threads == 1 { 1 } else { device.threads * SYNCS_PER_THREAD };
    let synced = staged.and_then(|_| {
        map_in_parallel(threads, &batch.rewrites, |rewrite| disk.edit(&path(rewrite))?.sync())
            .and_then(|_| disk.sync_dir(&dir))
            .context(|| dir.display())
    });
    synced.inspect_err(|_| drop(disk.clear_dir(&dir)))
}

fn build(
    context: &Context,
    Rewrite { old, new, sources }: &Rewrite,
    is_repair: bool,
) -> Result<Vec<u8>> {
    let slot = new.head.slot;
    let file = read_slot(context, &slot_name(slot))?;
    let fault = match &file {
        None => Fault::Missing,
        Some(file) if file.len() < context.settings.slot_size as usize => Fault::NotDownloaded,
        Some(_) => Fault::Damaged,
    };
    let is_absent = file.is_none();
    let opened =
        old.as_ref().map(|old| Opened::new(&context.slot_key, old, file.unwrap_or_default()));
    // Dead pieces and padding count too. Otherwise a provider could damage a byte, watch whether
    // writing stops, and so learn whether that byte is in use.
    if !is_repair && !opened.as_ref().map_or(is_absent, Opened::is_whole) {
        return Err(fault.at(slot));
    }
    slot::seal(&context.slot_key, new, |number, bytes| {
        match &sources[number] {
            Source::OldPiece(old_number) => {
                let kept = opened.as_ref().and_then(|old| old.piece(*old_number));
                bytes.copy_from_slice(kept.ok_or_else(|| fault.at(slot))?);
            }
            Source::Journal(value) => {
                let start = new.pieces[number].span().start as usize;
                bytes.copy_from_slice(
                    &value.read(&context.journal_key)?[start..start + bytes.len()],
                );
            }
            Source::Nowhere => {}
        }
        Ok(())
    })
}

/// A committed batch. Releasing it needs no lock, so how busy the vault is cannot delay it.
pub struct Release {
    pub age: (Term, Epoch),
    pub may_replace_bad_files: bool,
    files: Vec<StagedSlot>,
    /// Each slot's stamp and age when the folder was last scanned.
    scanned: BTreeMap<SlotNumber, (u128, Option<(Term, Epoch)>)>,
}

impl Release {
    /// The staged batch, if there is one.
    pub fn of(known: &Knowledge) -> Option<Self> {
        let state = known.state.as_ref().filter(|state| !state.staged.is_empty())?;
        let scanned = known.folder.files.iter().filter_map(|(slot, file)| {
            let age = file.table.as_ref().map(|table| (table.head.term(), table.head.epoch));
            Some((*slot, (file.stamp?, age)))
        });
        Some(Self {
            age: state.committed.age(),
            may_replace_bad_files: state.staged_repair,
            files: state.staged.clone(),
            scanned: scanned.collect(),
        })
    }

    /// Moves the files into the folder. After a crash, it finishes the same files.
    pub fn run(&self, context: &Context) -> Result<()> {
        self.check_folder(context)?;
        let moves: Vec<_> = self
            .files
            .iter()
            .map(|it| (slot_name(it.slot), context.staged_path(it.slot)))
            .collect();
        context.store.adopt(context.disk(), &moves).context(|| "writing to the vault's folder")
    }

    fn check_folder(&self, context: &Context) -> Result<()> {
        let listing = context.store.list(LANE).context(|| "listing the vault's folder")?;
        let mut gone = self.scanned.len();
        for (slot, blob) in listing.iter().filter_map(|blob| Some((slot_number(&blob.name)?, blob)))
        {
            let scanned = self.scanned.get(&slot);
            gone -= usize::from(scanned.is_some());
            if scanned.is_none_or(|(stamp, _)| *stamp != blob.stamp)
                && let Ok(table) =
                    read_table(&context.slot_key, |range| context.store.read(&blob.name, range))?
            {
                let age = (table.head.term(), table.head.epoch);
                if age > self.age {
                    fail!(
                        NotAllowed,
                        "another device has taken over; `caligo takeover` takes the vault back"
                    );
                }
                if scanned.is_some_and(|(_, known)| *known > Some(age)) {
                    fail!(
                        RolledBack,
                        "slot {} was rolled back just now; run `caligo check`",
                        blob.name
                    );
                }
            }
        }
        if gone > 1 {
            fail!(NotNow, "{gone} slots have just gone from the vault's folder; bring them back");
        }
        if self.may_replace_bad_files {
            return Ok(());
        }
        let stubs: Vec<_> = listing.iter().filter_map(|blob| stubbed_slot(&blob.name)).collect();
        for StagedSlot { slot, salt, replaces } in &self.files {
            let name = slot_name(*slot);
            match unless_unreadable(context.store.read(&name, 0..NONCE_LEN as u64))
                .context(|| &name)?
            {
                None if stubs.contains(slot) => return Err(Fault::NotDownloaded.at(*slot)),
                // The staged file has all that a missing one had.
                None => {}
                Some(found) if found == salt.0 || replaces.is_some_and(|old| found == old.0) => {}
                Some(found) if found.len() < NONCE_LEN => {
                    return Err(Fault::NotDownloaded.at(*slot));
                }
                Some(_) => {
                    return Err(error!(
                        Damaged,
                        "slot {name} was changed by someone else; run `caligo check --repair`"
                    ));
                }
            }
        }
        Ok(())
    }
}
