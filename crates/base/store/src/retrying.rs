//! Makes a store's transient failures cost only time.
//!
//! A retry asks for the same names, ranges and bytes, in the same order. How they are grouped
//! depends only on which tries failed, and the other side knows that.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use caligo_crypto::random;
use caligo_report::{Progress, error};

use crate::failure::{carry, is_transient};
use crate::{Appended, Blob, Connecting, Read, Reply, Request, Store};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const STOP_CHECK: Duration = Duration::from_millis(50);
const NOTICE_AFTER: Duration = Duration::from_secs(4);
/// An address that has never answered is more likely mistyped than restarting.
const UNKNOWN_ADDRESS_TIME: Duration = Duration::from_secs(2);

/// Retries with jittered, exponential back-off.
///
/// A put-if-absent that may have happened already counts as ours if the blob holds our bytes, so
/// racers must write different bytes. An exchange is repeated from its start.
pub struct Retrying<S> {
    inner: S,
    give_up_after: Option<Duration>,
    progress: Arc<dyn Progress>,
    has_answered: AtomicBool,
    has_warned: AtomicBool,
}

/// One call's run of failures.
#[derive(Default)]
struct Streak {
    since: Option<Instant>,
    pause: Duration,
}

impl<S: Store> Retrying<S> {
    /// Wraps a store.
    pub fn new(inner: S, connecting: &Connecting) -> Self {
        Self {
            inner,
            give_up_after: connecting.give_up_after,
            progress: connecting.progress.clone(),
            has_answered: AtomicBool::new(false),
            has_warned: AtomicBool::new(false),
        }
    }

    /// `None` says to try again: the pause is over.
    fn judge<T>(&self, outcome: io::Result<T>, streak: &mut Streak) -> io::Result<Option<T>> {
        match outcome {
            Ok(value) => {
                self.has_answered.store(true, Relaxed);
                self.has_warned.store(false, Relaxed);
                *streak = Streak::default();
                Ok(Some(value))
            }
            Err(error) if is_transient(&error) => self.back_off(&error, streak).map(|()| None),
            Err(error) => Err(error),
        }
    }

    fn back_off(&self, error: &io::Error, streak: &mut Streak) -> io::Result<()> {
        let failing_for = streak.since.get_or_insert_with(Instant::now).elapsed();
        let mut limit = self.give_up_after.unwrap_or(Duration::MAX);
        if error.kind() == ErrorKind::ConnectionRefused && !self.has_answered.load(Relaxed) {
            limit = limit.min(UNKNOWN_ADDRESS_TIME);
        }
        if failing_for >= limit {
            let seconds = failing_for.as_secs();
            return Err(carry(error!(NotNow, "gave up on the storage after {seconds} s: {error}")));
        }
        if failing_for >= NOTICE_AFTER && !self.has_warned.swap(true, Relaxed) {
            self.progress.notice(&format!("still trying to use the storage ({error})"));
        }
        streak.pause = (streak.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let jittered = streak.pause.mul_f64(0.5 + f64::from(random::<1>()[0]) / 512.0);
        let end = Instant::now() + jittered.min(limit - failing_for);
        while !self.progress.should_stop() {
            let Some(left) = end.checked_duration_since(Instant::now()) else { return Ok(()) };
            thread::sleep(left.min(STOP_CHECK));
        }
        Err(carry(error!(Interrupted, "stopped while waiting for the storage ({error})")))
    }

    fn persist<T>(&self, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        let mut streak = Streak::default();
        loop {
            if let Some(value) = self.judge(call(), &mut streak)? {
                return Ok(value);
            }
        }
    }

    /// A long batch may never succeed as a whole, so a failure shrinks it and a success grows it.
    fn in_batches<I, T>(
        &self,
        mut items: &[I],
        mut call: impl FnMut(&[I]) -> io::Result<Vec<T>>,
    ) -> io::Result<Vec<T>> {
        let (mut done, mut len, mut streak) = (Vec::new(), items.len(), Streak::default());
        while !items.is_empty() {
            let (batch, rest) = items.split_at(len.min(items.len()));
            match self.judge(call(batch), &mut streak)? {
                Some(values) => {
                    done.extend(values);
                    (items, len) = (rest, batch.len() * 2);
                }
                None => len = batch.len().div_ceil(4),
            }
        }
        Ok(done)
    }

    /// For a put-if-absent that may have happened already.
    fn put_if_absent_again(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        Ok(self.persist(|| self.inner.put_if_absent(name, bytes))?
            || self.read(name, 0..bytes.len() as u64 + 1)?.is_some_and(|found| found == bytes))
    }
}

impl<S: Store> Store for Retrying<S> {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.persist(|| self.inner.read(name, range.clone()))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.persist(|| self.inner.put(name, bytes))
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        let first = self.judge(self.inner.put_if_absent(name, bytes), &mut Streak::default())?;
        first.map_or_else(|| self.put_if_absent_again(name, bytes), Ok)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.persist(|| self.inner.delete(name))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.persist(|| self.inner.list(prefix))
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.in_batches(reads, |batch| self.inner.read_many(batch))
    }

    fn read_waiting(
        &self,
        reads: &[Read<'_>],
        patience: Duration,
    ) -> io::Result<Vec<Option<Vec<u8>>>> {
        let start = Instant::now();
        self.in_batches(reads, |batch| {
            self.inner.read_waiting(batch, patience.saturating_sub(start.elapsed()))
        })
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        self.in_batches(names, |batch| self.inner.delete_many(batch).map(|()| vec![()])).map(drop)
    }

    fn append(&self, log: &str, numbers: Range<u64>, bytes: &[u8]) -> io::Result<Appended> {
        // An append knows its own entry, so it needs no reading back.
        let mut streak = Streak::default();
        for _ in 0..2 {
            let outcome = self.inner.append(log, numbers.clone(), bytes);
            if let Some(appended) = self.judge(outcome, &mut streak)? {
                return Ok(appended);
            }
        }
        // Catching up on a long log may be too many reads to succeed at one go.
        Stepwise(self).append(log, numbers, bytes)
    }

    fn exchange(&self, requests: &[Request<'_>]) -> io::Result<Vec<Reply>> {
        if let Some(replies) = self.judge(self.inner.exchange(requests), &mut Streak::default())? {
            return Ok(replies);
        }
        let again = |request: &Request<'_>| match request {
            Request::PutIfAbsent(name, bytes) => {
                self.put_if_absent_again(name, bytes).map(Reply::Created)
            }
            _ => request.perform(self),
        };
        requests.iter().map(again).collect()
    }
}

/// A store with the default append, each of whose steps is retried on its own.
struct Stepwise<'a, S>(&'a Retrying<S>);

impl<S: Store> Store for Stepwise<'_, S> {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.0.read(name, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.0.put(name, bytes)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.0.put_if_absent(name, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.0.delete(name)
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.0.list(prefix)
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.0.read_many(reads)
    }
}
