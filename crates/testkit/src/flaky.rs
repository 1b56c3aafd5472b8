//! A store whose requests time out, before or after they take effect.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caligo_store::{Blob, Store};
use parking_lot::Mutex;
use rand::RngExt;

use crate::{Dice, dice};

/// Each single read, write, deletion and listing may fail, as each request to S3 may.
pub struct FlakyStore {
    inner: Arc<dyn Store>,
    dice: Mutex<Dice>,
    failure_rate: f64,
    failures: Arc<AtomicU64>,
}

impl FlakyStore {
    /// `failure_rate` is from 0 to 1. Half of the requests that fail have taken effect.
    pub fn new(inner: Arc<dyn Store>, seed: u64, failure_rate: f64) -> Self {
        Self { inner, dice: dice(seed).into(), failure_rate, failures: Arc::default() }
    }

    /// Counts the failures, even after the store has been moved into a wrapper.
    pub fn failures(&self) -> Arc<AtomicU64> {
        self.failures.clone()
    }

    fn risk<T>(&self, request: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let roll: f64 = self.dice.lock().random();
        if roll >= self.failure_rate {
            return request();
        }
        if roll < self.failure_rate / 2.0 {
            request()?;
        }
        self.failures.fetch_add(1, Relaxed);
        Err(ErrorKind::TimedOut.into())
    }
}

impl Store for FlakyStore {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.risk(|| self.inner.read(name, range))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.risk(|| self.inner.put(name, bytes))
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.risk(|| self.inner.put_if_absent(name, bytes))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.risk(|| self.inner.delete(name))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.risk(|| self.inner.list(prefix))
    }
}
