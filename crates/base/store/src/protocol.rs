//! The messages between [`ServerStore`](crate::ServerStore) and its server. `docs/storage.md` gives
//! them byte by byte.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::Duration;

use caligo_report::error;
use caligo_wire::{Frame, ServiceName};

use crate::failure::carry;
use crate::folder::MAX_LISTING_DEPTH;
use crate::{Read, Request, check_name};

pub const SERVICE: ServiceName = *b"store\0\0\x01";
pub const MAX_NAME_LEN: usize = 1024;
/// Leaves room for a draft's suffix in a file name.
const MAX_PART_LEN: usize = 200;
/// Calls, ranges and names in one request. Each takes more room in memory than on the wire.
const MAX_ITEMS: usize = 1 << 18;
/// The longest that the server waits for blobs before it asks whether the client is still there.
pub const MAX_WAIT: Duration = Duration::from_secs(10);

/// The first byte of each call.
mod call {
    pub const READ: u8 = 0;
    pub const PUT: u8 = 1;
    pub const PUT_IF_ABSENT: u8 = 2;
    pub const APPEND: u8 = 3;
    pub const DELETE: u8 = 4;
    pub const LIST: u8 = 5;
}

/// The first byte of each item of a reply.
pub mod item {
    pub const FAILED: u8 = 0;
    pub const ABSENT: u8 = 1;
    pub const BLOB: u8 = 2;
    pub const DONE: u8 = 3;
    pub const TAKEN: u8 = 4;
    pub const ENTRY: u8 = 5;
    pub const PAUSED: u8 = 6;
}

/// Why a call failed.
pub mod cause {
    pub const OTHER: u8 = 0;
    pub const FULL: u8 = 1;
    pub const TOO_LARGE: u8 = 2;
    pub const NOT_NOW: u8 = 3;
    pub const NOT_ALLOWED: u8 = 4;
}

/// A blob that a folder could not list would escape the quota after a restart.
pub fn is_servable(name: &str) -> bool {
    check_name(name).is_ok()
        && name.len() <= MAX_NAME_LEN
        && name.split('/').count() <= MAX_LISTING_DEPTH
        && name.split('/').all(|part| part.len() <= MAX_PART_LEN)
}

pub fn push_text(frame: &mut Frame<'_>, text: &str) {
    frame.push(&(text.len() as u16).to_be_bytes());
    frame.push(text.as_bytes());
}

fn push_name(frame: &mut Frame<'_>, name: &str) -> io::Result<()> {
    if !is_servable(name) {
        return Err(carry(error!(Invalid, "bad blob name {name:?}")));
    }
    push_text(frame, name);
    Ok(())
}

fn push_range(frame: &mut Frame<'_>, range: &Range<u64>) {
    frame.push(&range.start.to_be_bytes());
    frame.push(&range.end.to_be_bytes());
}

/// A length that does not fit belongs to a frame that is never sent.
pub fn push_len(frame: &mut Frame<'_>, len: usize) {
    frame.push(&(len as u32).to_be_bytes());
}

pub fn count_items(requests: &[Request<'_>]) -> usize {
    let within = |request: &Request<'_>| match request {
        Request::Read(reads, _) => reads.len(),
        Request::Delete(names) => names.len(),
        _ => 0,
    };
    requests.len() + requests.iter().map(within).sum::<usize>()
}

pub fn encode<'a>(requests: &[Request<'a>]) -> io::Result<Frame<'a>> {
    if count_items(requests) > MAX_ITEMS {
        let error = error!(TooLarge, "a request can hold at most {MAX_ITEMS} names");
        return Err(io::Error::new(ErrorKind::ArgumentListTooLong, error));
    }
    let mut frame = Frame::default();
    push_len(&mut frame, requests.len());
    for request in requests {
        encode_call(&mut frame, request)?;
    }
    Ok(frame)
}

fn encode_call<'a>(frame: &mut Frame<'a>, request: &Request<'a>) -> io::Result<()> {
    let mut push_write = |tag, name, numbers: Option<&Range<u64>>, bytes: &'a [u8]| {
        frame.push(&[tag]);
        push_name(frame, name)?;
        numbers.inspect(|numbers| push_range(frame, numbers));
        push_len(frame, bytes.len());
        frame.attach(bytes);
        Ok(())
    };
    match request {
        Request::Put(name, bytes) => push_write(call::PUT, name, None, bytes),
        Request::PutIfAbsent(name, bytes) => push_write(call::PUT_IF_ABSENT, name, None, bytes),
        Request::Append(log, numbers, bytes) => push_write(call::APPEND, log, Some(numbers), bytes),
        Request::Read(reads, patience) => {
            let millis = u64::try_from(patience.as_nanos().div_ceil(1_000_000));
            frame.push(&[call::READ]);
            frame.push(&millis.unwrap_or(u64::MAX).to_be_bytes());
            push_len(frame, reads.len());
            reads.iter().try_for_each(|(name, range)| {
                push_name(frame, name).map(|()| push_range(frame, range))
            })
        }
        Request::Delete(names) => {
            frame.push(&[call::DELETE]);
            push_len(frame, names.len());
            names.iter().try_for_each(|name| push_name(frame, name))
        }
        Request::List(prefix) => {
            frame.push(&[call::LIST]);
            if prefix.is_empty() {
                push_text(frame, "");
                return Ok(());
            }
            push_name(frame, prefix)
        }
    }
}

/// A [`Request`] as the server holds it. Names and payloads stay in the frame.
pub enum Call<'a> {
    Read(Vec<Read<'a>>, Duration),
    Put(&'a str, &'a [u8]),
    PutIfAbsent(&'a str, &'a [u8]),
    Append(&'a str, Range<u64>, &'a [u8]),
    Delete(Vec<&'a str>),
    List(&'a str),
}

/// `None` unless the whole frame is well formed.
pub fn decode(frame: &[u8]) -> Option<Vec<Call<'_>>> {
    let mut parser = Parser { rest: frame, items_left: MAX_ITEMS };
    parser.several(Parser::call).filter(|_| parser.rest.is_empty())
}

struct Parser<'a> {
    rest: &'a [u8],
    items_left: usize,
}

impl<'a> Parser<'a> {
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    fn range(&mut self) -> Option<Range<u64>> {
        Some(self.number()?..self.number()?)
    }

    fn text(&mut self) -> Option<&'a str> {
        let len = usize::from(u16::from_be_bytes(self.array()?));
        str::from_utf8(self.rest.split_off(..len)?).ok()
    }

    fn name(&mut self) -> Option<&'a str> {
        self.text().filter(|name| is_servable(name))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = u32::from_be_bytes(self.array()?) as usize;
        self.rest.split_off(..len)
    }

    fn several<T>(&mut self, one: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = u32::from_be_bytes(self.array()?) as usize;
        self.items_left = self.items_left.checked_sub(count)?;
        (0..count).map(|_| one(self)).collect()
    }

    fn call(&mut self) -> Option<Call<'a>> {
        Some(match self.array::<1>()?[0] {
            call::READ => {
                let patience = Duration::from_millis(self.number()?);
                Call::Read(self.several(|it| Some((it.name()?, it.range()?)))?, patience)
            }
            call::PUT => Call::Put(self.name()?, self.bytes()?),
            call::PUT_IF_ABSENT => Call::PutIfAbsent(self.name()?, self.bytes()?),
            call::APPEND => {
                let log = self.name().filter(|log| is_servable(&crate::numbered(log, 0)))?;
                Call::Append(log, self.range()?, self.bytes()?)
            }
            call::DELETE => Call::Delete(self.several(Self::name)?),
            call::LIST => Call::List(self.text().filter(|it| it.is_empty() || is_servable(it))?),
            _ => return None,
        })
    }
}
