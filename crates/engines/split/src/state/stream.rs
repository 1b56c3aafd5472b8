//! A long run of bytes in parts, so that a state is never in memory twice.

use caligo_report::{Error, Result, error};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::{decode, encode};

/// Every part but the last has this length.
pub const PART_LEN: usize = 2 << 20;

pub struct Packer<'a> {
    part: Vec<u8>,
    sink: &'a mut dyn FnMut(&[u8]) -> Result<()>,
    len: u64,
}

pub struct Unpacker<'a> {
    part: Vec<u8>,
    used: usize,
    source: &'a mut dyn FnMut() -> Result<Vec<u8>>,
}

pub fn malformed() -> Error {
    error!(Damaged, "a saved state of the vault is malformed")
}

impl<'a> Packer<'a> {
    /// Returns how many bytes `fill` has packed.
    pub fn run(
        sink: &'a mut dyn FnMut(&[u8]) -> Result<()>,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<u64> {
        let mut packer = Self { part: Vec::new(), sink, len: 0 };
        fill(&mut packer)?;
        (packer.sink)(&packer.part).map(|()| packer.len)
    }

    pub fn bytes(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.len += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.part.len() == PART_LEN {
                (self.sink)(&self.part)?;
                self.part.clear();
            }
            let (now, later) = bytes.split_at(bytes.len().min(PART_LEN - self.part.len()));
            self.part.extend(now);
            bytes = later;
        }
        Ok(())
    }

    /// For a value whose length is public.
    pub fn value(&mut self, value: &impl Serialize) -> Result<()> {
        let encoded = encode(value);
        self.bytes(&(encoded.len() as u32).to_le_bytes()).and_then(|()| self.bytes(&encoded))
    }
}

impl<'a> Unpacker<'a> {
    pub fn new(source: &'a mut dyn FnMut() -> Result<Vec<u8>>) -> Self {
        Self { part: Vec::new(), used: 0, source }
    }

    pub fn bytes(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len.min(PART_LEN));
        while bytes.len() < len {
            if self.used == self.part.len() {
                (self.part, self.used) =
                    (Some((self.source)()?).filter(|it| !it.is_empty()).ok_or_else(malformed)?, 0);
            }
            let taken = (len - bytes.len()).min(self.part.len() - self.used);
            bytes.extend(&self.part[self.used..][..taken]);
            self.used += taken;
        }
        Ok(bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.try_into().expect("it has that length"))
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        let len = u32::from_le_bytes(self.array()?);
        decode(&self.bytes(len as usize)?).ok_or_else(malformed)
    }
}
