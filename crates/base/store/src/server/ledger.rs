//! The server's view of its backing store: what is in it, and what is being written.
//!
//! - One write or deletion of a name is under way at a time.
//! - `stored` is the sum of `lens`, plus the growth that writes under way have reserved.
//! - A new blob is shown to no client until it is durable.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_report::{error, size};
use parking_lot::{Condvar, Mutex, MutexGuard};
use prometheus_client::metrics::gauge::Gauge;

use crate::failure::carry;
use crate::{Blob, Read, Store};

pub struct Ledger {
    backing: Arc<dyn Store>,
    quota: Option<u64>,
    state: Mutex<State>,
    changed: Condvar,
    pub stored_gauge: Gauge,
}

#[derive(Default)]
struct State {
    lens: HashMap<String, u64>,
    busy: HashSet<String>,
    stored: u64,
    is_stopping: bool,
}

impl State {
    fn is_being_created(&self, name: &str) -> bool {
        self.busy.contains(name) && !self.lens.contains_key(name)
    }

    fn record(&mut self, name: &str, len: Option<u64>) {
        let old = match len {
            Some(len) => self.lens.insert(name.into(), len),
            None => self.lens.remove(name),
        };
        self.stored = self.stored - old.unwrap_or(0) + len.unwrap_or(0);
    }
}

/// The sole right to change some names.
struct Turn<'a> {
    ledger: &'a Ledger,
    names: &'a [&'a str],
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.ledger.state.lock();
        for name in self.names {
            state.busy.remove(*name);
        }
        self.ledger.stored_gauge.set(state.stored as i64);
        drop(state);
        self.ledger.changed.notify_all();
    }
}

impl Ledger {
    /// Counts what is there, so the quota needs no state of its own.
    pub fn open(backing: Arc<dyn Store>, quota: Option<u64>) -> io::Result<Self> {
        let (mut state, stored_gauge) = (State::default(), Gauge::default());
        for blob in backing.list("")? {
            state.record(&blob.name, Some(blob.len));
        }
        stored_gauge.set(state.stored as i64);
        Ok(Self { backing, quota, state: state.into(), changed: Condvar::new(), stored_gauge })
    }

    /// How long each read should turn out. A blob may change before it is read.
    pub fn expected_lens(&self, reads: &[Read<'_>]) -> Vec<u64> {
        let state = self.state.lock();
        let expected = |(name, range): &Read<'_>| {
            range.end.min(state.lens.get(*name).copied().unwrap_or(0)).saturating_sub(range.start)
        };
        reads.iter().map(expected).collect()
    }

    /// Waits for all the blobs to be there, and says whether they are.
    pub fn wait_for(&self, reads: &[Read<'_>], time: Duration) -> io::Result<bool> {
        let deadline = Instant::now() + time;
        let mut late: Vec<Read<'_>> = {
            let state = self.state.lock();
            let unknown = reads.iter().filter(|(name, _)| !state.lens.contains_key(*name));
            unknown.map(|(name, _)| (*name, 0..0)).collect()
        };
        // Someone may have put a blob there without going through this server.
        let mut found = self.backing.read_many(&late)?.into_iter();
        late.retain(|_| found.next().flatten().is_none());
        let mut state = self.state.lock();
        loop {
            late.retain(|(name, _)| !state.lens.contains_key(*name));
            if late.is_empty() {
                return Ok(true);
            }
            if state.is_stopping {
                return Err(carry(error!(NotNow, "the server is stopping")));
            }
            if self.changed.wait_until(&mut state, deadline).timed_out() {
                return Ok(false);
            }
        }
    }

    pub fn stop(&self) {
        self.state.lock().is_stopping = true;
        self.changed.notify_all();
    }

    fn lock_when(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !is_ready(state));
        state
    }

    fn take_turn<'a>(&'a self, names: &'a [&'a str]) -> Turn<'a> {
        let mut state = self.lock_when(|state| !names.iter().any(|it| state.busy.contains(*it)));
        state.busy.extend(names.iter().map(|name| (*name).to_owned()));
        Turn { ledger: self, names }
    }

    /// The caller has the name's turn. `write` says whether it wrote.
    fn charge(
        &self,
        name: &str,
        len: u64,
        write: impl FnOnce() -> io::Result<bool>,
    ) -> io::Result<bool> {
        let mut state = self.state.lock();
        let old = state.lens.get(name).copied();
        let growth = len.saturating_sub(old.unwrap_or(0));
        if let Some(quota) = self.quota.filter(|quota| growth > quota.saturating_sub(state.stored))
        {
            return Err(carry(error!(Full, "its --quota is {}", size(quota))));
        }
        state.stored += growth;
        drop(state);
        let outcome = write();
        let now = if matches!(outcome, Ok(true)) {
            Some(len)
        } else {
            self.len_after_doubt(name, old, len)
        };
        let mut state = self.state.lock();
        state.stored -= growth;
        state.record(name, now);
        outcome
    }

    /// A write that failed may have happened. If that cannot be learnt, the larger length counts.
    fn len_after_doubt(&self, name: &str, old: Option<u64>, new: u64) -> Option<u64> {
        match self.backing.read(name, new.saturating_sub(1)..new + 1) {
            Ok(None) => None,
            Ok(Some(end)) if end.len() as u64 == new.min(1) => Some(new),
            Ok(Some(_)) => old.or(Some(new)),
            Err(_) => old.max(Some(new)),
        }
    }
}

/// The default append serves well here, since a number that is taken costs no write.
impl Store for Ledger {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_many(&[(name, range)])?.pop().flatten())
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let blobs = self.backing.read_many(reads)?;
        let found = || reads.iter().zip(&blobs).filter(|(_, blob)| blob.is_some());
        drop(self.lock_when(|state| !found().any(|((name, _), _)| state.is_being_created(name))));
        Ok(blobs)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let names = [name];
        let _turn = self.take_turn(&names);
        let write = || self.backing.put(name, bytes).map(|()| true);
        self.charge(name, bytes.len() as u64, write).map(drop)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        let names = [name];
        let _turn = self.take_turn(&names);
        let is_known = self.state.lock().lens.contains_key(name);
        if is_known && self.backing.read(name, 0..0)?.is_some() {
            return Ok(false);
        }
        self.charge(name, bytes.len() as u64, || self.backing.put_if_absent(name, bytes))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.delete_many(&[name])
    }

    /// After a failure the blobs stay counted, until the client's retry succeeds.
    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        let _turn = self.take_turn(names);
        self.backing.delete_many(names)?;
        let mut state = self.state.lock();
        names.iter().for_each(|name| state.record(name, None));
        Ok(())
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        let mut blobs = self.backing.list(prefix)?;
        let state = self.state.lock();
        blobs.retain(|blob| !state.is_being_created(&blob.name));
        Ok(blobs)
    }
}
