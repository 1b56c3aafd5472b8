//! What the kernels share. It is inlined into each, and so compiled for its features.

/// Defines `swap_rows` and `swap_level` from the module's own `swap`, and `look_up` from its
/// `look_up_group`.
macro_rules! shared_loops {
    ($(#[$features:meta])?) => {
        $(#[$features])?
        pub fn swap_rows(left: &mut [Chunk], right: &mut [Chunk], width: usize, choice: impl Fn(usize) -> Mask) {
            let (mut left, mut right, mut row) = (left, right, 0);
            while let Some((one, more_left)) = left.split_at_mut_checked(width)
                && let Some((other, more_right)) = right.split_at_mut_checked(width)
            {
                swap(choice(row), one, other);
                (left, right, row) = (more_left, more_right, row + 1);
            }
        }

        $(#[$features])?
        pub fn swap_level(mut rows: &mut [Chunk], width: usize, half: usize, choice: impl Fn(usize, usize) -> Mask) {
            let mut start = 0;
            while let Some((group, rest)) = rows.split_at_mut_checked(2 * half * width) {
                let (left, right) = group.split_at_mut(half * width);
                swap_rows(left, right, width, |row| choice(start, row));
                (rows, start) = (rest, start + 2 * half);
            }
        }

        $(#[$features])?
        pub fn look_up(needles: &[Chunk], entries: &[Chunk], found: &mut [u64]) {
            let ((groups, rest), (answers, last_answers)) = (needles.as_chunks(), found.as_chunks_mut());
            for (group, answer) in groups.iter().zip(answers) {
                *answer = look_up_group(group, entries);
            }
            if !rest.is_empty() {
                let group = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
                last_answers.copy_from_slice(&look_up_group(&group, entries)[..rest.len()]);
            }
        }
    };
}

pub(super) use shared_loops;
