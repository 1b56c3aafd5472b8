//! Carries a batch through, in as many tries and sessions as that takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_report::{Result, error, fail};
use parking_lot::Mutex;

use crate::access::{Attempt, Batch};
use crate::anchor::Anchors;
use crate::cache;
use crate::device::Context;
use crate::log::entry::Verdict;
use crate::log::{Applied, Log};
use crate::session::{Flow, Halt, Session};
use crate::work::crew::Crew;

/// Of the blocks that a batch asks for. It moves some ten times as many.
const BATCH_BYTES_PER_PATIENCE: u64 = 512 << 10;
const MAX_TRIES: u32 = 32;

pub struct Client {
    pub context: Arc<Context>,
    pub crew: Arc<Crew>,
    pub anchors: Anchors,
    session: Mutex<Option<Arc<Session>>>,
    /// What a client that was too slow for the others asks them to wait besides.
    extra_patience: Mutex<Duration>,
}

impl Client {
    pub fn new(context: Context) -> Self {
        let context = Arc::new(context);
        Self {
            crew: Crew::new(context.clone()),
            anchors: Anchors::new(context.clone()),
            context,
            session: Mutex::default(),
            extra_patience: Mutex::default(),
        }
    }

    /// The present session, or a new one that has been checked against this device's anchors.
    fn session(&self) -> Flow<Arc<Session>> {
        let mut present = self.session.lock();
        if let Some(session) = present.as_ref().filter(|session| session.lock().is_ok()) {
            return Ok(session.clone());
        }
        // After a session has ended, the cache is no newer than it.
        let cached = present.is_none().then(|| cache::load_log(&self.context)).flatten();
        let anchors = self.anchors.all()?;
        let resumed = cached.map(|log| Session::new(&self.context, &self.crew, log));
        let session = match resumed
            .map(|it| it.take_in_queries().and_then(|()| it.take_in_results()).map(|()| it))
        {
            None | Some(Err(Halt::Stale)) => {
                let session = Session::cold(&self.context, &self.crew)?;
                session.take_in_results().map(|()| session)?
            }
            Some(resumed) => resumed?,
        };
        self.anchors.check(&anchors, &session.lock()?.log)?;
        Ok(present.insert(Arc::new(session)).clone())
    }

    /// Runs `action` until it gives a value, in a new session whenever the last has gone stale.
    fn persist<T>(&self, mut action: impl FnMut(&Session) -> Flow<Option<T>>) -> Result<T> {
        for _ in 0..MAX_TRIES {
            match self.session().and_then(|session| action(&session)) {
                Ok(Some(value)) => return Ok(value),
                Ok(None) | Err(Halt::Stale) => {}
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        fail!(
            NotNow,
            "other clients use the vault faster than this one can follow; try again later"
        )
    }

    /// Looks at the log as it is known, with no request to the store unless none is known.
    pub fn known<T>(&self, look: impl Fn(&Log) -> T) -> Result<T> {
        self.persist(|session| Ok(Some(look(&session.lock()?.log))))
    }

    /// Looks at the log as the store has it now.
    pub fn newest<T>(&self, look: impl Fn(&Log) -> T) -> Result<T> {
        self.persist(|session| {
            session.take_in_queries().and_then(|()| session.take_in_results())?;
            Ok(Some(look(&session.lock()?.log)))
        })
    }

    /// Whatever the batch does, it is tried again if another client had to finish it. Else a store
    /// that delays a result would learn from the retry that it was a write.
    pub fn access(&self, batch: &Batch<'_>) -> Result<Applied> {
        let bytes = batch.asks.len() as u64 * self.context.settings.block_bytes();
        let (patience, mut posted) =
            (self.context.patience_for(bytes, BATCH_BYTES_PER_PATIENCE), None);
        self.persist(|session| {
            let shared = session.lock()?;
            if posted.take().is_some_and(|number| !shared.log.ledger.history.was_abandoned(number)) {
                return Err(error!(NotNow, "this command was held up so long that it cannot tell whether its last step counted; run it again").into());
            }
            let position = shared.log.next_position();
            drop(shared);
self.crew.wait_for_turn(position, batch.asks.len())?;
            let (start, patience) = (Instant::now(), patience + *self.extra_patience.lock());
            let mut attempt = Attempt { session, anchors: &self.anchors, author: self.anchors.own()?.author, posted: None };
            let outcome = attempt.run(batch, patience);
let is_done = outcome.as_ref().is_ok_and(|it| it.verdict != Verdict::Abandoned);
            let (mut extra, enough) = (self.extra_patience.lock(), 2 * start.elapsed());
            *extra = if is_done { enough.min(*extra) } else { enough };
            posted = attempt.posted.filter(|_| outcome.is_err());
            Ok(is_done.then_some(outcome?))
        })
    }

    /// Leaves the log in the cache, for the device's next client.
    pub fn save(&self) {
        if let Some(Ok(shared)) = self.session.lock().as_ref().map(|session| session.lock()) {
            cache::save_log(&self.context, &shared.log);
        }
    }

    /// Forgets every history that this device has seen.
    pub fn forget(&self) -> Result<()> {
        let mut present = self.session.lock();
        self.crew.forget();
        *present = None;
        cache::clear(&self.context)?;
        self.anchors.forget()
    }
}
