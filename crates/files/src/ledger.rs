//! What a commit changes in the root: the tree, the snapshots, the garbage and the totals.

use caligo_report::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::btree::Top;
use crate::shelf::{Counter, Counters, Link, Shelf, decode, encode};

/// Longer lists get records of their own, so that the root always fits in a block.
const MAX_INLINE_LEN: usize = 400;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Counts commits.
    pub generation: u64,
    pub tree: Option<Top>,
    pub totals: Totals,
    snapshots: Stowed,
    garbage: Stowed,
}

/// In the units of the engine's costs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// All records that the tree reaches.
    pub stored: u64,
    /// The part of that which is unused room in packs, and which repacking would free.
    pub slack: u64,
    /// Such room in packs that a snapshot holds.
    pub pinned_slack: u64,
    /// The records that only snapshots reach.
    pub retained: u64,
    pub inodes: u64,
}

impl Totals {
    /// The total to which a pack's slack belongs.
    pub fn slack_of(&mut self, pack: Counter, newest: Option<&Snapshot>) -> &mut u64 {
        if newest.is_some_and(|it| it.holds(pack)) {
            &mut self.pinned_slack
        } else {
            &mut self.slack
        }
    }

    /// What counts against the capacity.
    pub fn used(&self) -> u64 {
        self.stored.saturating_sub(self.slack) + self.retained
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub name: String,
    pub created: u64,
    pub tree: Option<Top>,
    /// The first counter that had not been handed out.
    pub horizon: Counter,
    /// The counters below that which writers had reserved and not committed.
    pub uncommitted: Counters,
    /// How many lost parts of it the user has accepted.
    pub accepted_losses: u64,
}

impl Snapshot {
    /// Whether it has a record of a later tree. A record that leaves the tree never returns to
    /// it, so that is so if the record was committed by then.
    pub fn holds(&self, counter: Counter) -> bool {
        counter < self.horizon && !self.uncommitted.contains(&counter)
    }
}

/// What one commit freed. Any writer may delete it, once none is working from an older tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Garbage {
    pub generation: u64,
    pub counters: Counters,
    pub bytes: u64,
}

/// A list of any length: its bytes, or links to records that hold them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Stowed {
    /// How many times the bytes were moved out and replaced by their links.
    levels: u8,
    bytes: Vec<u8>,
}

impl Stowed {
    fn new<T: Serialize>(
        list: &[T],
        shelf: &Shelf,
        write: &mut dyn FnMut(Vec<u8>) -> Result<Link>,
    ) -> Result<Self> {
        let mut stowed = Self { levels: 0, bytes: encode(&list) };
        while stowed.bytes.len() > MAX_INLINE_LEN {
            let links: Vec<_> = stowed
                .bytes
                .chunks(shelf.block_size)
                .map(|it| write(it.to_vec()))
                .collect::<Result<_>>()?;
            stowed = Self { levels: stowed.levels + 1, bytes: encode(&links) };
        }
        Ok(stowed)
    }

    fn load<T: DeserializeOwned>(&self, shelf: &Shelf) -> Result<Listed<T>> {
        let (mut bytes, mut records) = (self.bytes.clone(), Counters::new());
        for _ in 0..self.levels {
            let links: Vec<Link> = decode(&bytes)?;
            records.extend(links.iter().map(|link| link.counter..link.counter + 1));
            bytes = shelf.fetch_linked(&links)?.concat();
        }
        Ok(Listed { items: if bytes.is_empty() { Vec::new() } else { decode(&bytes)? }, records })
    }
}

/// A list, and the records that it was read from.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub records: Counters,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { items: Vec::new(), records: Counters::new() }
    }
}

impl Ledger {
    /// Oldest first.
    pub fn snapshots(&self, shelf: &Shelf) -> Result<Listed<Snapshot>> {
        self.snapshots.load(shelf)
    }

    pub fn garbage(&self, shelf: &Shelf) -> Result<Listed<Garbage>> {
        self.garbage.load(shelf)
    }

    pub fn set_snapshots(
        &mut self,
        list: &[Snapshot],
        shelf: &Shelf,
        write: &mut dyn FnMut(Vec<u8>) -> Result<Link>,
    ) -> Result<()> {
        Stowed::new(list, shelf, write).map(|stowed| self.snapshots = stowed)
    }

    pub fn set_garbage(
        &mut self,
        list: &[Garbage],
        shelf: &Shelf,
        write: &mut dyn FnMut(Vec<u8>) -> Result<Link>,
    ) -> Result<()> {
        Stowed::new(list, shelf, write).map(|stowed| self.garbage = stowed)
    }
}
