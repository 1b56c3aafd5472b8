//! Reads a reply. The server is the adversary: the request decides each item's kind, their number
//! and their greatest length, and that is checked before anything is allocated.

use std::io;

use caligo_report::{error, escape};
use caligo_wire::{Address, Incoming, MAX_FRAME_LEN};

use crate::failure::carry;
use crate::protocol::{MAX_NAME_LEN, MAX_WAIT, cause, item};
use crate::{Appended, Blob, MAX_LOG_ENTRY_LEN, Read, Reply, Request, check_name};

/// The most memory that a listing, or the entries before an append, may take.
const MAX_LIST_BYTES: usize = MAX_FRAME_LEN;
const BYTES_AN_ENTRY: usize = 64;

/// Where a reply's fields come from.
pub trait Fields {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]>;
    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>>;
    fn malformed(&self) -> io::Error;
}

impl Fields for Incoming<'_> {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        Incoming::array(self)
    }

    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        Incoming::bytes(self, len)
    }

    fn malformed(&self) -> io::Error {
        Incoming::malformed(self)
    }
}

struct Reader<'a, F> {
    incoming: &'a mut F,
    server: &'a Address,
    list_bytes: usize,
}

/// Stops early at a waiting read that the server paused.
pub fn read(
    incoming: &mut impl Fields,
    requests: &[Request<'_>],
    server: &Address,
) -> io::Result<Vec<Reply>> {
    let mut reader = Reader { incoming, server, list_bytes: 0 };
    requests.iter().map_while(|request| reader.reply(request).transpose()).collect()
}

impl<F: Fields> Reader<'_, F> {
    fn reply(&mut self, request: &Request<'_>) -> io::Result<Option<Reply>> {
        Ok(Some(match (request, self.tag()?) {
            (Request::Read(_, patience), item::PAUSED) if *patience > MAX_WAIT => return Ok(None),
            (Request::Read(reads, _), tag) => Reply::Blobs(self.blobs(reads, tag)?),
            (Request::Put(..) | Request::Delete(_), item::DONE) => Reply::Done,
            (Request::PutIfAbsent(..), item::DONE) => Reply::Created(true),
            (Request::PutIfAbsent(..), item::TAKEN) => Reply::Created(false),
            (Request::Append(_, numbers, _), tag) => {
                Reply::Appended(self.appended(numbers.end.saturating_sub(numbers.start), tag)?)
            }
            (Request::List(prefix), tag) => Reply::Listing(self.listing(prefix, tag)?),
            _ => return Err(self.incoming.malformed()),
        }))
    }

    fn require(&self, is_so: bool) -> io::Result<()> {
        if is_so { Ok(()) } else { Err(self.incoming.malformed()) }
    }

    fn tag(&mut self) -> io::Result<u8> {
        let [tag] = self.incoming.array()?;
        if tag != item::FAILED {
            return Ok(tag);
        }
        let ([cause], server) = (self.incoming.array()?, self.server);
        // Its words must not drive the terminal.
        let words = escape(&self.text()?);
        Err(carry(match cause {
            cause::FULL => {
                error!(Full, "{server} is full ({words}); delete something, or give it more room")
            }
            cause::TOO_LARGE => error!(
                TooLarge,
                "{server} cannot send so much at once ({words}); raise its --max-frame"
            ),
            cause::NOT_ALLOWED => error!(NotAllowed, "{server} refused: {words}"),
            cause::NOT_NOW => {
                error!(NotNow, "{server} cannot use its storage now ({words}); try again")
            }
            _ => error!(Io, "{server} failed ({words}); check its storage"),
        }))
    }

    fn text(&mut self) -> io::Result<Vec<u8>> {
        let len = usize::from(u16::from_be_bytes(self.incoming.array()?));
        self.require(len <= MAX_NAME_LEN)?;
        self.incoming.bytes(len)
    }

    fn blob(&mut self, longest: u64) -> io::Result<Vec<u8>> {
        let len = u32::from_be_bytes(self.incoming.array()?);
        self.require(u64::from(len) <= longest)?;
        self.incoming.bytes(len as usize)
    }

    fn count_entry(&mut self, len: usize) -> io::Result<()> {
        self.list_bytes += BYTES_AN_ENTRY + len;
        self.require(self.list_bytes <= MAX_LIST_BYTES)
    }

    fn blobs(&mut self, reads: &[Read<'_>], mut tag: u8) -> io::Result<Vec<Option<Vec<u8>>>> {
        let mut blobs = Vec::with_capacity(reads.len());
        for (_, range) in reads {
            blobs.push(match tag {
                item::ABSENT => None,
                item::BLOB => Some(self.blob(range.end.saturating_sub(range.start))?),
                _ => return Err(self.incoming.malformed()),
            });
            tag = self.tag()?;
        }
        self.require(tag == item::DONE).map(|()| blobs)
    }

    fn appended(&mut self, numbers: u64, mut tag: u8) -> io::Result<Appended> {
        let mut earlier = Vec::new();
        while tag == item::BLOB && (earlier.len() as u64) < numbers {
            let entry = self.blob(MAX_LOG_ENTRY_LEN)?;
            self.count_entry(entry.len())?;
            earlier.push(entry);
            tag = self.tag()?;
        }
        let is_stored = (earlier.len() as u64) < numbers;
        self.require(tag == if is_stored { item::DONE } else { item::TAKEN })?;
        Ok(Appended { earlier, is_stored })
    }

    fn listing(&mut self, prefix: &str, mut tag: u8) -> io::Result<Vec<Blob>> {
        let folder = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        let mut blobs: Vec<Blob> = Vec::new();
        while tag == item::ENTRY {
            let name = String::from_utf8(self.text()?).map_err(|_| self.incoming.malformed())?;
            let is_next = blobs.last().is_none_or(|last| last.name < name);
            self.require(is_next && name.starts_with(&folder) && check_name(&name).is_ok())?;
            self.count_entry(name.len())?;
            let len = u64::from_be_bytes(self.incoming.array()?);
            blobs.push(Blob { name, len, stamp: u128::from_be_bytes(self.incoming.array()?) });
            tag = self.tag()?;
        }
        self.require(tag == item::DONE).map(|()| blobs)
    }
}
