//! Replies that the socket has not taken yet. They are kept in chunks, so that memory is freed as
//! they leave, and a long backlog is never moved.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::mem;

use crate::limits::SPARE_LEN;

const CHUNK_LEN: usize = 64 << 10;

#[derive(Default)]
pub struct Outbox {
    full: VecDeque<Vec<u8>>,
    full_len: usize,
    tail: Vec<u8>,
    /// How much of the first chunk has left.
    sent_len: usize,
}

impl Outbox {
    /// The bytes that it holds. A chunk counts until all of it has left.
    pub fn len(&self) -> usize {
        self.full_len + self.tail.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where the next reply goes.
    pub fn tail(&mut self) -> &mut Vec<u8> {
        if self.tail.len() >= CHUNK_LEN {
            self.tail.shrink_to_fit();
            self.full_len += self.tail.len();
            self.full.push_back(mem::take(&mut self.tail));
        }
        &mut self.tail
    }

    pub fn extend(&mut self, bytes: &[u8]) {
        bytes.chunks(CHUNK_LEN).for_each(|part| self.tail().extend_from_slice(part));
    }

    /// Writes what `socket` takes without blocking, and says whether it took anything.
    pub fn send(&mut self, mut socket: impl Write) -> io::Result<bool> {
        let mut has_moved = false;
        while !self.is_empty() {
            let chunk = self.full.front().unwrap_or(&self.tail);
            match socket.write(&chunk[self.sent_len..]) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(len) => (self.sent_len, has_moved) = (self.sent_len + len, true),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
            if self.sent_len == chunk.len() {
                self.drop_first_chunk();
            }
        }
        Ok(has_moved)
    }

    fn drop_first_chunk(&mut self) {
        self.sent_len = 0;
        if let Some(chunk) = self.full.pop_front() {
            self.full_len -= chunk.len();
        } else {
            self.tail.clear();
            self.tail.shrink_to(SPARE_LEN);
        }
    }
}
