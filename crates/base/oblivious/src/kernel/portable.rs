//! The kernel for any processor, and the twin that the others are compared with.

use super::loops::shared_loops;
use crate::{Ahead, Chunk, Mask};

const GROUP: usize = 2;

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

/// Swaps a with b and c with d, and then a with c and b with d.
#[inline]
fn swap_four(masks: [Mask; 4], [a, b, c, d]: [&mut [Chunk]; 4]) {
    swap(masks[0], a, b);
    swap(masks[1], c, d);
    swap(masks[2], a, c);
    swap(masks[3], b, d);
}

#[inline]
fn look_up_group([lows, highs]: [[u64; GROUP]; 2], entries: &[Chunk]) -> [u64; GROUP] {
    let mut found = [0; GROUP];
    for Chunk([low, high, value, _]) in entries {
        for at in 0..GROUP {
            found[at] |= (!Mask::nonzero((lows[at] ^ low) | (highs[at] ^ high))).keep(*value);
        }
    }
    found
}
