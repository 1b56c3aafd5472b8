//! The servers of a split vault as one store, for its header.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::{Blob, Store};

/// The folder that is read from the second side. So of a header's two copies, each side shows one.
const SECOND_SIDES_FOLDER: &str = "spare";

/// Every server gets every blob, so that they may be named in any order.
pub struct Mirrored(pub [Vec<Arc<dyn Store>>; 2]);

impl Mirrored {
    fn all(&self) -> impl Iterator<Item = &Arc<dyn Store>> {
        self.0.iter().flatten()
    }

    fn source_of(&self, name: &str) -> &dyn Store {
        &*self.0[usize::from(name.starts_with(SECOND_SIDES_FOLDER))][0]
    }
}

impl Store for Mirrored {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.source_of(name).read(name, range)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.all().try_for_each(|store| store.put(name, bytes))
    }

    /// The first server decides.
    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        let is_new = self.0[0][0].put_if_absent(name, bytes)?;
        self.all()
            .skip(1)
            .filter(|_| is_new)
            .try_for_each(|store| store.put(name, bytes))
            .map(|()| is_new)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.all().try_for_each(|store| store.delete(name))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        self.source_of(prefix).list(prefix)
    }
}
