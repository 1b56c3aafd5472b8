//! A kernel proves itself on this processor before it is given anybody's data.

use super::{Kernel, Kind};
use crate::{Chunk, Mask};

const ROWS: usize = 72;

/// Few distinct words, so that keys often agree in one half or in both.
fn sample(len: usize, salt: u64) -> Vec<Chunk> {
    let words = [0, 1, 1 << 63, u64::MAX, 0x0123_4567_89ab_cdef];
    let mix = |at: usize| (at as u64 + salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let chunk = |at: usize| {
        Chunk([words[mix(at) as usize % 5], words[mix(at) as usize / 5 % 5], mix(at), !mix(at)])
    };
    (0..len).map(chunk).collect()
}

fn results(kernel: Kernel) -> Vec<Chunk> {
    let choice = |row: usize| Mask::from_bit(0x5a3c_96e1_7b48_d20f >> (row % 64));
    let mut results = Vec::new();
    for width in 1..=9 {
        let (mut left, mut right) = (sample(ROWS * width, 1), sample(ROWS * width, 1000));
        kernel.swap_rows((&mut left, &mut right), width, choice);
        for (levels, is_rising) in [(5, true), (6, false)] {
            kernel.swap_levels(&mut left[..width << levels], width, is_rising, |level, row| {
                choice(level as usize + row)
            });
        }
        for (row, (to, from)) in right.chunks_mut(width).zip(left.chunks(width)).enumerate() {
            kernel.copy(choice(row + 1), to, from);
        }
        let found = kernel.look_up(&left[..8 * width + 1], &right[..2 * width]);
        results
            .extend([left, right, found.iter().map(|word| Chunk([*word; 4])).collect()].concat());
    }
    results
}

pub fn agrees_with_portable(kernel: Kernel) -> bool {
    results(kernel) == results(Kernel(Kind::Portable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_that_runs_here_agrees_with_the_portable_one() {
        for kernel in Kernel::available() {
            assert!(agrees_with_portable(kernel), "{}", kernel.name());
        }
    }
}
