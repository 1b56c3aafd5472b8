//! A secret truth value.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

use crate::taint::{declassify, opaque};
use crate::{Chunk, Kernel};

/// All ones or all zeros. The compiler is not told so, or it would turn selections into branches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mask(u64);

impl Mask {
    /// True.
    pub const YES: Self = Self(u64::MAX);
    /// False.
    pub const NO: Self = Self(0);

    /// Whether the lowest bit of `word` is set.
    #[inline(always)]
    pub fn from_bit(word: u64) -> Self {
        Self(opaque((word & 1).wrapping_neg()))
    }

    /// Whether `word` is not zero.
    #[inline(always)]
    pub fn nonzero(word: u64) -> Self {
        Self::from_bit((word | word.wrapping_neg()) >> 63)
    }

    /// Whether the words are equal.
    #[inline(always)]
    pub fn equal(left: u64, right: u64) -> Self {
        !Self::nonzero(left ^ right)
    }

    /// Whether `left` is less than `right`.
    #[inline(always)]
    pub fn less(left: u64, right: u64) -> Self {
        Self::from_bit((u128::from(left).wrapping_sub(right.into()) >> 64) as u64)
    }

    /// `yes` if it is true, and else `no`.
    #[inline(always)]
    pub fn select(self, yes: u64, no: u64) -> u64 {
        no ^ self.keep(yes ^ no)
    }

    /// `word` if it is true, and else zero.
    #[inline(always)]
    pub fn keep(self, word: u64) -> u64 {
        self.0 & word
    }

    /// One or zero.
    #[inline(always)]
    pub fn count(self) -> u64 {
        self.keep(1)
    }

    /// If it is true, copies `from` over `to`. Either way, all of both is read, and `to` is written.
    #[inline]
    pub fn copy(self, to: &mut [Chunk], from: &[Chunk]) {
        Kernel::chosen().copy(self, to, from);
    }

    /// If it is true, fills `row` with zeros.
    #[inline]
    pub fn clear(self, row: &mut [Chunk]) {
        row.iter_mut().flat_map(|chunk| &mut chunk.0).for_each(|word| *word &= !self.0);
    }

    /// Makes the value public. The caller says why it may be.
    pub fn declassify(self) -> bool {
        let mut word = [self.0];
        declassify(&word);
        // The copy in memory, not one that is still in a register.
        std::hint::black_box(&mut word)[0] != 0
    }
}

impl Not for Mask {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

impl BitAnd for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAndAssign for Mask {
    #[inline(always)]
    fn bitand_assign(&mut self, other: Self) {
        self.0 &= other.0;
    }
}

impl BitOrAssign for Mask {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comparisons_hold_at_the_edges() {
        let edges = [0, 1, 2, (1 << 63) - 1, 1 << 63, (1 << 63) + 1, u64::MAX - 1, u64::MAX];
        for (left, right) in edges.iter().flat_map(|left| edges.map(|right| (*left, right))) {
            assert_eq!(Mask::equal(left, right).declassify(), left == right);
            assert_eq!(Mask::less(left, right).select(left, right), left.min(right));
            assert_eq!(Mask::less(left, right).count(), u64::from(left < right));
        }
    }
}
