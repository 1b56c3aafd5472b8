//! One record as the client holds it. It always has a whole block, so that no length shows.

use caligo_records::{Record, Version};

pub const HEAD_LEN: usize = 8 + 4;

/// A version, a length and a block. Version 0 is an absent record.
#[derive(Clone)]
pub struct Cell(pub Vec<u8>);

impl Cell {
    pub fn absent(cell_len: usize) -> Self {
        Self(vec![0; cell_len])
    }

    pub fn version(&self) -> Option<Version> {
        Some(Version(u64::from_le_bytes(self.0.as_chunks().0[0]))).filter(|it| it.0 != 0)
    }

    pub fn set(&mut self, Version(version): Version, value: &[u8]) {
        self.0.fill(0);
        self.0[..8].copy_from_slice(&version.to_le_bytes());
        self.0[8..HEAD_LEN].copy_from_slice(&(value.len() as u32).to_le_bytes());
        self.0[HEAD_LEN..][..value.len()].copy_from_slice(value);
    }

    pub fn into_record(mut self) -> Option<Record> {
        let (version, len) = (self.version()?, u32::from_le_bytes(self.0.as_chunks().0[2]));
        self.0.drain(..HEAD_LEN);
        self.0.truncate(len as usize);
        Some(Record { version, value: self.0 })
    }
}
