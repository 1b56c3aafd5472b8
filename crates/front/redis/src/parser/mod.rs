//! Turns bytes into commands, however they are cut up.
//!
//! No byte is scanned again when more arrive. Memory follows the [`Bounds`], never a length that
//! the client announces. A command is a flat list, so there is no depth to bound.

mod inline;
mod request;
#[cfg(test)]
mod tests;

pub use request::Request;

use crate::limits::Bounds;
use crate::reply::Complaint;

/// A marker, a sign, 19 digits and a line ending.
const MAX_HEADER_LEN: usize = 23;

/// Input after which the start of the next command cannot be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    Count,
    TooManyWords,
    Marker(u8),
    Length,
    WordTooLong,
    Ending,
    InlineTooLong,
    Quotes,
}

impl Malformed {
    /// In the words of Redis, where it has any.
    pub fn complaint(self, is_stranger: bool) -> Complaint {
        let what: &[u8] = match self {
            Self::TooManyWords if is_stranger => b"unauthenticated multibulk length",
            Self::WordTooLong if is_stranger => b"unauthenticated bulk length",
            Self::Count | Self::TooManyWords => b"invalid multibulk length",
            Self::Length | Self::WordTooLong => b"invalid bulk length",
            Self::Marker(byte) => &[b"expected '$', got '", &[byte, b'\''][..]].concat(),
            Self::Ending => b"a bulk string does not end in CRLF",
            Self::InlineTooLong => b"too big inline request",
            Self::Quotes => b"unbalanced quotes in request",
        };
        [b"ERR Protocol error: ", what].concat().into()
    }
}

/// What the next byte is part of.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Start,
    Inline,
    Count,
    Length,
    Word {
        missing: usize,
    },
    CarriageReturn,
    LineFeed,
    /// Nothing: the request is complete, and has not been dismissed.
    Ready,
}

#[derive(Default)]
pub struct Parser {
    state: State,
    /// As much of a header or an inline command as has arrived.
    line: Vec<u8>,
    announced_words: usize,
    request: Request,
}

impl Parser {
    /// The complete request, until it is dismissed.
    pub fn request(&self) -> Option<&Request> {
        matches!(self.state, State::Ready).then_some(&self.request)
    }

    /// Makes way for the next request.
    pub fn dismiss(&mut self) {
        self.request.clear();
        self.state = State::Start;
    }

    /// Takes bytes from `input` until a request is complete, or there are no more.
    pub fn feed(&mut self, input: &mut &[u8], bounds: &Bounds) -> Result<(), Malformed> {
        while let Some(&first) = input.first() {
            self.state = match self.state {
                State::Ready => break,
                State::Start if first == b'*' => State::Count,
                State::Start => State::Inline,
                State::Inline => self.inline(input, bounds)?,
                State::Count => self.count(input, bounds)?,
                State::Length if self.line.is_empty() && first != b'$' => {
                    return Err(Malformed::Marker(first));
                }
                State::Length => self.length(input, bounds)?,
                State::Word { missing } => {
                    let part = take(input, missing.min(input.len()));
                    self.request.extend_word(part);
                    match missing - part.len() {
                        0 => State::CarriageReturn,
                        missing => State::Word { missing },
                    }
                }
                State::CarriageReturn | State::LineFeed => self.ending(take(input, 1)[0])?,
            };
        }
        Ok(())
    }

    fn inline(&mut self, input: &mut &[u8], bounds: &Bounds) -> Result<State, Malformed> {
        if !self.fill_line(input, bounds.inline_len, Malformed::InlineTooLong)? {
            return Ok(State::Inline);
        }
        inline::split(&mut self.line, |word| {
            self.request.begin_word(word.len(), bounds);
            self.request.extend_word(word);
        })?;
        self.line.clear();
        Ok(if self.request.count() == 0 { State::Start } else { State::Ready })
    }

    fn count(&mut self, input: &mut &[u8], bounds: &Bounds) -> Result<State, Malformed> {
        let Some(count) = self.header(input, Malformed::Count)? else { return Ok(State::Count) };
        // Redis passes over an empty or null array in silence.
        if count <= 0 {
            return Ok(State::Start);
        }
        self.announced_words = at_most(count, bounds.words).ok_or(Malformed::TooManyWords)?;
        Ok(State::Length)
    }

    fn length(&mut self, input: &mut &[u8], bounds: &Bounds) -> Result<State, Malformed> {
        let Some(len) = self.header(input, Malformed::Length)? else { return Ok(State::Length) };
        let fault = if len < 0 { Malformed::Length } else { Malformed::WordTooLong };
        let len = at_most(len, bounds.announced_len).ok_or(fault)?;
        self.request.begin_word(len, bounds);
        Ok(State::Word { missing: len })
    }

    fn ending(&self, byte: u8) -> Result<State, Malformed> {
        match (self.state, byte) {
            (State::CarriageReturn, b'\r') => Ok(State::LineFeed),
            (State::LineFeed, b'\n') if self.request.count() < self.announced_words => {
                Ok(State::Length)
            }
            (State::LineFeed, b'\n') => Ok(State::Ready),
            _ => Err(Malformed::Ending),
        }
    }

    /// The number after a marker, once its line is complete.
    fn header(&mut self, input: &mut &[u8], fault: Malformed) -> Result<Option<i64>, Malformed> {
        if !self.fill_line(input, MAX_HEADER_LEN, fault)? {
            return Ok(None);
        }
        let number = self.line[1..].strip_suffix(b"\r\n").and_then(integer).ok_or(fault)?;
        self.line.clear();
        Ok(Some(number))
    }

    /// Whether the line is now complete. It may be `limit` bytes long.
    fn fill_line(
        &mut self,
        input: &mut &[u8],
        limit: usize,
        fault: Malformed,
    ) -> Result<bool, Malformed> {
        let room = limit.saturating_sub(self.line.len());
        let end = input.iter().take(room).position(|&byte| byte == b'\n');
        if end.is_none() && input.len() >= room {
            return Err(fault);
        }
        self.line.extend_from_slice(take(input, end.map_or(input.len(), |end| end + 1)));
        Ok(end.is_some())
    }
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (taken, rest) = input.split_at(len);
    *input = rest;
    taken
}

fn at_most(number: i64, limit: usize) -> Option<usize> {
    usize::try_from(number).ok().filter(|&number| number <= limit)
}

/// A number as Redis reads one: no plus, no spaces and no leading zeros.
pub fn integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = match text {
        b"0" => return Some(0),
        [b'-', b'1'..=b'9', ..] => (-1, &text[1..]),
        [b'1'..=b'9', ..] => (1, text),
        _ => return None,
    };
    digits.iter().try_fold(0_i64, |number, &digit| {
        number.checked_mul(10)?.checked_add(sign * i64::from(char::from(digit).to_digit(10)?))
    })
}
