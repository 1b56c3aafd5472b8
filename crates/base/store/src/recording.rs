//! A wrapper that notes every request, as the other side would see it.

use std::io;
use std::ops::Range;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{Blob, Store};

/// One request to a store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A ranged read of the named blob.
    Read(String, Range<u64>),
    /// A put or a put-if-absent of the named blob, with its bytes.
    Put(String, Vec<u8>),
    /// A deletion of the named blob.
    Delete(String),
    /// A listing of the named folder.
    List(String),
}

/// Passes requests on to another store, and keeps them with their times.
pub struct RecordingStore<S> {
    inner: S,
    events: Mutex<Vec<(Instant, Event)>>,
}

impl<S> RecordingStore<S> {
    /// Starts recording.
    pub fn new(inner: S) -> Self {
        Self { inner, events: Mutex::default() }
    }

    /// The requests since the last call, oldest first.
    pub fn take_events(&self) -> Vec<(Instant, Event)> {
        std::mem::take(&mut self.events.lock())
    }

    fn record(&self, event: Event) -> &S {
        self.events.lock().push((Instant::now(), event));
        &self.inner
    }
}

impl<S: Store> Store for RecordingStore<S> {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.record(Event::Read(name.to_owned(), range.clone())).read(name, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.record(Event::Put(name.to_owned(), bytes.to_vec())).put(name, bytes)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.record(Event::Put(name.to_owned(), bytes.to_vec())).put_if_absent(name, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.record(Event::Delete(name.to_owned())).delete(name)
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.record(Event::List(prefix.to_owned())).list(prefix)
    }
}
