//! A shard's slots in memory. Every batch passes over all of them, on all cores.

use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::{Result, error, size};
use rayon::prelude::*;

use super::segment;
use crate::Shape;
use crate::bins::Bins;
use crate::row::{divide, has, order};

pub struct Table {
    shape: Shape,
    slots: Rows,
}

impl Table {
    pub fn empty(shape: Shape) -> Result<Self> {
        let slots = Rows::zeroed_for_sweeping(
            shape.segments * shape.segment_slots,
            shape.settings.slot_width(),
        );
        let no_memory = || {
            error!(TooLarge, "this node has no memory for a shard of {}", size(shape.shard_bytes()))
        };
        Ok(Self { shape, slots: slots.ok_or_else(no_memory)? })
    }

    fn segment_chunks(&self) -> usize {
        self.shape.segment_slots * self.slots.width()
    }

    pub fn part(&self, part: usize) -> &[u8] {
        &self.slots.bytes()[self.shape.part_range(part)]
    }

    pub fn part_mut(&mut self, part: usize) -> &mut [u8] {
        &mut self.slots.bytes_mut()[self.shape.part_range(part)]
    }

    /// The batch is as a balancer makes it: distinct keys in the order of their places, then dummies.
    pub fn bins(&self, batch: &Rows) -> Result<Bins> {
        let segment_of = |row: &[Chunk]| {
            let (_, within) = divide(row[0].0[order::PLACE], self.shape.settings.shards as usize);
            (divide(within, self.shape.segments).0, has(row[0].0[order::FLAGS], order::IS_REAL))
        };
        Bins::new(&Vec::from_iter(batch.iter().map(segment_of)), self.shape.segments)
    }

    /// Answers each probe, and adds a row with the number of keys.
    pub fn probe(&self, probes: &mut Rows) -> Result<()> {
        let bins = self.bins(probes)?;
        bins.deal(probes);
        let work = self
            .slots
            .chunks()
            .par_chunks(self.segment_chunks())
            .zip(probes.chunks_mut().par_chunks_mut(bins.size()));
        let keys =
            work.map(|(segment, bin)| segment::probe(segment, self.slots.width(), bin)).sum();
        bins.collect(probes);
        probes.append(&[Chunk([keys, 0, 0, 0])]);
        Ok(())
    }

    /// Turns orders into their answers, in the parts that are `due`. Returns whether a segment overflowed.
    pub fn apply(
        &mut self,
        bins: &Bins,
        orders: &mut Rows,
        due: impl Fn(usize) -> bool + Sync,
    ) -> Mask {
        let (shape, width, len) = (self.shape, orders.width(), self.segment_chunks());
        bins.deal(orders);
        let work = self
            .slots
            .chunks_mut()
            .par_chunks_mut(len)
            .zip(orders.chunks_mut().par_chunks_mut(bins.size() * width));
        let serve = |(_, (segment, bin)): (_, (&mut [Chunk], &mut [Chunk]))| {
            let hands = bin.chunks_mut(shape.largest_hand() * width);
            hands.fold(Mask::NO, |overflows, orders| {
                overflows | segment::apply(segment, width - 1, orders)
            })
        };
        let work = work.enumerate().filter(|(number, _)| due(number / shape.part_segments));
        let overflows = work.map(serve).reduce(|| Mask::NO, |one, other| one | other);
        bins.collect(orders);
        overflows
    }
}
