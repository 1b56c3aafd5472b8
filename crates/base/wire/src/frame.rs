//! A frame on its way out, whose large parts stay where they are.

use std::borrow::Cow;

/// Small fields, which are copied, and payloads between them, which are not.
#[derive(Default)]
pub struct Frame<'a> {
    fields: Vec<u8>,
    /// Each with the length that `fields` had when it was attached.
    payloads: Vec<(usize, Cow<'a, [u8]>)>,
    len: usize,
}

impl<'a> Frame<'a> {
    /// Appends a copy of a small field.
    pub fn push(&mut self, field: &[u8]) {
        self.len += field.len();
        self.fields.extend_from_slice(field);
    }

    /// Appends a payload without copying it.
    pub fn attach(&mut self, payload: impl Into<Cow<'a, [u8]>>) {
        let payload = payload.into();
        self.len += payload.len();
        self.payloads.push((self.fields.len(), payload));
    }

    /// Its length in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its bytes, in order.
    pub fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        let pairs = self.payloads.iter().flat_map(move |(end, payload)| {
            [&self.fields[std::mem::replace(&mut start, *end)..*end], &payload[..]]
        });
        pairs.chain([&self.fields[self.payloads.last().map_or(0, |(end, _)| *end)..]])
    }
}
