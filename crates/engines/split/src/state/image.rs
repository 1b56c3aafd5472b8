//! A state as bytes, whole or as the changes since a checkpoint. Lengths follow from counts alone.

use caligo_report::Result;
use serde_bytes::ByteBuf;

use super::cell::Cell;
use super::map::{DUMMY, Map, READ};
use super::stream::{Packer, Unpacker, malformed};
use super::table::{Entry, Handle, Trail};
use super::{Cached, Event, State};
use crate::keys::{Keys, Name};

/// A name, a start, and one more than the number of layers, or 0 for no record.
const ENTRY_HEAD_LEN: usize = 20 + 8 + 1;
/// A handle, and whether a checkpoint has the block.
const BLOCK_HEAD_LEN: usize = 4 + 1;
/// No vault lives so long, and the schedule's arithmetic does not overflow below it.
const MAX_ASKS: u64 = 1 << 56;

impl Map {
    fn most_handles(&self) -> u64 {
        self.counts.asks.min(self.settings.record_limit())
    }

    fn entry_len(&self) -> usize {
        ENTRY_HEAD_LEN + 2 * self.layer_bound()
    }

    /// The most blocks that so many requests can have left on the client.
    pub fn most_cached(&self, asks: u64) -> u64 {
        (self.settings.accesses_after(asks) + asks.min(1)).min(self.settings.cache_bound.into())
    }

    /// About what a whole image takes.
    pub fn image_len(&self) -> u64 {
        self.most_handles() * self.entry_len() as u64
            + self.most_cached(self.counts.asks) * self.settings.cell_len() as u64
    }

    fn pack(&self, packer: &mut Packer<'_>) -> Result<()> {
        packer.value(&self.counts)?;
        for tenants in self.levels.values() {
            let byte = |eight: &[Handle]| {
                eight.iter().rev().fold(0, |byte, it| byte << 1 | u8::from(*it == READ))
            };
            packer.value(&ByteBuf::from(tenants.chunks(8).map(byte).collect::<Vec<_>>()))?;
        }
        for handle in 0..self.most_handles() as Handle {
            let mut bytes = Vec::with_capacity(self.entry_len());
            if let Some(Entry { name, trail: Trail { start, slots } }) = self.table.get(handle) {
                bytes.extend([&name[..], &start.to_le_bytes(), &[slots.len() as u8 + 1]].concat());
                bytes.extend(slots.iter().flat_map(|slot| slot.to_le_bytes()));
            }
            assert!(bytes.len() <= self.entry_len(), "a block was not refreshed in time");
            bytes.resize(self.entry_len(), 0);
            packer.bytes(&bytes)?;
        }
        Ok(())
    }

    fn unpack(&mut self, unpacker: &mut Unpacker<'_>) -> Result<()> {
        self.counts = unpacker.value()?;
        if self.counts.asks > MAX_ASKS {
            return Err(malformed());
        }
        let (schedule, evictions) = (self.schedule, self.evictions());
        let live =
            (0..schedule.partitions).flat_map(|partition| schedule.live(partition, evictions));
        self.levels = live.map(|level| (level, vec![DUMMY; schedule.slots(level)])).collect();
        for tenants in self.levels.values_mut() {
            let bytes: ByteBuf = unpacker.value()?;
            let bits = bytes.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1 == 1));
            tenants
                .iter_mut()
                .zip(bits)
                .filter(|(_, is_read)| *is_read)
                .for_each(|(it, _)| *it = READ);
        }
        for handle in 0..self.most_handles() as Handle {
            let (name, start, [layers]) =
                (unpacker.array()?, u64::from_le_bytes(unpacker.array()?), unpacker.array()?);
            let slots = unpacker.bytes(self.entry_len() - ENTRY_HEAD_LEN)?;
            let Some(layers) = layers.checked_sub(1) else { continue };
            let slots =
                slots.as_chunks().0.iter().take(layers.into()).map(|it| u16::from_le_bytes(*it));
            let trail = Trail { start, slots: slots.collect() };
            match trail.stops(schedule).last() {
                Some((level, slot)) => {
                    *self
                        .levels
                        .get_mut(&level)
                        .and_then(|it| it.get_mut(usize::from(slot)))
                        .ok_or_else(malformed)? = handle
                }
                None => _ = self.waiting.insert((start, handle)),
            }
            self.table.insert(handle, Entry { name, trail });
        }
        Ok(())
    }

    fn replay(&mut self, keys: &Keys, names: &[Name], exists: &[bool]) -> Result<()> {
        if !self.has_era() || names.len() > self.settings.round_len() {
            return Err(malformed());
        }
        let plan = self.begin(keys, names)?;
        if exists.len() != plan.accesses.len() {
            return Err(malformed());
        }
        self.end(keys, &plan, exists)?;
        if self.table.len() > self.settings.record_limit() { Err(malformed()) } else { Ok(()) }
    }
}

impl State {
    fn pack_blocks(
        &self,
        packer: &mut Packer<'_>,
        asks: u64,
        is_wanted: impl Fn(&Cached) -> bool,
    ) -> Result<()> {
        let (count, padding) =
            (self.map.most_cached(asks), vec![0xff; BLOCK_HEAD_LEN + self.map.settings.cell_len()]);
        let mut blocks = self.cache.iter().filter(|(_, it)| is_wanted(it));
        packer.value(&count)?;
        for _ in 0..count {
            match blocks.next() {
                Some((handle, Cached { cell, is_saved })) => {
                    [&handle.to_le_bytes()[..], &[u8::from(*is_saved)], &cell.0]
                        .iter()
                        .try_for_each(|it| packer.bytes(it))?
                }
                None => packer.bytes(&padding)?,
            }
        }
        assert!(blocks.next().is_none(), "the cache is over its bound");
        Ok(())
    }

    fn unpack_blocks(&mut self, unpacker: &mut Unpacker<'_>) -> Result<()> {
        for _ in 0..unpacker.value::<u64>()? {
            let (handle, [saved]) = (Handle::from_le_bytes(unpacker.array()?), unpacker.array()?);
            let cached = Cached {
                cell: Cell(unpacker.bytes(self.map.settings.cell_len())?),
                is_saved: saved == 1,
            };
            self.cache.extend((handle != DUMMY).then_some((handle, cached)));
        }
        self.cache.retain(|handle, _| {
            self.map.table.get(*handle).is_some_and(|it| it.trail.slots.is_empty())
        });
        if self.cache.len() == self.map.waiting.len() { Ok(()) } else { Err(malformed()) }
    }

    pub fn pack_whole(&self, packer: &mut Packer<'_>) -> Result<()> {
        self.map
            .pack(packer)
            .and_then(|()| self.pack_blocks(packer, self.map.counts.asks, |_| true))
    }

    /// It must be empty.
    pub fn unpack_whole(&mut self, unpacker: &mut Unpacker<'_>) -> Result<()> {
        self.map.unpack(unpacker).and_then(|()| self.unpack_blocks(unpacker))
    }

    pub fn pack_changes(&self, packer: &mut Packer<'_>) -> Result<()> {
        packer
            .value(&self.events)
            .and_then(|()| self.pack_blocks(packer, self.unsaved_asks(), |it| !it.is_saved))
    }

    /// A block that these events touched, and that still waits, comes with them.
    pub fn unpack_changes(&mut self, keys: &Keys, unpacker: &mut Unpacker<'_>) -> Result<()> {
        for event in unpacker.value::<Vec<Event>>()? {
            match event {
                Event::Era(seed) => self.map.start_era(seed),
                Event::Round(names, exists) => self.map.replay(keys, &names, &exists)?,
            }
        }
        self.unpack_blocks(unpacker)
    }
}
