//! A shard (section 5 of the paper): one part of the keys, which serves a whole batch in one pass.

mod archive;
mod loaded;
mod recovery;
pub mod segment;
mod snapshots;
mod table;

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_oblivious::Rows;
use caligo_report::{Error, ErrorKind, Result, fail, size};
use parking_lot::Mutex;

use crate::protocol::{ShardCall, ShardReport, take_rows};
use crate::{Shape, Storage};
use archive::Archive;
pub use archive::shard_name;
use loaded::Loaded;
pub use snapshots::snapshot_share;

/// A shard that does not verify is not read again for every request.
const PAUSE_AFTER_DAMAGE: Duration = Duration::from_secs(5);

/// A shard's report, and the rows that the call gives.
pub type Answer = (ShardReport, Arc<Rows>);

/// A shard on the node that owns it. It is loaded when it is needed, and again if it falls behind.
pub struct Shard {
    archive: Archive,
    loaded: Mutex<Option<Loaded>>,
    trouble: Mutex<Option<(Instant, Error)>>,
}

#[cfg(target_os = "linux")]
pub fn memory_of_machine() -> u64 {
    let system = rustix::system::sysinfo();
    (system.totalram as u128 * u128::from(system.mem_unit)) as u64
}

#[cfg(not(target_os = "linux"))]
pub fn memory_of_machine() -> u64 {
    u64::MAX
}

/// Refuses slots that this machine could never hold.
pub fn check_memory(bytes: u64) -> Result<()> {
    if bytes > memory_of_machine() {
        let (needed, memory) = (size(bytes), size(memory_of_machine()));
        fail!(
            TooLarge,
            "this needs {needed} of memory, and the node has {memory}; use a smaller capacity, or more shards on more nodes"
        );
    }
    Ok(())
}

impl Shard {
    /// Shard `number` of a cluster. Nothing is read yet.
    pub fn new(storage: Storage, shape: Shape, number: u32) -> Self {
        let archive = Archive { storage, shape, name: shard_name(number) };
        Self { archive, loaded: Mutex::default(), trouble: Mutex::default() }
    }

    /// Why the last call failed, if it did.
    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().as_ref().map(|(_, error)| error.clone())
    }

    /// Loads it, unless that is done.
    pub fn prepare(&self) -> Result<()> {
        self.with(|_| Ok(()))
    }

    fn with<T>(&self, work: impl FnOnce(&mut Loaded) -> Result<T>) -> Result<T> {
        let mut loaded = self.loaded.lock();
        if let Some((since, error)) = &*self.trouble.lock()
            && matches!(error.kind(), ErrorKind::Damaged | ErrorKind::RolledBack)
            && since.elapsed() < PAUSE_AFTER_DAMAGE
        {
            return Err(error.clone());
        }
        let load = || {
            check_memory(self.archive.shape.shard_bytes())
                .and_then(|()| Loaded::load(self.archive.clone()))
        };
        let outcome =
            loaded.take().map_or_else(load, Ok).and_then(|shard| work(loaded.insert(shard)));
        loaded.take_if(|shard| shard.is_outdated);
        let failure = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Interrupted);
        let known = std::mem::replace(
            &mut *self.trouble.lock(),
            failure.map(|it| (Instant::now(), it.clone())),
        );
        if let Some(error) = failure.filter(|_| known.is_none()) {
            self.archive.storage.progress.notice(&error.to_string());
        }
        outcome
    }

    /// Serves a balancer's call, with the bytes of its rows.
    pub fn serve(&self, call: ShardCall, rows: &[u8]) -> Result<Answer> {
        let settings = self.archive.shape.settings;
        let rows = |width| take_rows(rows, width, settings.max_batch());
        let with_report = |shard: &Loaded, rows| (shard.report(), rows);
        match call {
            ShardCall::Probe => {
                self.with(|shard| shard.probe(rows(1)?).map(|it| with_report(shard, it)))
            }
            ShardCall::Apply(ticket) => self.with(|shard| {
                shard
                    .apply(ticket, rows(settings.request_width())?)
                    .map(|it| with_report(shard, it))
            }),
            ShardCall::Inspect(upkeep) => {
                self.with(|shard| Ok((shard.inspect(upkeep)?, Rows::zeroed(0, 1).into())))
            }
        }
    }
}
