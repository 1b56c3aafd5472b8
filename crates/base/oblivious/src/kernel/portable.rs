//! The kernel for any processor, and the twin that the others are compared with.

use super::loops::shared_loops;
use crate::{Chunk, Mask};

shared_loops!();

#[inline]
fn swap(mask: Mask, left: &mut [Chunk], right: &mut [Chunk]) {
    for (left, right) in left.iter_mut().zip(right) {
        for (one, other) in left.0.iter_mut().zip(&mut right.0) {
            let difference = mask.keep(*one ^ *other);
            (*one, *other) = (*one ^ difference, *other ^ difference);
        }
    }
}

pub fn copy(mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
    for (to, from) in to.iter_mut().zip(from) {
        to.0 = std::array::from_fn(|word| mask.select(from.0[word], to.0[word]));
    }
}

#[inline]
fn look_up_group(needles: &[Chunk; 2], entries: &[Chunk]) -> [u64; 2] {
    let mut found = [0; 2];
    for Chunk([low, high, value, _]) in entries {
        for (Chunk(needle), found) in needles.iter().zip(&mut found) {
            *found |= (!Mask::nonzero((needle[0] ^ low) | (needle[1] ^ high))).keep(*value);
        }
    }
    found
}
