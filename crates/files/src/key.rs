//! The tree's keys. All that belongs to one inode sorts together, so that it is read together.

use caligo_report::Result;

use crate::item::Ino;
use crate::shelf::{Counter, malformed};

const INODE: u8 = 0;
const ATTRIBUTE: u8 = 1;
const ENTRY: u8 = 2;
const EXTENT: u8 = 3;
/// No inode has this number. The table of packs is kept under it.
const PACKS: Ino = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    Pack(Counter),
    Inode(Ino),
    /// A numbered part of an extended attribute. A symlink's target is the one without a name.
    Attribute(Ino, &'a [u8], u8),
    Entry(Ino, &'a [u8]),
    Extent(Ino, u64),
}

/// A length and big-endian bytes, which sort as the numbers do.
pub fn number(value: u64) -> Vec<u8> {
    let skipped = value.leading_zeros() as usize / 8;
    let mut bytes = Vec::with_capacity(32);
    bytes.push(8 - skipped as u8);
    bytes.extend(&value.to_be_bytes()[skipped..]);
    bytes
}

pub fn take_number(bytes: &[u8]) -> Result<(u64, &[u8])> {
    let (len, rest) = bytes.split_first().filter(|(len, _)| **len <= 8).ok_or_else(malformed)?;
    let (digits, rest) = rest.split_at_checked((*len).into()).ok_or_else(malformed)?;
    Ok((digits.iter().fold(0, |value, digit| value << 8 | u64::from(*digit)), rest))
}

fn join(ino: Ino, kind: u8, rest: &[u8]) -> Vec<u8> {
    let mut key = number(ino);
    key.push(kind);
    key.extend(rest);
    key
}

pub fn packs() -> Vec<u8> {
    number(PACKS)
}

pub fn attributes_of(ino: Ino) -> Vec<u8> {
    join(ino, ATTRIBUTE, &[])
}

pub fn entries_of(dir: Ino) -> Vec<u8> {
    join(dir, ENTRY, &[])
}

pub fn extents_of(ino: Ino) -> Vec<u8> {
    join(ino, EXTENT, &[])
}

impl<'a> Key<'a> {
    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::Pack(counter) => [packs(), number(counter)].concat(),
            Self::Inode(ino) => join(ino, INODE, &[]),
            Self::Attribute(ino, name, part) => join(ino, ATTRIBUTE, &[name, &[0, part]].concat()),
            Self::Entry(dir, name) => join(dir, ENTRY, name),
            Self::Extent(ino, block) => join(ino, EXTENT, &number(block)),
        }
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        Ok(match take_number(bytes)? {
            (PACKS, rest) => Self::Pack(take_number(rest)?.0),
            (ino, [INODE]) => Self::Inode(ino),
            (ino, [ATTRIBUTE, name @ .., 0, part]) => Self::Attribute(ino, name, *part),
            (dir, [ENTRY, name @ ..]) => Self::Entry(dir, name),
            (ino, [EXTENT, rest @ ..]) => Self::Extent(ino, take_number(rest)?.0),
            _ => return Err(malformed()),
        })
    }
}
