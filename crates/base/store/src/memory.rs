//! A store in memory.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use parking_lot::Mutex;

use crate::{Blob, Store, check_name};

/// Blobs that last as long as this value.
#[derive(Default)]
pub struct MemoryStore(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    blobs: BTreeMap<String, (u64, Vec<u8>)>,
    writes: u64,
}

impl Contents {
    fn insert(&mut self, name: &str, bytes: &[u8]) {
        self.writes += 1;
        self.blobs.insert(name.to_owned(), (self.writes, bytes.to_vec()));
    }
}

impl Store for MemoryStore {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        check_name(name)?;
        Ok(self.0.lock().blobs.get(name).map(|(_, bytes)| {
            let end = range.end.min(bytes.len() as u64);
            bytes[range.start.min(end) as usize..end as usize].to_vec()
        }))
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        check_name(name)?;
        self.0.lock().insert(name, bytes);
        Ok(())
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        check_name(name)?;
        let mut contents = self.0.lock();
        let absent = !contents.blobs.contains_key(name);
        if absent {
            contents.insert(name, bytes);
        }
        Ok(absent)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        check_name(name)?;
        self.0.lock().blobs.remove(name);
        Ok(())
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        let folder = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let contents = self.0.lock();
        let below = contents.blobs.iter().filter(|(name, _)| name.starts_with(&folder));
        Ok(below
            .map(|(name, (stamp, bytes))| Blob {
                name: name.clone(),
                len: bytes.len() as u64,
                stamp: (*stamp).into(),
            })
            .collect())
    }
}
