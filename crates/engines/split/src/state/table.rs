//! The position map: for each record, where it is and which layers it has.

use std::collections::BTreeSet;

use hashbrown::HashTable;

use crate::keys::Name;
use crate::schedule::Schedule;
use crate::settings::BATCH;

/// Numbers a record for as long as it exists. Refreshing goes round these numbers.
pub type Handle = u32;

/// The way that a block has taken since it was last accessed.
#[derive(Clone, Default)]
pub struct Trail {
    /// Counts evicted blocks. While the block waits on the client, it is its partition.
    pub start: u64,
    /// Its slot in each level that it has been in. Each stands for one layer.
    pub slots: Box<[u16]>,
}

#[derive(Clone)]
pub struct Entry {
    pub name: Name,
    pub trail: Trail,
}

#[derive(Default)]
pub struct Table {
    entries: Vec<Option<Entry>>,
    by_name: HashTable<Handle>,
    vacant: BTreeSet<Handle>,
}

impl Trail {
    /// Each level with the block's slot there, oldest first.
    pub fn stops(&self, schedule: Schedule) -> impl Iterator<Item = (u64, u16)> {
        let levels = std::iter::successors(Some(self.start / BATCH), move |it| {
            Some(schedule.successor(*it))
        });
        levels.zip(self.slots.iter().copied())
    }

    pub fn push(&mut self, slot: u16) {
        self.slots = [&self.slots[..], &[slot]].concat().into();
    }
}

/// A name is pseudorandom already.
fn hash(name: &Name) -> u64 {
    u64::from_le_bytes(name.as_chunks().0[0])
}

impl Table {
    pub fn len(&self) -> u64 {
        self.by_name.len() as u64
    }

    pub fn get(&self, handle: Handle) -> Option<&Entry> {
        self.entries.get(handle as usize)?.as_ref()
    }

    pub fn trail_mut(&mut self, handle: Handle) -> &mut Trail {
        &mut self.entries[handle as usize].as_mut().expect("the record exists").trail
    }

    pub fn find(&self, name: &Name) -> Option<Handle> {
        self.by_name
            .find(hash(name), |it| self.get(*it).is_some_and(|it| it.name == *name))
            .copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle, &Entry)> {
        (0..).zip(&self.entries).filter_map(|(handle, entry)| Some((handle, entry.as_ref()?)))
    }

    /// Under the least handle that is free, which a state that was loaded agrees on.
    pub fn add(&mut self, name: Name) -> Handle {
        let handle = self.vacant.first().copied().unwrap_or(self.entries.len() as Handle);
        self.insert(handle, Entry { name, trail: Trail::default() });
        handle
    }

    pub fn insert(&mut self, handle: Handle, entry: Entry) {
        self.vacant.extend(self.entries.len() as Handle..handle);
        self.vacant.remove(&handle);
        self.entries.resize(self.entries.len().max(handle as usize + 1), None);
        let (key, entries) = (hash(&entry.name), &mut self.entries);
        entries[handle as usize] = Some(entry);
        let rehash =
            |it: &Handle| hash(&entries[*it as usize].as_ref().expect("it is listed").name);
        self.by_name.insert_unique(key, handle, rehash);
    }

    pub fn remove(&mut self, handle: Handle) {
        let entry = self.entries[handle as usize].take().expect("the record exists");
        self.by_name
            .find_entry(hash(&entry.name), |it| *it == handle)
            .expect("it is listed")
            .remove();
        self.vacant.insert(handle);
    }
}
