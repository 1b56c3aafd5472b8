//! One folder of a store, as a store.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::{Blob, Store, check_name};

/// The blobs below one folder. No name reaches outside it.
pub struct Scoped {
    inner: Arc<dyn Store>,
    folder: String,
}

impl Scoped {
    /// The part of `inner` below `folder`.
    pub fn new(inner: Arc<dyn Store>, folder: impl Into<String>) -> Self {
        Self { inner, folder: folder.into() }
    }

    fn full(&self, name: &str) -> io::Result<String> {
        check_name(name).map(|()| format!("{}/{name}", self.folder))
    }
}

impl Store for Scoped {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.inner.read(&self.full(name)?, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.inner.put(&self.full(name)?, bytes)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.inner.put_if_absent(&self.full(name)?, bytes)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.inner.delete(&self.full(name)?)
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        let prefix = if prefix.is_empty() { self.folder.clone() } else { self.full(prefix)? };
        let own = |blob: Blob| {
            let name = blob.name.strip_prefix(&self.folder)?.strip_prefix('/')?.into();
            Some(Blob { name, ..blob })
        };
        Ok(self.inner.list(&prefix)?.into_iter().filter_map(own).collect())
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        let names = names.iter().map(|name| self.full(name)).collect::<io::Result<Vec<_>>>()?;
        self.inner.delete_many(&Vec::from_iter(names.iter().map(String::as_str)))
    }
}
