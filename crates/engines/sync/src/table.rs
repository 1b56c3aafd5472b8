//! What a slot says about itself. The index is derived from these tables and nothing else.

use std::ops::Range;
use std::sync::Arc;

use caligo_crypto::{Nonce, TAG_LEN};
use caligo_records::RecordId;
use serde::{Deserialize, Serialize};

use crate::lineage::{Lineage, Point, Term};
use crate::schedule::Era;
use crate::{Epoch, Position, Settings, SlotNumber};

/// The most that an encoded [`Head`] takes.
pub const HEAD_ROOM: u32 = 704;
/// The length of an encoded [`Piece`].
pub const ENTRY_LEN: u32 = 53;

/// What rarely changes. Every slot repeats it, so that no one file is needed to read the rest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charter {
    pub settings: Settings,
    pub eras: Vec<Era>,
    pub lineage: Lineage,
}

impl Charter {
    pub fn new(settings: Settings, lineage: Lineage) -> Self {
        Self { settings, eras: vec![Era { first_epoch: 1, slots: settings.slots }], lineage }
    }

    pub fn slots(&self) -> u32 {
        self.eras.last().map_or(0, |era| era.slots)
    }
}

/// By `point.epoch`, every change up to `point.position` was in the folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub point: Point,
    /// The newest swap among those changes, without which a salvage has no root.
    pub last_swap: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub slot: SlotNumber,
    /// The last epoch of the batch that wrote this file.
    pub epoch: Epoch,
    /// The newest mark before that batch, and after it.
    pub marks: [Mark; 2],
    /// What this slot has dropped was needed only by states before this point.
    pub needs: Point,
    pub charter: Arc<Charter>,
}

impl Head {
    pub fn term(&self) -> Term {
        self.charter.lineage.term
    }
}

/// Which copy of a record a piece belongs to. The two never have the same bytes in one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Replica {
    Only,
    First,
    Second,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// `len` bytes from `start`, of a value that has `total`.
    Bytes { start: u32, len: u32, total: u32 },
    /// The record was deleted. Its values have been gone since `clear_since`, unless that is 0.
    Tombstone { clear_since: Epoch },
}

/// A part of one version of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub id: RecordId,
    pub version: Position,
    pub replica: Replica,
    pub content: Content,
}

impl Piece {
    /// The bytes of the value that it holds. A tombstone or an empty value counts as one byte.
    pub fn span(&self) -> Range<u32> {
        match self.content {
            Content::Bytes { start, len, .. } => start..start + len.max(1),
            Content::Tombstone { .. } => 0..1,
        }
    }

    /// The length of the whole value, unless this is a tombstone.
    pub fn total(&self) -> Option<u32> {
        match self.content {
            Content::Bytes { total, .. } => Some(total),
            Content::Tombstone { .. } => None,
        }
    }

    /// Its length in a slot's body.
    pub fn sealed_len(&self) -> u32 {
        match self.content {
            Content::Bytes { len, .. } => len + TAG_LEN as u32,
            Content::Tombstone { .. } => 0,
        }
    }

    /// The room that it takes in a slot.
    pub fn cost(&self) -> u32 {
        ENTRY_LEN + self.sealed_len()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let (kind, words) = match self.content {
            Content::Bytes { start, len, total } => (0, [start, len, total]),
            Content::Tombstone { clear_since } => {
                (4, [clear_since as u32, (clear_since >> 32) as u32, 0])
            }
        };
        out.extend(self.id.0);
        out.extend(self.version.to_le_bytes());
        out.push(kind | self.replica as u8);
        out.extend(words.map(u32::to_le_bytes).as_flattened());
    }

    fn decode(entry: &[u8], block_size: u32) -> Option<Self> {
        let (id, rest) = entry.split_first_chunk()?;
        let (version, rest) = rest.split_first_chunk()?;
        let (kind, rest) = rest.split_first()?;
        let words: [[u8; 4]; 3] = rest.as_chunks().0.try_into().ok()?;
        let [start, len, total] = words.map(u32::from_le_bytes);
        let content = match kind >> 2 {
            0 if start.checked_add(len)? <= total && total <= block_size => {
                Content::Bytes { start, len, total }
            }
            1 => Content::Tombstone { clear_since: u64::from(start) | u64::from(len) << 32 },
            _ => return None,
        };
        let replica =
            *[Replica::Only, Replica::First, Replica::Second].get(usize::from(kind & 3))?;
        Some(Self { id: RecordId(*id), version: u64::from_le_bytes(*version), replica, content })
    }
}

/// One version of one slot.
#[derive(Debug)]
pub struct Table {
    /// Fresh for each rewrite. Every part of the file is sealed with a nonce made from it.
    pub salt: Nonce,
    pub head: Head,
    /// Sorted by id.
    pub pieces: Vec<Piece>,
    /// Where each piece starts in the file, and then where the padding does.
    offsets: Vec<u32>,
}

impl Table {
    pub fn new(salt: Nonce, head: Head, pieces: Vec<Piece>) -> Self {
        let head_len = postcard::experimental::serialized_size(&head).expect("a head encodes");
        assert!(head_len <= HEAD_ROOM as usize, "a head outgrew its room");
        Self::laid_out(salt, head, head_len + pieces.len() * ENTRY_LEN as usize, pieces)
    }

    fn laid_out(salt: Nonce, head: Head, encoded_len: usize, pieces: Vec<Piece>) -> Self {
        let mut offset = (crate::slot::TABLE_START + encoded_len + TAG_LEN) as u32;
        let mut offsets = Vec::with_capacity(pieces.len() + 1);
        for piece in &pieces {
            offsets.push(offset);
            offset = offset.saturating_add(piece.sealed_len());
        }
        offsets.push(offset);
        Self { salt, head, pieces, offsets }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = postcard::to_stdvec(&self.head).expect("a head encodes");
        self.pieces.iter().for_each(|piece| piece.encode(&mut bytes));
        bytes
    }

    pub fn decode(salt: Nonce, bytes: &[u8]) -> Option<Self> {
        let (head, entries) = postcard::take_from_bytes::<Head>(bytes).ok()?;
        let Charter { settings, eras, .. } = &*head.charter;
        let decode = |entry| Piece::decode(entry, settings.block_size);
        let pieces: Vec<_> =
            entries.chunks(ENTRY_LEN as usize).map(decode).collect::<Option<_>>()?;
        let is_sound = settings.check().is_ok()
            && !eras.is_empty()
            && eras.iter().all(|era| {
                (settings.slots..=*crate::settings::SLOTS.end() as u32).contains(&era.slots)
            })
            && eras.is_sorted_by(|era, next| era.first_epoch < next.first_epoch)
            && pieces.is_sorted_by_key(|piece| piece.id);
        let table = Self::laid_out(salt, head, bytes.len(), pieces);
        (is_sound && table.padding().len() >= TAG_LEN).then_some(table)
    }

    /// The numbers of the pieces of one record.
    pub fn pieces_of(&self, id: RecordId) -> Range<usize> {
        self.pieces.partition_point(|piece| piece.id < id)
            ..self.pieces.partition_point(|piece| piece.id <= id)
    }

    /// Where a sealed piece lies in the file.
    pub fn extent(&self, number: usize) -> Range<usize> {
        self.offsets[number] as usize..self.offsets[number + 1] as usize
    }

    /// Where the sealed table ends and the first piece starts.
    pub fn body_start(&self) -> usize {
        self.offsets[0] as usize
    }

    pub fn padding(&self) -> Range<usize> {
        self.offsets[self.pieces.len()] as usize..self.head.charter.settings.slot_size as usize
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::lineage::{MAX_LABEL_LEN, MAX_TERMS};
    use crate::schedule::MAX_ERAS;

    #[test]
    fn the_longest_head_fits_its_room() {
        let (word, time) = (u32::MAX, Duration::MAX);
        let term = Term { number: word, id: [255; 16], base: Point::END };
        let charter = Charter {
            settings: Settings {
                slots: word,
                slot_size: word,
                block_size: word,
                drip_rate: word,
                drip_time: time,
                grace: time,
            },
            eras: vec![Era { first_epoch: u64::MAX, slots: word }; MAX_ERAS],
            lineage: Lineage {
                earlier: vec![term; MAX_TERMS - 1],
                term,
                label: "x".repeat(MAX_LABEL_LEN),
            },
        };
        let marks = [Mark { point: Point::END, last_swap: u64::MAX }; 2];
        let head =
            Head { slot: word, epoch: u64::MAX, marks, needs: Point::END, charter: charter.into() };
        assert!(postcard::to_stdvec(&head).unwrap().len() <= HEAD_ROOM as usize);
    }
}
