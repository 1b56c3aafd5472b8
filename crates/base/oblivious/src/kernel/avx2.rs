//! The kernel for 256-bit vectors.

use std::arch::x86_64::{
    __m256i, _mm256_and_si256, _mm256_cmpeq_epi64, _mm256_or_si256, _mm256_set1_epi64x,
    _mm256_setzero_si256, _mm256_xor_si256,
};

use bytemuck::cast;

use super::loops::shared_loops;
use crate::{Chunk, Mask};

/// As many as leave registers for an entry.
const VECTORS: usize = 3;
const LANES: usize = 4;

shared_loops!(#[target_feature(enable = "avx2")]);

#[inline]
#[target_feature(enable = "avx2")]
fn spread(word: u64) -> __m256i {
    _mm256_set1_epi64x(word.cast_signed())
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn swap(mask: Mask, left: &mut [Chunk], right: &mut [Chunk]) {
    let mask = spread(mask.keep(u64::MAX));
    for (left, right) in left.iter_mut().zip(right) {
        let (one, other) = (cast(*left), cast(*right));
        let difference = _mm256_and_si256(mask, _mm256_xor_si256(one, other));
        *left = cast(_mm256_xor_si256(one, difference));
        *right = cast(_mm256_xor_si256(other, difference));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn copy(mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
    let mask = spread(mask.keep(u64::MAX));
    for (to, from) in to.iter_mut().zip(from) {
        let difference = _mm256_and_si256(mask, _mm256_xor_si256(cast(*to), cast(*from)));
        *to = cast(_mm256_xor_si256(cast(*to), difference));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn look_up_group(needles: &[Chunk; VECTORS * LANES], entries: &[Chunk]) -> [u64; VECTORS * LANES] {
    let column = |word: usize| -> [__m256i; VECTORS] { cast(needles.map(|needle| needle.0[word])) };
    let (lows, highs, mut found) = (column(0), column(1), [_mm256_setzero_si256(); VECTORS]);
    for Chunk([low, high, value, _]) in entries {
        let (low, high, value) = (spread(*low), spread(*high), spread(*value));
        for at in 0..VECTORS {
            let same = _mm256_and_si256(
                _mm256_cmpeq_epi64(lows[at], low),
                _mm256_cmpeq_epi64(highs[at], high),
            );
            found[at] = _mm256_or_si256(found[at], _mm256_and_si256(same, value));
        }
    }
    cast(found)
}
