//! The slot files as they are found, before any judgement of their age.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use caligo_crypto::{MasterKey, SealKey};
use caligo_host::map_in_parallel;
use caligo_report::{Context as _, Result};
use caligo_store::{Blob, Store};

use crate::device::{Context, slot_key};
use crate::fault::Fault;
use crate::settings::SLOTS;
use crate::table::{Charter, Table};
use crate::{Settings, SlotNumber, slot};

/// The folder that holds the slots. The name leaves room for a lane for each writing device.
pub const LANE: &str = "lane0";
pub const SLOTS_PER_FOLDER: u32 = 1024;
/// Enough for most tables.
const FIRST_READ: u64 = 4096;
/// The system's "input/output error": a bad sector, as opposed to a passing failure.
const EIO: i32 = 5;

pub fn slot_name(slot: SlotNumber) -> String {
    format!("{LANE}/{:04}/{:04}", slot / SLOTS_PER_FOLDER, slot % SLOTS_PER_FOLDER)
}

/// The slot that a file of this name holds.
pub fn slot_number(name: &str) -> Option<SlotNumber> {
    let (folder, file) = name.strip_prefix(LANE)?.strip_prefix('/')?.split_once('/')?;
    let number = |digits: &str| {
        let is_plain = digits.len() == 4 && digits.bytes().all(|byte| byte.is_ascii_digit());
        digits.parse::<u32>().ok().filter(|_| is_plain)
    };
    let (folder, file) = (number(folder)?, number(file)?);
    let slot = folder * SLOTS_PER_FOLDER + file;
    (file < SLOTS_PER_FOLDER && u64::from(slot) < *SLOTS.end()).then_some(slot)
}

/// The slot for which iCloud has left a stub named `.NAME.icloud`.
pub fn stubbed_slot(name: &str) -> Option<SlotNumber> {
    let (folder, file) = name.strip_suffix(".icloud")?.rsplit_once("/.")?;
    slot_number(&format!("{folder}/{file}"))
}

/// Whether a folder has slots, of any vault.
pub fn holds_slots(store: &dyn Store) -> Result<bool> {
    let is_slot = |blob: &Blob| slot_number(&blob.name).or(stubbed_slot(&blob.name)).is_some();
    Ok(store.list(LANE)?.iter().any(is_slot))
}

/// Reads a vault's settings from any slot that `master` opens, for when its header is lost.
pub fn find_settings(store: &dyn Store, master: &MasterKey) -> Result<Option<Settings>> {
    let key = slot_key(master);
    for blob in store.list(LANE)? {
        if let Ok(table) = read_table(&key, |range| store.read(&blob.name, range))? {
            return Ok(Some(table.head.charter.settings));
        }
    }
    Ok(None)
}

/// Passes on a read's result, with a bad sector as an empty answer, which will not verify.
pub fn unless_unreadable(result: io::Result<Option<Vec<u8>>>) -> io::Result<Option<Vec<u8>>> {
    match result {
        Err(error) if error.raw_os_error() == Some(EIO) => Ok(Some(Vec::new())),
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => Ok(None),
        result => result,
    }
}

pub fn read_table(
    key: &SealKey,
    read: impl Fn(Range<u64>) -> io::Result<Option<Vec<u8>>>,
) -> io::Result<Result<Table, Fault>> {
    let mut len = FIRST_READ;
    loop {
        let Some(start) = unless_unreadable(read(0..len))? else { return Ok(Err(Fault::Missing)) };
        match slot::open_prefix(key, &start) {
            Ok((_, end)) if end as u64 > len => len = end as u64,
            _ => return Ok(slot::open_table(key, &start)),
        }
    }
}

/// The file at one slot's name. With neither a table nor a flaw, there is none.
#[derive(Clone, Default)]
pub struct SlotFile {
    pub stamp: Option<u128>,
    pub table: Option<Arc<Table>>,
    pub flaw: Option<Fault>,
    /// The table of the last good file, which says what a bad one should hold.
    pub remembered: Option<Arc<Table>>,
}

/// A slot that was found under some other name.
pub struct Stray {
    pub name: String,
    pub table: Arc<Table>,
}

#[derive(Clone, Default)]
pub struct Folder {
    pub files: BTreeMap<SlotNumber, SlotFile>,
    /// The files that were read since the cache was saved.
    pub changed: BTreeSet<SlotNumber>,
    charters: Vec<Arc<Charter>>,
}

impl Folder {
    /// Reads the tables of the files that changed since the last scan.
    pub fn scan(&mut self, context: &Context) -> Result<()> {
        let listing = context.store.list(LANE).context(|| "listing the vault's folder")?;
        let stubs = listing.iter().filter_map(|blob| Some((stubbed_slot(&blob.name)?, None)));
        let mut found: BTreeMap<SlotNumber, Option<&Blob>> = stubs.collect();
        found
            .extend(listing.iter().filter_map(|blob| Some((slot_number(&blob.name)?, Some(blob)))));

        let stamp_of = |slot| self.files.get(slot).and_then(|file| file.stamp);
        let changed: Vec<_> = (found.iter())
            .filter_map(|(slot, blob)| {
                Some((*slot, blob.filter(|it| Some(it.stamp) != stamp_of(slot))?))
            })
            .collect();
        let tables = map_in_parallel(context.device.threads, &changed, |(_, blob)| {
            read_table(&context.slot_key, |range| context.store.read(&blob.name, range))
                .context(|| &blob.name)
        })?;
        // Else a disk that is unplugged would pass for a rollback, and stop the journal.
        context.store.check_present()?;

        for (slot, file) in self.files.iter_mut() {
            if !found.contains_key(slot) {
                (file.stamp, file.table, file.flaw) = (None, None, None);
            }
        }
        for (slot, _) in found.iter().filter(|(_, blob)| blob.is_none()) {
            let file = self.files.entry(*slot).or_default();
            (file.stamp, file.table, file.flaw) = (None, None, Some(Fault::NotDownloaded));
        }
        for ((slot, blob), table) in changed.into_iter().zip(tables) {
            self.note(slot, blob, table, context.settings.slot_size.into());
        }
        Ok(())
    }

    fn note(&mut self, slot: SlotNumber, blob: &Blob, table: Result<Table, Fault>, slot_size: u64) {
        let (table, flaw) = match table {
            Ok(table) if table.head.slot != slot => (None, Some(Fault::Misplaced(table.head.slot))),
            Ok(table) => {
                (Some(self.share(table)), (blob.len > slot_size).then_some(Fault::Damaged))
            }
            Err(Fault::Missing) => (None, None),
            Err(flaw) => (None, Some(flaw)),
        };
        let file = self.files.entry(slot).or_default();
        let same =
            |known: &Arc<Table>| table.as_ref().is_some_and(|table| table.salt == known.salt);
        file.table = file.remembered.clone().filter(same).or(table);
        file.flaw = if blob.len < slot_size { Some(Fault::NotDownloaded) } else { flaw };
        file.stamp = Some(blob.stamp);
        self.changed.insert(slot);
    }

    /// Keeps one copy of each charter in memory, not one for each slot.
    pub fn share(&mut self, mut table: Table) -> Arc<Table> {
        match self.charters.iter().find(|known| **known == table.head.charter) {
            Some(known) => table.head.charter = known.clone(),
            None => self.charters.push(table.head.charter.clone()),
        }
        Arc::new(table)
    }

    /// This folder as it would be with `tables` in it.
    pub fn with<'a>(&self, tables: impl IntoIterator<Item = &'a Arc<Table>>) -> Self {
        let mut folder = self.clone();
        for table in tables {
            let file = SlotFile { table: Some(table.clone()), ..SlotFile::default() };
            folder.files.insert(table.head.slot, file);
        }
        folder
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.files.values().filter_map(|file| file.table.as_ref())
    }

    /// Conflict copies and the like, known by their content. The newest come last.
    pub fn strays(&self, context: &Context) -> Result<Vec<Stray>> {
        let mut strays = Vec::new();
        for Blob { name, len, .. } in context.store.list("")? {
            let file = slot_number(&name).and_then(|slot| self.files.get(&slot));
            if len != u64::from(context.settings.slot_size)
                || file.is_some_and(|it| it.table.is_some())
            {
                continue;
            }
            // Other programs' files may be unreadable, and are none of our business.
            if let Ok(Ok(table)) =
                read_table(&context.slot_key, |range| context.store.read(&name, range))
            {
                strays.push(Stray { name, table: Arc::new(table) });
            }
        }
        strays.sort_by_key(|stray| (stray.table.head.term(), stray.table.head.epoch));
        Ok(strays)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_names_are_slots() {
        assert_eq!(slot_number(&slot_name(2050)), Some(2050));
        assert_eq!(stubbed_slot("lane0/0002/.0002.icloud"), Some(2050));
        for name in ["lane0/0000/0001 2", "lane0/0000/+001", "lane0/0000/1024", "lane0/9999/0000"] {
            assert_eq!(slot_number(name), None);
        }
    }
}
