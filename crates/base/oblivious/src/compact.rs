//! Moves marked rows to the front, in order, with n/2 log n swaps. The network is that of "Fast
//! Fully Oblivious Compaction and Shuffling" by Sasy, Johnson and Goldberg.
//!
//! A marked row's *rank* is the number of marks before it. In a *butterfly* of 2^k rows, level j
//! gives a row's position bit j of its rank, and no two marked rows ever want the same place.

use crate::{Chunk, Kernel, Mask, PARALLEL_CHUNKS, Rows, join};

/// A choice of rows. The others are moved out of the way, in no useful order.
pub struct Compaction {
    /// The marks before each row, and last all of them.
    ranks: Vec<u32>,
}

impl FromIterator<Mask> for Compaction {
    fn from_iter<I: IntoIterator<Item = Mask>>(marks: I) -> Self {
        let mut rank = 0u32;
        let count = |mark: Mask| {
            rank = rank.wrapping_add(mark.count() as u32);
            rank
        };
        Self { ranks: std::iter::once(0).chain(marks.into_iter().map(count)).collect() }
    }
}

impl Compaction {
    /// How many rows are marked. It is secret.
    pub fn marked(&self) -> u64 {
        self.ranks[self.ranks.len() - 1].into()
    }

    /// Moves the marked rows to the front.
    pub fn apply(&self, rows: &mut Rows) {
        self.network(rows, false).compact(rows.chunks_mut(), &self.ranks);
    }

    /// Moves the first rows to where the marks are.
    pub fn undo(&self, rows: &mut Rows) {
        self.network(rows, true).compact(rows.chunks_mut(), &self.ranks);
    }

    /// Like [`apply`](Self::apply), in one sweep that stays in the cache, if no more than `most`
    /// rows are marked. That is a power of two which divides the number of rows.
    pub fn apply_few(&self, rows: &mut [Chunk], most: usize) {
        let len = self.ranks.len() - 1;
        assert!(
            most.is_power_of_two() && len.is_multiple_of(most) && rows.len().is_multiple_of(len)
        );
        let network =
            Network { kernel: Kernel::chosen(), width: rows.len() / len, is_backwards: false };
        let mut blocks = rows.chunks_exact_mut(most * network.width);
        let Some(front) = blocks.next() else { return };
        network.butterfly(front, &self.ranks[..most], 0);
        for (block, start) in blocks.zip((most..).step_by(most)) {
            network.butterfly(block, &self.ranks[start..start + most], 0);
            let (first, end) = (self.ranks[start], self.ranks[start + most]);
            let is_marked = |row: usize| {
                Mask::less((row as u32).wrapping_sub(first).into(), end.wrapping_sub(first).into())
            };
            network.kernel.swap_rows((front, block), network.width, is_marked);
        }
    }

    fn network(&self, rows: &Rows, is_backwards: bool) -> Network {
        assert_eq!(rows.len() + 1, self.ranks.len());
        Network { kernel: Kernel::chosen(), width: rows.width(), is_backwards }
    }
}

#[derive(Clone, Copy)]
struct Network {
    kernel: Kernel,
    width: usize,
    is_backwards: bool,
}

impl Network {
    /// The last 2^k rows are a butterfly, shifted so that the first rows can take what they lack from its end.
    fn compact(self, rows: &mut [Chunk], ranks: &[u32]) {
        let (len, chunks) = (ranks.len() - 1, rows.len());
        if len < 2 {
            return;
        }
        let rest = len - (1 << len.ilog2());
        let fill_up = |rows: &mut [Chunk]| {
            let halves = rows.split_at_mut((len - rest) * self.width);
            self.kernel
                .swap_rows(halves, self.width, |row| !Mask::less(row as u64, ranks[rest].into()));
        };
        if self.is_backwards {
            fill_up(rows);
        }
        let (left, right) = rows.split_at_mut(rest * self.width);
        join(
            chunks,
            || self.compact(left, &ranks[..=rest]),
            || self.butterfly(right, &ranks[rest..len], rest as u32),
        );
        if !self.is_backwards {
            fill_up(rows);
        }
    }

    /// Sends the marked row of rank r to position r - `shift`, round the end if need be.
    fn butterfly(self, rows: &mut [Chunk], ranks: &[u32], shift: u32) {
        let (len, chunks) = (ranks.len(), rows.len());
        if len < 2 {
            return;
        }
        // Of the ranks that may stand in a column, the left half has the last before the middle.
        let choice = |level: u32, row: usize| {
            let (middle, column) = ((row >> level | 1) << level, row & !(usize::MAX << level));
            Mask::from_bit((ranks[middle].wrapping_sub(shift + 1 + column as u32) >> level).into())
        };
        if chunks < PARALLEL_CHUNKS {
            return self.kernel.swap_levels(rows, self.width, !self.is_backwards, choice);
        }
        let (left, right) = rows.split_at_mut(chunks / 2);
        let last_level = |row| choice(len.ilog2() - 1, row);
        if self.is_backwards {
            self.kernel.swap_rows((left, right), self.width, last_level);
        }
        join(
            chunks,
            || self.butterfly(left, &ranks[..len / 2], shift),
            || self.butterfly(right, &ranks[len / 2..], shift),
        );
        if !self.is_backwards {
            self.kernel.swap_rows((left, right), self.width, last_level);
        }
    }
}
