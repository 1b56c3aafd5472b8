//! A store as a process sees it, up to the moment when that is killed.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use caligo_store::{Blob, Read, Reply, Request, Store};

/// Passes whole calls on, as the store would get them, until it is cut.
pub struct Plug(pub Arc<dyn Store>, pub Arc<AtomicBool>);

impl Plug {
    fn live(&self) -> io::Result<&dyn Store> {
        if self.1.load(Relaxed) { Err(io::Error::other("killed")) } else { Ok(&*self.0) }
    }
}

impl Store for Plug {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.live()?.read(name, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.live()?.put(name, bytes)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.live()?.put_if_absent(name, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.live()?.delete(name)
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.live()?.list(prefix)
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.live()?.read_many(reads)
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        self.live()?.delete_many(names)
    }

    fn exchange(&self, requests: &[Request<'_>]) -> io::Result<Vec<Reply>> {
        self.live()?.exchange(requests)
    }
}
