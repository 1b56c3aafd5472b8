//! Changes that are kept in memory, on top of an engine that can only be read.

use std::collections::HashMap;
use std::sync::Arc;

use caligo_records::{Limits, NewRecord, Record, RecordId, Records, Swap, Usage, Version};
use caligo_report::{Result, fail};
use parking_lot::Mutex;

/// For one writer, which therefore wins every swap.
pub struct Overlay {
    below: Arc<dyn Records>,
    changes: Mutex<HashMap<RecordId, Option<Vec<u8>>>>,
}

const VERSION: Version = Version(u64::MAX);

impl Overlay {
    pub fn on(below: Arc<dyn Records>) -> Self {
        Self { below, changes: Mutex::default() }
    }
}

impl Records for Overlay {
    fn get(&self, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
        let get = |id: &RecordId| match self.changes.lock().get(id) {
            Some(changed) => Ok(changed.clone().map(|value| Record { version: VERSION, value })),
            None => Ok(self.below.get(&[*id])?.remove(0)),
        };
        ids.iter().map(get).collect()
    }

    fn put(&self, records: Vec<NewRecord>) -> Result<()> {
        self.changes.lock().extend(records.into_iter().map(|it| (it.id, Some(it.value))));
        Ok(())
    }

    fn delete(&self, ids: &[RecordId]) -> Result<()> {
        self.changes.lock().extend(ids.iter().map(|id| (*id, None)));
        Ok(())
    }

    fn swap(&self, id: RecordId, _: Option<Version>, value: Vec<u8>) -> Result<Swap> {
        self.put(vec![NewRecord { id, value, vital: true }]).map(|()| Swap::Won(VERSION))
    }

    fn publish(&self) -> Result<()> {
        fail!(NotAllowed, "these changes are only in memory")
    }

    fn usage(&self) -> Result<Usage> {
        self.below.usage()
    }

    fn limits(&self) -> Limits {
        self.below.limits()
    }

    fn cover(&self) -> Result<()> {
        self.publish()
    }
}
