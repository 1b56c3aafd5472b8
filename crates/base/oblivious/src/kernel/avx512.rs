//! The kernel for 512-bit vectors. A row's odd chunk goes to the 256-bit kernel.
//!
//! It uses no mask register, so that the compiler has none to fold into a load or a store.

use std::arch::x86_64::{
    __m512i, _mm512_and_si512, _mm512_andnot_si512, _mm512_or_si512, _mm512_set1_epi64,
    _mm512_setzero_si512, _mm512_srai_epi64, _mm512_sub_epi64, _mm512_xor_si512,
};

use bytemuck::cast;

use super::avx2;
use super::loops::shared_loops;
use crate::{Chunk, Mask};

const VECTORS: usize = 4;
const LANES: usize = 8;

shared_loops!(#[target_feature(enable = "avx2,avx512f")]);

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn spread(word: u64) -> __m512i {
    _mm512_set1_epi64(word.cast_signed())
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn swap(mask: Mask, left: &mut [Chunk], right: &mut [Chunk]) {
    let ((left, odd_left), (right, odd_right)) =
        (left.as_chunks_mut::<2>(), right.as_chunks_mut::<2>());
    let wide = spread(mask.keep(u64::MAX));
    for (left, right) in left.iter_mut().zip(right) {
        let (one, other) = (cast(*left), cast(*right));
        let difference = _mm512_and_si512(wide, _mm512_xor_si512(one, other));
        *left = cast(_mm512_xor_si512(one, difference));
        *right = cast(_mm512_xor_si512(other, difference));
    }
    avx2::swap(mask, odd_left, odd_right);
}

#[target_feature(enable = "avx2,avx512f")]
pub fn copy(mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
    let ((to, odd_to), (from, odd_from)) = (to.as_chunks_mut::<2>(), from.as_chunks::<2>());
    let wide = spread(mask.keep(u64::MAX));
    for (to, from) in to.iter_mut().zip(from) {
        let difference = _mm512_and_si512(wide, _mm512_xor_si512(cast(*to), cast(*from)));
        *to = cast(_mm512_xor_si512(cast(*to), difference));
    }
    avx2::copy(mask, odd_to, odd_from);
}

#[inline]
#[target_feature(enable = "avx2,avx512f")]
fn look_up_group(needles: &[Chunk; VECTORS * LANES], entries: &[Chunk]) -> [u64; VECTORS * LANES] {
    let column = |word: usize| -> [__m512i; VECTORS] { cast(needles.map(|needle| needle.0[word])) };
    let (lows, highs, mut found) = (column(0), column(1), [_mm512_setzero_si512(); VECTORS]);
    let one = spread(crate::taint::opaque(1));
    for Chunk([low, high, value, _]) in entries {
        let (low, high, value) = (spread(*low), spread(*high), spread(*value));
        for at in 0..VECTORS {
            let difference =
                _mm512_or_si512(_mm512_xor_si512(lows[at], low), _mm512_xor_si512(highs[at], high));
            // Subtracting one sets a clear top bit only in zero.
            let same = _mm512_srai_epi64::<63>(_mm512_andnot_si512(
                difference,
                _mm512_sub_epi64(difference, one),
            ));
            found[at] = _mm512_or_si512(found[at], _mm512_and_si512(same, value));
        }
    }
    cast(found)
}
