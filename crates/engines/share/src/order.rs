//! The secret parts of a request, and their bytes. The circuits read the same bytes as bits.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::protocol::ENTRY_LEN;

pub const CAPABILITY_LEN: usize = 32;
pub const ORDER_LEN: usize = CAPABILITY_LEN + 4 * 4 + 1;
/// The part of a post that enters the circuit. The sealed letter follows it.
pub const TERMS_LEN: usize = CAPABILITY_LEN + 3 * 4 + 1;
pub const LETTER_LEN: usize = ENTRY_LEN - CAPABILITY_LEN;
pub const POST_LEN: usize = TERMS_LEN + LETTER_LEN;

/// A right to some blocks, sealed under a key that the servers hold in shares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capability(pub [u8; CAPABILITY_LEN]);

/// What may be done with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Permission {
    /// Reading it.
    Read = 1,
    /// Replacing it, without reading it.
    Write = 2,
    /// Both.
    ReadWrite = 3,
}

impl Permission {
    /// Whether it allows all that `other` does.
    pub fn includes(self, other: Self) -> bool {
        self as u8 & other as u8 == other as u8
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::ReadWrite => "read-write",
        })
    }
}

/// What one step of a request is to do with one block.
#[derive(Clone, Debug)]
pub struct Order {
    /// The right to do it.
    pub capability: Capability,
    /// The block, counted from the capability's first.
    pub offset: u32,
    /// Whether to return the block, replace it, or both.
    pub action: Permission,
    /// For an owner: the step is applied only if the block's generation is one of these.
    pub generations: RangeInclusive<u32>,
    /// For an owner: the block's generation afterwards.
    pub new_generation: u32,
}

impl Order {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let numbers =
            [self.offset, *self.generations.start(), *self.generations.end(), self.new_generation];
        [&self.capability.0[..], numbers.map(u32::to_le_bytes).as_flattened(), &[self.action as u8]]
            .concat()
    }
}

/// Asks for the first step's owner capability to be narrowed, and put into the inbox with a letter.
#[derive(Clone, Debug)]
pub struct Post {
    /// The new capability's first block, counted from the owner's first.
    pub offset: u32,
    /// How many blocks it covers.
    pub blocks: u32,
    /// The generation that they must have.
    pub generation: u32,
    /// Bit 0 allows reading, and bit 1 writing. The servers ignore the others.
    pub rights: u8,
    /// What the new capability is masked with.
    pub pad: [u8; CAPABILITY_LEN],
    /// The rest of the entry.
    pub letter: [u8; LETTER_LEN],
}

impl Post {
    pub(crate) fn encode(post: Option<&Self>) -> Vec<u8> {
        let Some(post) = post else { return vec![0; POST_LEN] };
        let numbers = [post.offset, post.blocks, post.generation].map(u32::to_le_bytes);
        [&post.pad[..], numbers.as_flattened(), &[post.rights | 0x80], &post.letter].concat()
    }
}
