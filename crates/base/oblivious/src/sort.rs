//! Batcher's bitonic sort, for any length. Keys are sorted once, and rows follow them either way.

use crate::{Chunk, Kernel, Mask, PARALLEL_CHUNKS, join};

/// The swaps that sorted some keys.
///
/// Each merge has a word for each of its rows. Bit k says whether that row changed places with the
/// one 2^k after it. A merge's words are followed by those of its two halves.
pub struct Sorting {
    len: usize,
    choices: Vec<u32>,
}

fn depth(len: usize) -> usize {
    len.next_power_of_two().ilog2() as usize
}

/// The greatest power of two below `len`, as an exponent.
fn level(len: usize) -> u32 {
    (len - 1).ilog2()
}

impl Sorting {
    /// Sorts `keys` by their words, the first foremost.
    pub fn of(keys: &mut [Chunk]) -> Self {
        let mut choices = vec![0; keys.len() * depth(keys.len())];
        sort(keys, &mut choices, Mask::YES);
        Self { len: keys.len(), choices }
    }

    /// Moves each row to where its key went. There is one row for each key, all of one width.
    pub fn apply(&self, rows: &mut [Chunk]) {
        self.replay(rows, false);
    }

    /// Moves each row back to where its key came from.
    pub fn undo(&self, rows: &mut [Chunk]) {
        self.replay(rows, true);
    }

    fn replay(&self, rows: &mut [Chunk], is_backwards: bool) {
        assert!(rows.len().is_multiple_of(self.len));
        let width = rows.len() / self.len.max(1);
        Replay { kernel: Kernel::chosen(), width, is_backwards }.sort(
            rows,
            self.len,
            &self.choices,
        );
    }
}

fn sort(keys: &mut [Chunk], choices: &mut [u32], is_rising: Mask) {
    let len = keys.len();
    if len < 2 {
        return;
    }
    let (own, below) = choices.split_at_mut(len);
    let (left_choices, right_choices) = below.split_at_mut(len / 2 * depth(len / 2));
    let (left, right) = keys.split_at_mut(len / 2);
    join(
        8 * len,
        || sort(left, left_choices, !is_rising),
        || sort(right, right_choices, is_rising),
    );
    merge(keys, own, is_rising);
}

#[inline(always)]
fn order(
    left: &mut [Chunk],
    right: &mut [Chunk],
    choices: &mut [u32],
    level: u32,
    is_rising: Mask,
) {
    for ((Chunk(one), Chunk(other)), choice) in left.iter_mut().zip(right).zip(choices) {
        let borrow =
            (0..4).rev().fold(false, |borrow, at| other[at].borrowing_sub(one[at], borrow).1);
        let swaps = Mask::from_bit(u64::from(borrow) ^ (!is_rising).count());
        for (one, other) in one.iter_mut().zip(other) {
            let difference = swaps.keep(*one ^ *other);
            (*one, *other) = (*one ^ difference, *other ^ difference);
        }
        *choice |= swaps.keep(1 << level) as u32;
    }
}

fn merge(keys: &mut [Chunk], choices: &mut [u32], is_rising: Mask) {
    let len = keys.len();
    if len < 2 {
        return;
    }
    if len.is_power_of_two() && len < PARALLEL_CHUNKS {
        for level in (0..len.ilog2()).rev() {
            for (group, choices) in keys.chunks_mut(2 << level).zip(choices.chunks_mut(2 << level))
            {
                let (left, right) = group.split_at_mut(1 << level);
                order(left, right, choices, level, is_rising);
            }
        }
        return;
    }
    let (left, right) = keys.split_at_mut(1 << level(len));
    let (left_choices, right_choices) = choices.split_at_mut(left.len());
    order(left, right, left_choices, level(len), is_rising);
    join(len, || merge(left, left_choices, is_rising), || merge(right, right_choices, is_rising));
}

#[derive(Clone, Copy)]
struct Replay {
    kernel: Kernel,
    width: usize,
    is_backwards: bool,
}

impl Replay {
    fn sort(self, rows: &mut [Chunk], len: usize, choices: &[u32]) {
        if len < 2 {
            return;
        }
        let (own, below) = choices.split_at(len);
        let (left_choices, right_choices) = below.split_at(len / 2 * depth(len / 2));
        if self.is_backwards {
            self.merge(rows, own);
        }
        let (left, right) = rows.split_at_mut(len / 2 * self.width);
        join(
            4 * len * self.width,
            || self.sort(left, len / 2, left_choices),
            || self.sort(right, len - len / 2, right_choices),
        );
        if !self.is_backwards {
            self.merge(rows, own);
        }
    }

    fn merge(self, rows: &mut [Chunk], choices: &[u32]) {
        let (len, chunks) = (choices.len(), rows.len());
        if len < 2 {
            return;
        }
        let choice = |row: usize, level: u32| Mask::from_bit((choices[row] >> level).into());
        if len.is_power_of_two() && chunks < PARALLEL_CHUNKS {
            return self
                .kernel
                .swap_levels(rows, self.width, self.is_backwards, |level, row| choice(row, level));
        }
        let (level, half) = (level(len), 1 << level(len));
        let (left, right) = rows.split_at_mut(half * self.width);
        if !self.is_backwards {
            self.kernel.swap_rows((left, right), self.width, |row| choice(row, level));
        }
        join(chunks, || self.merge(left, &choices[..half]), || self.merge(right, &choices[half..]));
        if self.is_backwards {
            self.kernel.swap_rows((left, right), self.width, |row| choice(row, level));
        }
    }
}
