//! A shard (section 5 of the paper): one part of the keys, which serves a whole batch in one pass.

mod archive;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod loaded;
mod recovery;
pub mod segment;
mod snapshots;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use caligo_oblivious::Rows;
use caligo_report::{Error, ErrorKind, Result, is_damage};
use parking_lot::Mutex;

use crate::protocol::{ShardCall, ShardReport, Upkeep, take_rows};
use crate::{Shape, Storage};
use archive::{Archive, Listing};
use loaded::Loaded;
pub use recovery::accept_lost_anchor;
pub use snapshots::snapshot_share;

/// A shard that does not verify is not read again for every request.
const PAUSE_AFTER_DAMAGE: Duration = Duration::from_secs(5);

/// A shard's report, and the rows that the call gives.
pub type Answer = (ShardReport, Arc<Rows>);

/// A shard on the node that owns it. It is loaded when it is needed, and again if it falls behind.
pub struct Shard {
    archive: Archive,
    loaded: Mutex<Option<Loaded>>,
    /// Only its first load may accept a loss.
    has_loaded: AtomicBool,
    trouble: Mutex<Option<Trouble>>,
}

struct Trouble {
    error: Error,
    first: Instant,
    last: Instant,
}

impl Shard {
    /// Shard `number` of a cluster. Nothing is read yet.
    pub fn new(storage: Storage, shape: Shape, number: u32) -> Self {
        let archive = Archive::new(storage, shape, number);
        Self {
            archive,
            loaded: Mutex::default(),
            has_loaded: false.into(),
            trouble: Mutex::default(),
        }
    }

    /// Why it has failed since it last logged a batch, if it has.
    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().as_ref().map(|it| it.error.clone())
    }

    /// For how long its calls have failed, other than for damage.
    pub(crate) fn failing_for(&self) -> Duration {
        let trouble = self.trouble.lock();
        trouble
            .as_ref()
            .filter(|it| !is_damage(&it.error))
            .map_or(Duration::ZERO, |it| it.last - it.first)
    }

    /// Loads it, unless that is done.
    pub fn prepare(&self) -> Result<()> {
        self.with(true, |_| Ok(()))
    }

    fn load(&self) -> Result<Loaded> {
        let mut archive = self.archive.clone();
        archive.storage.accepts_loss &= !self.has_loaded.load(Relaxed);
        Loaded::load(archive).inspect(|_| self.has_loaded.store(true, Relaxed))
    }

    /// Only a call that `proves_storage` ends the trouble: a probe works without it.
    fn with<T>(
        &self,
        proves_storage: bool,
        work: impl FnOnce(&mut Loaded) -> Result<T>,
    ) -> Result<T> {
        let (mut loaded, start) = (self.loaded.lock(), Instant::now());
        if let Some(Trouble { error, last, .. }) = &*self.trouble.lock()
            && loaded.is_none()
            && is_damage(error)
            && last.elapsed() < PAUSE_AFTER_DAMAGE
        {
            return Err(error.clone());
        }
        let outcome = loaded
            .take()
            .map_or_else(|| self.load(), Ok)
            .and_then(|shard| work(loaded.insert(shard)));
        let is_outdated = loaded.take_if(|shard| shard.is_outdated).is_some();
        let failure =
            outcome.as_ref().err().filter(|it| it.kind() != ErrorKind::Interrupted && !is_outdated);
        let mut trouble = self.trouble.lock();
        let first = trouble.as_ref().map(|it| it.first);
        trouble.take_if(|_| proves_storage && outcome.is_ok());
        if let Some(error) = failure.cloned() {
            if first.is_none() {
                self.archive.storage.progress.notice(&error.to_string());
            }
            *trouble = Some(Trouble { error, first: first.unwrap_or(start), last: Instant::now() });
        }
        outcome
    }

    fn inspect(&self, upkeep: Upkeep) -> Result<ShardReport> {
        match upkeep {
            Upkeep::Look => self.with(false, |shard| shard.reach_newest().map(|()| shard.report())),
            Upkeep::Rewrite => self.with(true, |shard| shard.restore().map(|()| shard.report())),
            Upkeep::Verify => {
                // Batches go on meanwhile.
                let ((head, listing, _hold), report) =
                    self.with(false, |shard| Ok((shard.survey()?, shard.report())))?;
                Ok(ShardReport {
                    findings: recovery::recover(&self.archive, head, &listing, None)?.findings,
                    ..report
                })
            }
        }
    }

    /// Serves a balancer's call, with the bytes of its rows.
    pub fn serve(&self, call: ShardCall, rows: &[u8]) -> Result<Answer> {
        let settings = self.archive.shape.settings;
        let rows = |width| take_rows(rows, width, settings.max_batch());
        let nothing = Arc::new(Rows::zeroed(0, 1));
        match call {
            ShardCall::Probe(at) => {
                let probes = rows(1)?;
                self.with(false, |shard| shard.probe(at, probes).map(|it| (shard.report(), it)))
            }
            ShardCall::Stage(step) => {
                let orders = rows(settings.request_width())?;
                self.with(true, |shard| {
                    shard.stage(step, orders).map(|()| (shard.report(), nothing))
                })
            }
            ShardCall::Abandon(step) => {
                self.archive.delete(&Listing { parts: Vec::new(), entries: vec![step] })?;
                Ok((ShardReport::default(), nothing))
            }
            ShardCall::Apply(mark) => {
                self.with(false, |shard| shard.apply(mark).map(|it| (shard.report(), it)))
            }
            ShardCall::Inspect(upkeep) => Ok((self.inspect(upkeep)?, nothing)),
        }
    }
}
