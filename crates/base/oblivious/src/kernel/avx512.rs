//! The kernel for 512-bit vectors. A row's odd chunk goes to the 256-bit kernel.
//!
//! Masks stay among registers. A test reads the compiled code, to see that none has reached a load
//! or a store.

use std::arch::x86_64::{
    __m512i, _mm512_and_si512, _mm512_cmpeq_epi64_mask, _mm512_mask_cmpeq_epi64_mask,
    _mm512_mask_or_epi64, _mm512_set1_epi64, _mm512_setzero_si512, _mm512_xor_si512,
};

use bytemuck::cast;

use super::avx2;
use super::loops::shared_loops;
use crate::{Ahead, Chunk, Mask};

const VECTORS: usize = 4;
const GROUP: usize = 8 * VECTORS;

shared_loops!(#[target_feature(enable = "avx2,avx512f")]);

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn spread(word: u64) -> __m512i {
    _mm512_set1_epi64(word.cast_signed())
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn exchange(mask: __m512i, one: __m512i, other: __m512i) -> (__m512i, __m512i) {
    let difference = _mm512_and_si512(mask, _mm512_xor_si512(one, other));
    (_mm512_xor_si512(one, difference), _mm512_xor_si512(other, difference))
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn swap(mask: Mask, left: &mut [Chunk], right: &mut [Chunk]) {
    let ((left, odd_left), (right, odd_right)) =
        (left.as_chunks_mut::<2>(), right.as_chunks_mut::<2>());
    let wide = spread(mask.keep(u64::MAX));
    for (left, right) in left.iter_mut().zip(right) {
        let (one, other) = exchange(wide, cast(*left), cast(*right));
        (*left, *right) = (cast(one), cast(other));
    }
    avx2::swap(mask, odd_left, odd_right);
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn swap_four(masks: [Mask; 4], [a, b, c, d]: [&mut [Chunk]; 4]) {
    let ((a, odd_a), (b, odd_b)) = (a.as_chunks_mut::<2>(), b.as_chunks_mut::<2>());
    let ((c, odd_c), (d, odd_d)) = (c.as_chunks_mut::<2>(), d.as_chunks_mut::<2>());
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
    avx2::swap_four(masks, [odd_a, odd_b, odd_c, odd_d]);
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
pub fn copy(mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
    let ((to, odd_to), (from, odd_from)) = (to.as_chunks_mut::<2>(), from.as_chunks::<2>());
    let wide = spread(mask.keep(u64::MAX));
    for (to, from) in to.iter_mut().zip(from) {
        *to = cast(exchange(wide, cast(*to), cast(*from)).0);
    }
    avx2::copy(mask, odd_to, odd_from);
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn look_up_group(keys: [[u64; GROUP]; 2], entries: &[Chunk]) -> [u64; GROUP] {
    let [lows, highs]: [[__m512i; VECTORS]; 2] = cast(keys);
    let mut found = [_mm512_setzero_si512(); VECTORS];
    for Chunk([low, high, value, _]) in entries {
        let (low, high, value) = (spread(*low), spread(*high), spread(*value));
        for at in 0..VECTORS {
            let same_low = _mm512_cmpeq_epi64_mask(lows[at], low);
            let same = _mm512_mask_cmpeq_epi64_mask(same_low, highs[at], high);
            found[at] = _mm512_mask_or_epi64(found[at], same, found[at], value);
        }
    }
    cast(found)
}
