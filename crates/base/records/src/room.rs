//! How much an engine holds, and how much of that is taken.

use caligo_report::{Result, fail, size};
use serde::{Deserialize, Serialize};

/// What an engine can hold, and what a record costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// The longest value.
    pub block_size: u32,
    /// What the user may store.
    pub capacity: u64,
    /// Room beyond the capacity, so that a full vault can still delete and repack.
    pub headroom: u64,
    /// Values take a whole multiple of this: one byte, or one block.
    pub granule: u32,
    /// What each copy of a record takes besides its value.
    pub overhead: u32,
    /// How many times a vital record is kept.
    pub vital_copies: u32,
}

impl Limits {
    /// For an engine that gives each record one block, and is full at `record_limit` of them.
    pub fn in_blocks(block_size: u32, blocks: u64, record_limit: u64) -> Self {
        Self {
            block_size,
            capacity: blocks * u64::from(block_size),
            headroom: (record_limit - blocks) * u64::from(block_size),
            granule: block_size,
            overhead: 0,
            vital_copies: 1,
        }
    }

    /// Whether a record costs its bytes, and not a whole block.
    pub fn counts_bytes(&self) -> bool {
        self.granule == 1
    }

    /// Refuses a value that is longer than a block.
    pub fn check_len(&self, value: &[u8]) -> Result<()> {
        if value.len() > self.block_size as usize {
            let most = size(self.block_size.into());
            fail!(TooLarge, "a record is longer than the vault's blocks of {most}");
        }
        Ok(())
    }

    /// The space that a new record with `len` bytes takes.
    pub fn cost(&self, len: usize, vital: bool) -> u64 {
        let one =
            (len as u64).max(1).next_multiple_of(self.granule.into()) + u64::from(self.overhead);
        if vital { one * u64::from(self.vital_copies) } else { one }
    }
}

/// How much of an engine's room is taken, in the units of [`Limits::cost`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// By the newest version of every record.
    pub used: u64,
    /// Still to be had, headroom included.
    pub free: u64,
    /// Accepted, but lost if this device is.
    pub pending: u64,
}
