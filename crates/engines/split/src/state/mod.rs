//! All that a client knows, and the steps by which it changes. Nothing here does I/O.

pub mod cell;
pub mod head;
pub mod image;
pub mod map;
pub mod stream;
pub mod table;

use std::collections::HashMap;

use caligo_records::Usage;
use caligo_report::Result;
use serde::{Deserialize, Serialize};

use crate::keys::{Keys, Name, Seed};
use cell::Cell;
use head::SealedHead;
use map::{Map, Plan, Source};
use table::Handle;

/// With the map as it was, this gives the map as it is.
#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Era(Seed),
    /// The names that were asked for, and for each access whether its record exists afterwards.
    Round(Vec<Name>, Vec<bool>),
}

pub struct Cached {
    pub cell: Cell,
    /// Whether a checkpoint has it.
    pub is_saved: bool,
}

pub struct State {
    pub map: Map,
    pub cache: HashMap<Handle, Cached>,
    /// Since the last checkpoint.
    pub events: Vec<Event>,
    pub writes: u64,
    /// The one that every server has acknowledged.
    pub head: SealedHead,
    /// The next, which some servers may have.
    pub proposed: Option<SealedHead>,
}

/// A round that has begun.
pub struct Round {
    pub plan: Plan,
    names: Vec<Name>,
    /// For each access, its record, once that is known.
    pub cells: Vec<Cell>,
    /// For each shuffle, the blocks that leave the client.
    pub evicted: Vec<Vec<Cell>>,
}

impl Round {
    /// The first access to the same record.
    pub fn first(&self, access: usize) -> usize {
        if let Source::Earlier(first) = self.plan.accesses[access].source { first } else { access }
    }
}

impl State {
    /// An empty vault, under any head.
    pub fn new(map: Map, head: SealedHead) -> Self {
        Self { map, cache: HashMap::new(), events: Vec::new(), writes: 0, head, proposed: None }
    }

    /// The requests since the last checkpoint.
    pub fn unsaved_asks(&self) -> u64 {
        self.map.counts.asks - self.saved_asks()
    }

    pub fn saved_asks(&self) -> u64 {
        if self.head.generation == self.map.generation { self.head.asks } else { 0 }
    }

    pub fn usage(&self) -> Usage {
        let (settings, used) = (&self.map.settings, self.map.table.len());
        let [used, free, pending] = [used, settings.record_limit() - used, self.writes]
            .map(|it| it * settings.block_bytes());
        Usage { used, free, pending }
    }

    pub fn start_era(&mut self, seed: Seed) {
        self.map.start_era(seed);
        self.events.push(Event::Era(seed));
    }

    pub fn begin(&mut self, keys: &Keys, names: &[Name]) -> Result<Round> {
        let (plan, cell_len) = (self.map.begin(keys, names)?, self.map.settings.cell_len());
        let mut take = |handle: Option<&Handle>| {
            let absent = Cell::absent(cell_len);
            handle.and_then(|it| self.cache.remove(it)).map_or(absent, |it| it.cell)
        };
        let cached = plan
            .accesses
            .iter()
            .map(|it| if let Source::Cache(handle, _) = &it.source { Some(handle) } else { None });
        let cells = cached.map(&mut take).collect();
        let batch = 0..crate::settings::BATCH as usize;
        let evicted = plan
            .shuffles
            .iter()
            .map(|it| batch.clone().map(|at| take(it.evicted.get(at))).collect());
        Ok(Round { evicted: evicted.collect(), plan, names: names.into(), cells })
    }

    pub fn end(
        &mut self,
        keys: &Keys,
        Round { plan, names, cells, .. }: Round,
        writes: u64,
    ) -> Result<()> {
        let exists: Vec<_> = cells.iter().map(|cell| cell.version().is_some()).collect();
        for (handle, cell) in self.map.end(keys, &plan, &exists)?.into_iter().zip(cells) {
            self.cache.extend(handle.map(|handle| (handle, Cached { cell, is_saved: false })));
        }
        self.events.push(Event::Round(names, exists));
        self.writes += writes;
        Ok(())
    }

    /// Every server has acknowledged the head that was proposed.
    pub fn agree(&mut self) {
        let Some(head) = self.proposed.take() else { return };
        if head.chain != self.head.chain {
            self.cache.values_mut().for_each(|it| it.is_saved = true);
            (self.events, self.writes) = (Vec::new(), 0);
        }
        self.head = head;
    }
}
