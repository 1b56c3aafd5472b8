//! The kernel for 256-bit vectors.

use std::arch::x86_64::{
    __m256i, _mm256_and_si256, _mm256_cmpeq_epi64, _mm256_or_si256, _mm256_set1_epi64x,
    _mm256_setzero_si256, _mm256_xor_si256,
};

use bytemuck::cast;

use super::loops::shared_loops;
use crate::{Ahead, Chunk, Mask};

/// As many as leave registers for an entry.
const VECTORS: usize = 3;
const GROUP: usize = 4 * VECTORS;

shared_loops!(#[target_feature(enable = "avx2")]);

#[inline]
#[target_feature(enable = "avx2")]
fn spread(word: u64) -> __m256i {
    _mm256_set1_epi64x(word.cast_signed())
}

#[inline]
#[target_feature(enable = "avx2")]
fn exchange(mask: __m256i, one: __m256i, other: __m256i) -> (__m256i, __m256i) {
    let difference = _mm256_and_si256(mask, _mm256_xor_si256(one, other));
    (_mm256_xor_si256(one, difference), _mm256_xor_si256(other, difference))
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn swap(mask: Mask, left: &mut [Chunk], right: &mut [Chunk]) {
    let wide = spread(mask.keep(u64::MAX));
    for (left, right) in left.iter_mut().zip(right) {
        let (one, other) = exchange(wide, cast(*left), cast(*right));
        (*left, *right) = (cast(one), cast(other));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn swap_four(masks: [Mask; 4], [a, b, c, d]: [&mut [Chunk]; 4]) {
    let [ab, cd, ac, bd] = [
        spread(masks[0].keep(u64::MAX)),
        spread(masks[1].keep(u64::MAX)),
        spread(masks[2].keep(u64::MAX)),
        spread(masks[3].keep(u64::MAX)),
    ];
    for (((a, b), c), d) in a.iter_mut().zip(b).zip(c).zip(d) {
        let ((first, second), (third, fourth)) =
            (exchange(ab, cast(*a), cast(*b)), exchange(cd, cast(*c), cast(*d)));
        let ((first, third), (second, fourth)) =
            (exchange(ac, first, third), exchange(bd, second, fourth));
        (*a, *b, *c, *d) = (cast(first), cast(second), cast(third), cast(fourth));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
pub fn copy(mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
    let wide = spread(mask.keep(u64::MAX));
    for (to, from) in to.iter_mut().zip(from) {
        *to = cast(exchange(wide, cast(*to), cast(*from)).0);
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn look_up_group(keys: [[u64; GROUP]; 2], entries: &[Chunk]) -> [u64; GROUP] {
    let [lows, highs]: [[__m256i; VECTORS]; 2] = cast(keys);
    let mut found = [_mm256_setzero_si256(); VECTORS];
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
