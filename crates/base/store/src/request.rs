//! A store's calls as values, so that several can travel in one round trip.

use std::io;
use std::ops::Range;
use std::time::Duration;

use crate::{Blob, Store};

/// A blob's name, and the part of it that is wanted.
pub type Read<'a> = (&'a str, Range<u64>);

/// One call to a [`Store`].
#[derive(Clone, Debug)]
pub enum Request<'a> {
    /// [`Store::read_waiting`], which does not wait if the time is zero.
    Read(&'a [Read<'a>], Duration),
    /// [`Store::put`].
    Put(&'a str, &'a [u8]),
    /// [`Store::put_if_absent`].
    PutIfAbsent(&'a str, &'a [u8]),
    /// [`Store::append`].
    Append(&'a str, Range<u64>, &'a [u8]),
    /// [`Store::delete_many`].
    Delete(&'a [&'a str]),
    /// [`Store::list`].
    List(&'a str),
}

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// To a read.
    Blobs(Vec<Option<Vec<u8>>>),
    /// To a put or a deletion.
    Done,
    /// To a put-if-absent: whether it created the blob.
    Created(bool),
    /// To an append.
    Appended(Appended),
    /// To a listing.
    Listing(Vec<Blob>),
}

/// The outcome of [`Store::append`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Appended {
    /// The entries that were passed over, from the first number on. The new one follows them.
    pub earlier: Vec<Vec<u8>>,
    /// Whether a free number was found.
    pub is_stored: bool,
}

impl Request<'_> {
    /// Makes the call.
    pub fn perform(&self, store: &(impl Store + ?Sized)) -> io::Result<Reply> {
        Ok(match self.clone() {
            Self::Read(reads, Duration::ZERO) => Reply::Blobs(store.read_many(reads)?),
            Self::Read(reads, patience) => Reply::Blobs(store.read_waiting(reads, patience)?),
            Self::Put(name, bytes) => store.put(name, bytes).map(|()| Reply::Done)?,
            Self::PutIfAbsent(name, bytes) => Reply::Created(store.put_if_absent(name, bytes)?),
            Self::Append(log, numbers, bytes) => {
                Reply::Appended(store.append(log, numbers, bytes)?)
            }
            Self::Delete(names) => store.delete_many(names).map(|()| Reply::Done)?,
            Self::List(prefix) => Reply::Listing(store.list(prefix)?),
        })
    }
}
