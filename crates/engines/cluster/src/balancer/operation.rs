//! What a request asks for, and which requests make one command.

use caligo_oblivious::{Chunk, Mask};

use crate::row::{has, request};

/// A refused request neither reads, writes nor deletes.
#[derive(Clone, Copy)]
pub struct Operation {
    pub reads: Mask,
    pub writes: Mask,
    pub is_conditional: Mask,
    pub deletes: Mask,
    pub expected: u64,
}

impl Operation {
    pub fn of(row: &[Chunk]) -> Self {
        let (flags, expected) = (row[0].0[request::FLAGS], row[0].0[request::EXPECTED]);
        let is_allowed = !has(flags, request::IS_DENIED) & !has(flags, request::FINDS_NO_ROOM);
        let (writes, deletes) = (has(flags, request::WRITES), has(flags, request::DELETES));
        Self {
            reads: is_allowed & !writes & !deletes,
            writes: is_allowed & writes & !deletes,
            is_conditional: has(flags, request::IS_CONDITIONAL),
            deletes: is_allowed & deletes,
            expected,
        }
    }

    /// Whether it writes to a key that has `version`.
    pub fn writes_at(self, version: u64) -> Mask {
        self.writes & (!self.is_conditional | Mask::equal(self.expected, version))
    }
}

/// For each request, whether any of its command is marked. Both lists are in order of arrival.
pub fn any_in_command(joins_previous: &[Mask], mut marks: Vec<Mask>) -> Vec<Mask> {
    for at in 1..marks.len() {
        marks[at] = marks[at] | (marks[at - 1] & joins_previous[at]);
    }
    for at in (1..marks.len()).rev() {
        marks[at - 1] = marks[at - 1] | (marks[at] & joins_previous[at]);
    }
    marks
}
