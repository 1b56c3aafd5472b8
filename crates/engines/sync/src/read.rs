//! Reading a record: from the journal, or from its pieces in whichever slots verify.

use std::ops::Range;
use std::sync::Arc;

use caligo_crypto::NONCE_LEN;
use caligo_host::unless_missing;
use caligo_records::{Record, RecordId, Version};
use caligo_report::{Context as _, Error, Result, error};

use crate::fault::Fault;
use crate::folder::{slot_name, unless_unreadable};
use crate::journal::{Action, Value};
use crate::knowledge::Knowledge;
use crate::table::{Content, Piece, Table};
use crate::{Position, Reading, SyncEngine, slot};

/// How often a read starts over because the slot was rewritten under it.
const MAX_ATTEMPTS: usize = 8;

/// One version of one slot, and where its bytes are.
pub struct Place {
    pub table: Arc<Table>,
    is_staged: bool,
    name: String,
    fault: Option<Fault>,
}

enum Lookup {
    Absent,
    Journal(Position, Value),
    /// The pieces to try, the newest version first, and what to blame if some are not there.
    Slots(Vec<(Place, usize)>, Option<Error>),
}

enum Failure {
    /// The file is no longer the one that was scanned.
    Outdated(Error),
    Final(Error),
}

impl Knowledge {
    pub fn place(&self, table: &Arc<Table>) -> Place {
        let slot = table.head.slot;
        Place {
            table: table.clone(),
            is_staged: self.staged.get(&slot).is_some_and(|staged| staged.salt == table.salt),
            name: self.substitutes.get(&slot).cloned().unwrap_or_else(|| slot_name(slot)),
            fault: self.view.faults.get(&slot).copied(),
        }
    }

    fn look_up(&self, id: RecordId) -> Result<Lookup> {
        self.obstacle.clone().map_or(Ok(()), Err)?;
        let is_salvage = matches!(self.reading, Reading::Salvage | Reading::Unpublished);
        if let Some(op) = self.journal.latest(id).filter(|_| self.shows_own_work()) {
            return Ok(match op.action {
                Action::Delete => Lookup::Absent,
                _ => Lookup::Journal(op.position, op.value.clone()),
            });
        }
        let mut entries: Vec<_> =
            self.index.entries(id).filter(|it| it.piece.version <= self.position()).collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.piece.version));
        let Some(newest) = entries.first().map(|entry| entry.piece.version) else {
            return self.view.unknown_fault().map_or(Ok(Lookup::Absent), Err);
        };
        // A salvage takes any version that verifies. Its caller knows which one it wants.
        entries
            .retain(|it| it.piece.total().is_some() && (is_salvage || it.piece.version == newest));
        let pieces = entries.iter().map(|entry| (self.place(entry.table), entry.number)).collect();
        Ok(if entries.is_empty() {
            Lookup::Absent
        } else {
            Lookup::Slots(pieces, self.view.unknown_fault())
        })
    }
}

fn piece((place, number): &(Place, usize)) -> &Piece {
    &place.table.pieces[*number]
}

impl SyncEngine {
    pub(crate) fn read(&self, id: RecordId) -> Result<Option<Record>> {
        let mut attempt = 1;
        loop {
            let lookup = self.known.lock().look_up(id)?;
            let (pieces, suspect) = match lookup {
                Lookup::Absent => return Ok(None),
                Lookup::Journal(position, value) => {
                    let value = value.read(&self.context.journal_key)?;
                    return Ok(Some(Record { version: Version(position), value }));
                }
                Lookup::Slots(pieces, suspect) => (pieces, suspect),
            };
            let mut failures = Vec::new();
            for version in
                pieces.chunk_by(|left, right| piece(left).version == piece(right).version)
            {
                if let Some(value) = self.assemble(version, &mut failures)? {
                    return Ok(Some(Record {
                        version: Version(piece(&version[0]).version),
                        value,
                    }));
                }
            }
            if attempt == MAX_ATTEMPTS
                || !failures.iter().any(|it| matches!(it, Failure::Outdated(_)))
            {
                let first = failures
                    .into_iter()
                    .next()
                    .map(|(Failure::Outdated(it) | Failure::Final(it))| it);
                let lost =
                    || error!(Damaged, "a part of the data is in no slot; run `caligo check`");
                return Err(first.or(suspect).unwrap_or_else(lost));
            }
            attempt += 1;
            self.refresh()?;
        }
    }

    /// Joins one version's pieces. `None` if too few of them verify.
    fn assemble(
        &self,
        pieces: &[(Place, usize)],
        failures: &mut Vec<Failure>,
    ) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        let mut untried: Vec<_> = pieces.iter().collect();
        while let Some(next) =
            untried.iter().position(|it| piece(it).span().contains(&(value.len() as u32)))
        {
            let found @ (place, number) = untried.swap_remove(next);
            let Content::Bytes { start, total, .. } = piece(found).content else { continue };
            let sealed = self.read_place(place, place.table.extent(*number))?;
            match sealed
                .and_then(|it| slot::open_piece(&self.context.slot_key, &place.table, *number, it))
            {
                Some(bytes) if value.is_empty() => value = bytes,
                Some(bytes) => value.extend_from_slice(&bytes[value.len() - start as usize..]),
                None => {
                    failures.push(self.explain(place)?);
                    continue;
                }
            }
            if value.len() == total as usize {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn explain(&self, place: &Place) -> Result<Failure> {
        let slot = place.table.head.slot;
        Ok(match place.fault {
            Some(fault) => Failure::Final(fault.at(slot)),
            None if self.is_outdated(place)? => {
                Failure::Outdated(error!(NotNow, "slot {} keeps changing; try again", place.name))
            }
            None => Failure::Final(Fault::Damaged.at(slot)),
        })
    }

    /// Whether the file has been replaced or cut since it was scanned.
    pub(crate) fn is_outdated(&self, place: &Place) -> Result<bool> {
        let end = place.table.padding().end;
        Ok(self.read_place(place, 0..NONCE_LEN)?.is_none_or(|salt| salt != place.table.salt.0)
            || self.read_place(place, end - 1..end)?.is_none_or(|last| last.is_empty()))
    }

    pub(crate) fn read_place(&self, place: &Place, range: Range<usize>) -> Result<Option<Vec<u8>>> {
        if place.is_staged {
            let path = self.context.staged_path(place.table.head.slot);
            if let Some(file) = unless_missing(self.context.disk().open(&path))? {
                return Ok(Some(file.read_at(range.start as u64, range.len())?));
            }
        }
        unless_unreadable(
            self.context.store.read(&place.name, range.start as u64..range.end as u64),
        )
        .context(|| &place.name)
    }
}
