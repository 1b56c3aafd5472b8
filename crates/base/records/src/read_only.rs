//! A copy of a vault on this device, as [`Records`].

use caligo_report::{Result, fail};

use crate::{Limits, NewRecord, Record, RecordId, Records, Swap, Usage, Version};

/// Records that never change.
pub trait Frozen: Send + Sync {
    /// As [`Records::get`], for one record.
    fn record(&self, id: &RecordId) -> Result<Option<Record>>;
    /// The vault's, when it was copied.
    fn usage_and_limits(&self) -> (Usage, Limits);
}

/// Refuses every write.
pub struct ReadOnly<T>(pub T);

fn refuse<T>() -> Result<T> {
    fail!(NotAllowed, "this copy of the vault can only be read")
}

impl<T: Frozen> Records for ReadOnly<T> {
    fn get(&self, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
        ids.iter().map(|id| self.0.record(id)).collect()
    }

    fn put(&self, _: Vec<NewRecord>) -> Result<()> {
        refuse()
    }

    fn delete(&self, _: &[RecordId]) -> Result<()> {
        refuse()
    }

    fn swap(&self, _: RecordId, _: Option<Version>, _: Vec<u8>) -> Result<Swap> {
        refuse()
    }

    fn publish(&self) -> Result<()> {
        refuse()
    }

    fn usage(&self) -> Result<Usage> {
        Ok(self.0.usage_and_limits().0)
    }

    fn limits(&self) -> Limits {
        self.0.usage_and_limits().1
    }

    fn cover(&self) -> Result<()> {
        refuse()
    }
}
