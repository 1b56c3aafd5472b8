//! One record as the log and the levels hold it: a head, and a whole block.

use caligo_records::{Record, Version};
use serde::{Deserialize, Serialize};

pub const HEAD_LEN: usize = 16 + 1 + 8 + 4;

/// Picks a record's partition. It is pseudorandom, and secret until the record is next accessed.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Tag(pub [u8; 16]);

impl Tag {
    /// Of a record that no level holds.
    pub const NONE: Self = Self([0; 16]);

    /// Its first bits, so that tags sort as their partitions do in levels of every size.
    pub fn partition(self, partitions: u32) -> u32 {
        scale(u32::from_be_bytes([self.0[0], self.0[1], self.0[2], self.0[3]]), partitions)
    }
}

/// The first bits of `word`, as a number below the power of two `bins`.
pub fn scale(word: u32, bins: u32) -> u32 {
    ((u64::from(word) * u64::from(bins)) >> 32) as u32
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    #[default]
    Absent,
    Present(Version),
    /// Given up by a repair. It reads as absent, and takes room until it is deleted.
    Lost,
}

impl State {
    pub fn version(self) -> Option<Version> {
        match self {
            Self::Present(version) => Some(version),
            Self::Absent | Self::Lost => None,
        }
    }

    pub fn takes_room(self) -> bool {
        self != Self::Absent
    }
}

/// All zeros by default, which is also what a dummy holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub tag: Tag,
    pub state: State,
    pub len: u32,
}

impl Head {
    pub fn write(&self, cell: &mut [u8]) {
        let (kind, Version(version)) = match self.state {
            State::Absent => (0, Version(0)),
            State::Present(version) => (1, version),
            State::Lost => (2, Version(0)),
        };
        cell[..16].copy_from_slice(&self.tag.0);
        cell[16] = kind;
        cell[17..25].copy_from_slice(&version.to_le_bytes());
        cell[25..HEAD_LEN].copy_from_slice(&self.len.to_le_bytes());
    }

    /// Splits a cell into its head and its block.
    pub fn read(cell: &[u8]) -> Option<(Self, &[u8])> {
        let (tag, rest) = cell.split_first_chunk()?;
        let (kind, rest) = rest.split_first()?;
        let (version, rest) = rest.split_first_chunk()?;
        let (len, block) = rest.split_first_chunk()?;
        let state = match kind {
            0 => State::Absent,
            1 => State::Present(Version(u64::from_le_bytes(*version))),
            2 => State::Lost,
            _ => return None,
        };
        let head = Self { tag: Tag(*tag), state, len: u32::from_le_bytes(*len) };
        (head.len as usize <= block.len()).then_some((head, block))
    }
}

/// The block is always whole, so that handling it takes the same time for any length.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    pub head: Head,
    #[serde(with = "serde_bytes")]
    pub block: Vec<u8>,
}

impl Cell {
    pub fn absent(block_size: u32) -> Self {
        Self { head: Head::default(), block: vec![0; block_size as usize] }
    }

    pub fn read(cell: &[u8]) -> Option<Self> {
        Head::read(cell).map(|(head, block)| Self { head, block: block.to_vec() })
    }

    pub fn set_value(&mut self, value: &[u8]) {
        self.head.len = value.len() as u32;
        self.block.fill(0);
        self.block[..value.len()].copy_from_slice(value);
    }

    pub fn into_record(mut self) -> Option<Record> {
        self.block.truncate(self.head.len as usize);
        self.head.state.version().map(|version| Record { version, value: self.block })
    }
}
