//! From a record's id to its pieces. It is derived from the slots' tables.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use caligo_records::RecordId;

use crate::table::{Piece, Replica, Table};
use crate::view::Trusted;
use crate::{Position, SlotNumber};

/// A piece, and where it is.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub piece: &'a Piece,
    pub table: &'a Arc<Table>,
    pub number: usize,
}

#[derive(Default)]
pub struct Index {
    tables: BTreeMap<SlotNumber, Trusted>,
    /// The first bytes of each id, with the slots to look in.
    slots_by_id: BTreeSet<(u64, SlotNumber)>,
    /// The room that all pieces take, live or not.
    occupied: u64,
}

fn prefix(id: RecordId) -> u64 {
    u64::from_be_bytes(*id.0.first_chunk().expect("32 bytes"))
}

impl Index {
    /// Follows the tables that changed.
    pub fn update(&mut self, tables: &BTreeMap<SlotNumber, Trusted>) {
        let differs = |others: &BTreeMap<SlotNumber, Trusted>, slot: &SlotNumber, it: &Trusted| {
            others.get(slot).is_none_or(|other| other.table.salt != it.table.salt)
        };
        for (slot, old) in self.tables.iter().filter(|(slot, old)| differs(tables, slot, old)) {
            for piece in &old.table.pieces {
                self.slots_by_id.remove(&(prefix(piece.id), *slot));
                self.occupied -= u64::from(piece.cost());
            }
        }
        for (slot, new) in tables.iter().filter(|(slot, new)| differs(&self.tables, slot, new)) {
            for piece in &new.table.pieces {
                self.slots_by_id.insert((prefix(piece.id), *slot));
                self.occupied += u64::from(piece.cost());
            }
        }
        self.tables = tables.clone();
    }

    pub fn occupied(&self) -> u64 {
        self.occupied
    }

    /// Every piece of every version of a record, except those that a takeover made void.
    pub fn entries(&self, id: RecordId) -> impl Iterator<Item = Entry<'_>> {
        let slots = self.slots_by_id.range((prefix(id), 0)..=(prefix(id), SlotNumber::MAX));
        slots.flat_map(move |(_, slot)| {
            let Trusted { table, bound } = &self.tables[slot];
            (table.pieces_of(id))
                .map(move |number| Entry { piece: &table.pieces[number], table, number })
                .filter(|entry| entry.piece.version <= bound.position)
        })
    }

    /// A piece of the record's newest version up to `through`.
    pub fn newest(&self, id: RecordId, through: Position) -> Option<&Piece> {
        let pieces = self.entries(id).map(|entry| entry.piece);
        pieces.filter(|piece| piece.version <= through).max_by_key(|piece| piece.version)
    }

    /// Every piece that is not void.
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.tables.values().flat_map(|Trusted { table, bound }| {
            table.pieces.iter().filter(|piece| piece.version <= bound.position)
        })
    }

    /// Each record's pieces up to `through`, newest first. A look-up for each piece would be
    /// quadratic, since the root has a version for every epoch of a round.
    fn by_record(&self, through: Position) -> Vec<&Piece> {
        let mut pieces = Vec::from_iter(self.pieces().filter(|piece| piece.version <= through));
        pieces.sort_unstable_by_key(|piece| (prefix(piece.id), piece.id, Reverse(piece.version)));
        pieces
    }

    /// One piece of the newest version, up to `through`, of each record.
    pub fn newest_of_all(&self, through: Position) -> impl Iterator<Item = &Piece> {
        let mut pieces = self.by_record(through);
        pieces.dedup_by_key(|piece| piece.id);
        pieces.into_iter()
    }

    /// The room taken by pieces that nothing up to `through` has replaced.
    pub fn live(&self, through: Position) -> u64 {
        let pieces = self.by_record(through);
        let newest = (pieces.chunk_by(|one, other| one.id == other.id))
            .flat_map(|record| record.iter().take_while(|it| it.version == record[0].version));
        let later = self.pieces().filter(|piece| piece.version > through);
        newest.copied().chain(later).map(|piece| u64::from(piece.cost())).sum()
    }

    /// How far from its start a version is stored without a gap, in one replica or in any.
    pub fn covered(&self, id: RecordId, version: Position, replica: Option<Replica>) -> u32 {
        let is_part = |piece: &&Piece| {
            piece.version == version && replica.is_none_or(|it| it == piece.replica)
        };
        let mut spans: Vec<_> =
            self.entries(id).map(|entry| entry.piece).filter(is_part).map(Piece::span).collect();
        spans.sort_unstable_by_key(|span| span.start);
        spans.iter().fold(0, |end, span| if span.start <= end { end.max(span.end) } else { end })
    }

    /// Whether the version that `piece` belongs to is whole, in one replica or in any.
    pub fn is_complete(&self, piece: &Piece, replica: Option<Replica>) -> bool {
        self.covered(piece.id, piece.version, replica) >= piece.total().unwrap_or(0).max(1)
    }
}
