//! The plainest possible engine, for testing the layers above it.

use std::collections::HashMap;

use caligo_records::{Limits, NewRecord, Record, RecordId, Records, Swap, Usage, Version};
use caligo_report::{Result, fail};
use parking_lot::Mutex;

/// Records in a hash map.
pub struct MemoryRecords {
    limits: Limits,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    records: HashMap<RecordId, Stored>,
    used: u64,
    writes: u64,
    bytes_written: u64,
    calls_left: Option<u64>,
    gets_until_outage: Option<u64>,
}

struct Stored {
    record: Record,
    vital: bool,
    cost: u64,
    damaged: bool,
}

impl MemoryRecords {
    /// An empty engine whose records cost their bytes.
    pub fn new(block_size: u32, capacity: u64) -> Self {
        let headroom = capacity / 3;
        Self::with_limits(Limits {
            block_size,
            capacity,
            headroom,
            granule: 1,
            overhead: 64,
            vital_copies: 2,
        })
    }

    /// An empty engine.
    pub fn with_limits(limits: Limits) -> Self {
        Self { limits, state: Mutex::default() }
    }

    /// The ids of the vital records, or of the others, oldest first.
    pub fn ids(&self, vital: bool) -> Vec<RecordId> {
        let state = self.state.lock();
        let mut found: Vec<_> = state.records.iter().filter(|(_, it)| it.vital == vital).collect();
        found.sort_by_key(|(_, stored)| stored.record.version);
        found.into_iter().map(|(id, _)| *id).collect()
    }

    /// Makes every read of a record fail.
    pub fn damage(&self, id: RecordId) {
        self.state.lock().records.get_mut(&id).expect("a record to damage").damaged = true;
    }

    /// The length of all values ever written.
    pub fn bytes_written(&self) -> u64 {
        self.state.lock().bytes_written
    }

    /// Has one `get` fail after this many more, as in an outage. Returns whether the last such has.
    pub fn interrupt_get_after(&self, gets: Option<u64>) -> bool {
        std::mem::replace(&mut self.state.lock().gets_until_outage, gets).is_none()
    }

    /// Fails every change after this many more, or none.
    pub fn fail_after(&self, calls: Option<u64>) {
        self.state.lock().calls_left = calls;
    }

    fn write(&self, state: &mut State, records: Vec<NewRecord>) -> Result<()> {
        state.count_call()?;
        if records.iter().any(|record| record.value.len() > self.limits.block_size as usize) {
            fail!(TooLarge, "a record is longer than a block");
        }
        let cost = |record: &NewRecord| self.limits.cost(record.value.len(), record.vital);
        let room = self.limits.capacity + self.limits.headroom;
        if state.used + records.iter().map(cost).sum::<u64>() > room {
            fail!(Full, "the vault is full");
        }
        for new in records {
            state.remove(&new.id);
            state.writes += 1;
            state.bytes_written += new.value.len() as u64;
            let cost = cost(&new);
            state.used += cost;
            let record = Record { version: Version(state.writes), value: new.value };
            state.records.insert(new.id, Stored { record, vital: new.vital, cost, damaged: false });
        }
        Ok(())
    }
}

impl State {
    fn count_call(&mut self) -> Result<()> {
        match &mut self.calls_left {
            Some(0) => fail!(Io, "the engine has failed"),
            Some(calls) => *calls -= 1,
            None => {}
        }
        Ok(())
    }

    fn count_get(&mut self) -> Result<()> {
        let gets = self.gets_until_outage;
        self.gets_until_outage = gets.and_then(|it| it.checked_sub(1));
        if gets == Some(0) {
            fail!(NotNow, "the storage does not answer");
        }
        Ok(())
    }

    fn remove(&mut self, id: &RecordId) {
        self.used -= self.records.remove(id).map_or(0, |old| old.cost);
    }
}

impl Records for MemoryRecords {
    fn get(&self, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
        self.state.lock().count_get()?;
        let state = self.state.lock();
        let get = |id| match state.records.get(id) {
            Some(stored) if stored.damaged => fail!(Damaged, "a record is damaged"),
            stored => Ok(stored.map(|stored| stored.record.clone())),
        };
        ids.iter().map(get).collect()
    }

    fn put(&self, records: Vec<NewRecord>) -> Result<()> {
        self.write(&mut self.state.lock(), records)
    }

    fn delete(&self, ids: &[RecordId]) -> Result<()> {
        let mut state = self.state.lock();
        state.count_call()?;
        ids.iter().for_each(|id| state.remove(id));
        Ok(())
    }

    fn swap(&self, id: RecordId, expected: Option<Version>, value: Vec<u8>) -> Result<Swap> {
        let mut state = self.state.lock();
        if state.records.get(&id).map(|stored| stored.record.version) != expected {
            return Ok(Swap::Lost);
        }
        self.write(&mut state, vec![NewRecord { id, value, vital: true }])?;
        Ok(Swap::Won(Version(state.writes)))
    }

    fn publish(&self) -> Result<()> {
        Ok(())
    }

    fn usage(&self) -> Result<Usage> {
        let used = self.state.lock().used;
        Ok(Usage { used, free: self.limits.capacity + self.limits.headroom - used, pending: 0 })
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn cover(&self) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records_suite::{Subject, run};

    impl Subject for MemoryRecords {
        fn records(&self) -> &dyn Records {
            self
        }
        fn crash(&mut self) {}
        fn lose_device(&mut self) {}
    }

    #[test]
    fn memory_records_conform() {
        run(|| MemoryRecords::new(4096, 1 << 20));
    }
}
