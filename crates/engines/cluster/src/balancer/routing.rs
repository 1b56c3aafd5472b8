//! The way from an epoch's requests to one equal batch for each shard, and back (figures 5 and 6).
//!
//! Requests are sorted once, by place and then by arrival. Those of one key are then a *run*.

use std::sync::Arc;

use caligo_oblivious::{Chunk, Compaction, Mask, Rows, Sorting};
use caligo_report::Result;
use rayon::prelude::*;

use super::{Balancer, Links, call_all};
use crate::anchors::Mark;
use crate::bins::Bins;
use crate::protocol::{ShardCall, malformed};
use crate::row::{divide, flag, order};

/// A request's key, once sorted.
#[derive(Clone, Copy)]
pub struct Key {
    pub place: u64,
    pub tag: [u64; 2],
    /// How many requests came before it.
    pub arrival: u64,
    pub starts_run: Mask,
}

pub struct Routing {
    pub sorting: Sorting,
    pub keys: Vec<Key>,
    starts: Compaction,
    bins: Bins,
    shards: usize,
}

/// What the shards said to a probe.
pub struct Probed {
    /// For each request, in sorted order. Secret.
    pub versions: Vec<u64>,
    /// How many keys there are. Secret.
    pub keys: u64,
}

impl Routing {
    /// Each name is an id of three words, and its space.
    pub fn new(balancer: &Balancer, names: &[Chunk]) -> Result<Self> {
        let (placing, shards) = (&balancer.placing, balancer.settings.shards as usize);
        let hash = |(arrival, name): (usize, &Chunk)| {
            let [place, low, high, _] = bytemuck::cast(placing.digest(bytemuck::bytes_of(name)));
            Chunk([place, low, high, arrival as u64])
        };
        let mut sorted: Vec<_> =
            names.par_iter().with_min_len(1024).enumerate().map(hash).collect();
        let sorting = Sorting::of(&mut sorted);
        let mut previous = [0; 3];
        let key = |(at, &Chunk([place, low, high, arrival])): (usize, _)| {
            let differs = (place ^ previous[0]) | (low ^ previous[1]) | (high ^ previous[2]);
            previous = [place, low, high];
            Key {
                place,
                tag: [low, high],
                arrival,
                starts_run: Mask::nonzero(differs | u64::from(at == 0)),
            }
        };
        let keys: Vec<_> = sorted.iter().enumerate().map(key).collect();
        let starts: Compaction = keys.iter().map(|key| key.starts_run).collect();

        let mut distinct: Rows = sorted.into_iter().collect();
        starts.apply(&mut distinct);
        let shard_of = |(key, at): (&Chunk, u64)| {
            (divide(key.0[0], shards).0, Mask::less(at, starts.marked()))
        };
        let bins =
            Bins::new(&Vec::from_iter(distinct.chunks().iter().zip(0..).map(shard_of)), shards)?;
        Ok(Self { sorting, keys, starts, bins, shards })
    }

    /// The rows in each shard's batch.
    pub fn batch_size(&self) -> usize {
        self.bins.size()
    }

    /// Takes the last row of each run, and pads each shard's with dummies.
    pub fn batches(&self, mut rows: Rows) -> Vec<Arc<Rows>> {
        let ends = self.keys.iter().skip(1).map(|key| key.starts_run).chain([Mask::YES]);
        ends.collect::<Compaction>().apply(&mut rows);
        for (row, at) in rows.iter_mut().zip(0..) {
            (!Mask::less(at, self.starts.marked())).clear(row);
        }
        self.bins.deal(&mut rows);
        if self.shards == 1 {
            return vec![rows.into()];
        }
        let batch = |chunks: &[Chunk]| {
            let mut batch = Rows::zeroed(0, rows.width());
            batch.append(chunks);
            Arc::new(batch)
        };
        rows.chunks().chunks(self.bins.size() * rows.width()).map(batch).collect()
    }

    /// Puts each answer at the start of its run. Every batch must have `extra` rows more than it was sent with.
    pub fn spread(&self, answers: &[Arc<Rows>], width: usize, extra: usize) -> Result<Rows> {
        let mut rows = Rows::zeroed(0, width);
        for batch in answers {
            if (batch.len(), batch.width()) != (self.bins.size() + extra, width) {
                return Err(malformed());
            }
            rows.append(&batch.chunks()[..self.bins.size() * width]);
        }
        self.bins.collect(&mut rows);
        self.starts.undo(&mut rows);
        Ok(rows)
    }

    /// Asks the shards for the version of every key.
    pub fn probe(&self, links: &dyn Links, at: Mark) -> Result<Probed> {
        let probe =
            |key: &Key| Chunk([key.tag[0], key.tag[1], flag(Mask::YES, order::IS_REAL), key.place]);
        let answers = call_all(
            links,
            ShardCall::Probe(at),
            self.batches(self.keys.iter().map(probe).collect()),
        );
        let answers =
            answers.into_iter().map(|it| it.map(|(_, rows)| rows)).collect::<Result<Vec<_>>>()?;
        let (rows, mut version) = (self.spread(&answers, 1, 1)?, 0);
        let version_of = |(key, row): (&Key, &Chunk)| {
            version = key.starts_run.select(row.0[order::PROBED], version);
            version
        };
        Ok(Probed {
            versions: self.keys.iter().zip(rows.chunks()).map(version_of).collect(),
            keys: answers.iter().map(|batch| batch[self.bins.size()][0].0[0]).sum(),
        })
    }
}
