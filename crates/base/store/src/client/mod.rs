//! The store that a `caligo serve store` holds. Every call is one round trip.

pub(crate) mod replies;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::{Duration, Instant};

use caligo_wire::{Address, Client};

use crate::protocol::{MAX_WAIT, SERVICE, count_items, encode};
use crate::{Appended, Blob, Read, Reply, Request, Store};

/// A slow disk or bucket behind the server, for working out how long it may be silent.
const SLOWEST_BYTES_A_SECOND: usize = 256 << 10;
const SLOWEST_NAMES_A_SECOND: usize = 100;

/// A client of our own server. It does not retry: see [`Retrying`](crate::Retrying).
pub struct ServerStore(Client);

impl ServerStore {
    /// This makes no connection yet.
    pub fn new(address: Address) -> Self {
        Self(Client::new(address, SERVICE))
    }

    /// There are fewer replies than requests if the server paused at a waiting read.
    fn round_trip(&self, requests: &[Request<'_>]) -> io::Result<Vec<Reply>> {
        let frame = encode(requests)?;
        let work =
            frame.len() / SLOWEST_BYTES_A_SECOND + count_items(requests) / SLOWEST_NAMES_A_SECOND;
        let waits = requests.iter().map(|request| match request {
            Request::Read(_, patience) => MAX_WAIT.min(*patience),
            _ => Duration::ZERO,
        });
        let silence = Duration::from_secs(work as u64) + waits.sum();
        self.0.call(&frame, silence, |incoming| replies::read(incoming, requests, self.0.address()))
    }

    fn one(&self, request: Request<'_>) -> io::Result<Reply> {
        Ok(self.exchange(&[request])?.pop().expect("each request has a reply"))
    }
}

/// Halves a list that is too long for the server's frames.
fn in_halves<I, T>(items: &[I], call: &impl Fn(&[I]) -> io::Result<Vec<T>>) -> io::Result<Vec<T>> {
    match call(items) {
        Err(error) if error.kind() == ErrorKind::ArgumentListTooLong && items.len() > 1 => {
            let (first, second) = items.split_at(items.len() / 2);
            let mut values = in_halves(first, call)?;
            values.extend(in_halves(second, call)?);
            Ok(values)
        }
        outcome => outcome,
    }
}

const CHECKED: &str = "a reply is read as its request's kind";

impl Store for ServerStore {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_many(&[(name, range)])?.pop().flatten())
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.one(Request::Put(name, bytes)).map(drop)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        Ok(self.one(Request::PutIfAbsent(name, bytes))? == Reply::Created(true))
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.delete_many(&[name])
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        let Reply::Listing(blobs) = self.one(Request::List(prefix))? else {
            unreachable!("{CHECKED}")
        };
        Ok(blobs)
    }

    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.read_waiting(reads, Duration::ZERO)
    }

    fn read_waiting(
        &self,
        reads: &[Read<'_>],
        patience: Duration,
    ) -> io::Result<Vec<Option<Vec<u8>>>> {
        let start = Instant::now();
        in_halves(reads, &|reads| {
            let request = Request::Read(reads, patience.saturating_sub(start.elapsed()));
            let Reply::Blobs(blobs) = self.one(request)? else { unreachable!("{CHECKED}") };
            Ok(blobs)
        })
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        in_halves(names, &|names| self.one(Request::Delete(names)).map(|done| vec![done])).map(drop)
    }

    fn append(&self, log: &str, numbers: Range<u64>, bytes: &[u8]) -> io::Result<Appended> {
        let request = Request::Append(log, numbers, bytes);
        let Reply::Appended(appended) = self.one(request)? else { unreachable!("{CHECKED}") };
        Ok(appended)
    }

    fn exchange(&self, requests: &[Request<'_>]) -> io::Result<Vec<Reply>> {
        let (mut replies, mut pending) = (Vec::new(), requests.to_vec());
        while !pending.is_empty() {
            let answered = self.round_trip(&pending)?;
            pending.drain(..answered.len());
            replies.extend(answered);
            if let Some(Request::Read(_, patience)) = pending.first_mut() {
                *patience = patience.saturating_sub(MAX_WAIT);
            }
        }
        Ok(replies)
    }
}
