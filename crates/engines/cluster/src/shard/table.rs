//! A shard's slots in memory. Every batch passes over all of them, on all cores.

use std::ops::Range;

use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::Result;
use rayon::prelude::*;

use super::segment;
use crate::Shape;
use crate::bins::Bins;
use crate::row::{divide, has, order};

pub struct Table {
    shape: Shape,
    segments: Vec<Rows>,
}

impl Table {
    pub fn empty(shape: Shape) -> Self {
        let segment = |_| Rows::zeroed(shape.segment_slots, shape.settings.slot_width());
        Self { shape, segments: (0..shape.segments).into_par_iter().map(segment).collect() }
    }

    fn range_of(&self, part: usize) -> Range<usize> {
        let len = self.shape.part_segments();
        part * len..self.segments.len().min((part + 1) * len)
    }

    pub fn part(&self, part: usize) -> &[Rows] {
        &self.segments[self.range_of(part)]
    }

    pub fn part_mut(&mut self, part: usize) -> &mut [Rows] {
        let range = self.range_of(part);
        &mut self.segments[range]
    }

    /// The batch is as a balancer makes it: distinct keys in the order of their places, then dummies.
    pub fn bins(&self, batch: &Rows) -> Result<Bins> {
        let segment_of = |row: &[Chunk]| {
            let (_, within) = divide(row[0].0[order::PLACE], self.shape.settings.shards as usize);
            (divide(within, self.segments.len()).0, has(row[0].0[order::FLAGS], order::IS_REAL))
        };
        Bins::new(&Vec::from_iter(batch.iter().map(segment_of)), self.segments.len())
    }

    /// Answers each probe, and adds a row with the number of keys.
    pub fn probe(&self, probes: &mut Rows) -> Result<()> {
        let bins = self.bins(probes)?;
        bins.deal(probes);
        let work = self.segments.par_iter().zip(probes.chunks_mut().par_chunks_mut(bins.size()));
        let keys = work.map(|(segment, bin)| segment::probe(segment, bin)).sum();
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
        let (shape, width) = (self.shape, orders.width());
        bins.deal(orders);
        let work = self
            .segments
            .par_iter_mut()
            .zip(orders.chunks_mut().par_chunks_mut(bins.size() * width));
        let serve = |(_, (segment, bin)): (_, (&mut Rows, &mut [Chunk]))| {
            let hands = bin.chunks_mut(shape.largest_hand() * width);
            hands.fold(Mask::NO, |overflows, orders| overflows | segment::apply(segment, orders))
        };
        let work = work.enumerate().filter(|(number, _)| due(number / shape.part_segments()));
        let overflows = work.map(serve).reduce(|| Mask::NO, |one, other| one | other);
        bins.collect(orders);
        overflows
    }
}
