//! What the kernels share. The macro is expanded in each, and so compiled for its features.

use crate::Chunk;

// These two are kept out of the kernels, where a loop of unknown length would get masked accesses.

#[inline(never)]
pub fn columns<const GROUP: usize>(needles: &[Chunk]) -> [[u64; GROUP]; 2] {
    let mut keys = [[0; GROUP]; 2];
    for (at, Chunk([low, high, ..])) in needles.iter().enumerate() {
        (keys[0][at], keys[1][at]) = (*low, *high);
    }
    keys
}

#[inline(never)]
pub fn join(found: &mut [u64], more: &[u64]) {
    found.iter_mut().zip(more).for_each(|(found, word)| *found |= word);
}

/// Defines a kernel's loops from the module's own `swap`, `swap_four` and `look_up_group`.
macro_rules! shared_loops {
    ($(#[$features:meta])?) => {
        $(#[$features])?
        pub fn swap_rows(
            mut left: &mut [Chunk],
            mut right: &mut [Chunk],
            width: usize,
            choice: impl Fn(usize) -> Mask,
        ) {
            let mut row = 0;
            while let (Some(one), Some(other)) =
                (left.split_off_mut(..width), right.split_off_mut(..width))
            {
                swap(choice(row), one, other);
                row += 1;
            }
        }

        /// Two levels at a time, which halves the loads and stores.
        $(#[$features])?
        pub fn swap_levels(
            rows: &mut [Chunk],
            width: usize,
            is_rising: bool,
            choice: impl Fn(u32, usize) -> Mask,
        ) {
            let levels = (rows.len() / width).ilog2();
            let level_at = |step: u32| if is_rising { step } else { levels - 1 - step };
            for step in (1..levels).step_by(2) {
                let (first, second) = (level_at(step - 1), level_at(step));
                let (quarter, mut rest, mut row) = (1 << first.min(second), &mut *rows, 0);
                while let Some(group) = rest.split_off_mut(..4 * quarter * width) {
                    let (low, high) = group.split_at_mut(2 * quarter * width);
                    let (mut a, b) = low.split_at_mut(quarter * width);
                    let (c, mut d) = high.split_at_mut(quarter * width);
                    let (mut b, mut c) = if is_rising { (b, c) } else { (c, b) };
                    while let [Some(a), Some(b), Some(c), Some(d)] = [
                        a.split_off_mut(..width),
                        b.split_off_mut(..width),
                        c.split_off_mut(..width),
                        d.split_off_mut(..width),
                    ] {
                        let masks = [
                            choice(first, row),
                            choice(first, row + (1 << second)),
                            choice(second, row),
                            choice(second, row + (1 << first)),
                        ];
                        swap_four(masks, [a, b, c, d]);
                        row += 1;
                    }
                    row += 3 * quarter;
                }
            }
            if levels % 2 == 1 {
                let level = level_at(levels - 1);
                for (number, group) in rows.chunks_exact_mut(width << (level + 1)).enumerate() {
                    let (left, right) = group.split_at_mut(width << level);
                    swap_rows(left, right, width, |at| choice(level, (number << (level + 1)) + at));
                }
            }
        }

        $(#[$features])?
        pub fn look_up(needles: &[Chunk], entries: &[Chunk], found: &mut [u64], ahead: Ahead<'_>) {
            let mut shares = ahead.shares(needles.len().div_ceil(GROUP));
            for (needles, found) in needles.chunks(GROUP).zip(found.chunks_mut(GROUP)) {
                shares.fetch_next();
                super::loops::join(found, &look_up_group(super::loops::columns(needles), entries));
            }
        }
    };
}

pub(super) use shared_loops;
