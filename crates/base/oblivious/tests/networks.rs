//! The networks against plain sorting and filtering.

use caligo_oblivious::{Chunk, Compaction, Kernel, Mask, Rows, Sorting};
use caligo_testkit::{dice, noise};
use rand::RngExt;

/// Every small length, and some that are split among threads.
fn shapes() -> impl Iterator<Item = (usize, usize)> {
    (0..70).map(|len| (len, 1 + len % 4)).chain([(4096, 7), (9001, 1), (5000, 3), (5, 5000)])
}

fn random_rows(len: usize, width: usize) -> Rows {
    Rows::from_bytes(&noise(len as u64, len * width * 32), width).unwrap()
}

fn bag(rows: &Rows) -> Vec<Vec<[u64; 4]>> {
    let mut bag: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|it| it.0).collect()).collect();
    bag.sort();
    bag
}

#[test]
fn rows_follow_their_keys_there_and_back() {
    for (len, width) in shapes() {
        let (mut dice, mut rows) = (dice(len as u64), random_rows(len, width));
        for row in rows.iter_mut() {
            row[0] = Chunk([(); 4].map(|()| [0, 1, 1 << 63, u64::MAX][dice.random_range(0..4)]));
        }
        let (before, mut keys) = (rows.clone(), Vec::from_iter(rows.iter().map(|row| row[0])));
        let sorting = Sorting::of(&mut keys);
        assert!(keys.is_sorted_by_key(|key| key.0), "{len}");
        sorting.apply(rows.chunks_mut());
        assert!(rows.iter().map(|row| row[0]).eq(keys) && bag(&rows) == bag(&before), "{len}");
        sorting.undo(rows.chunks_mut());
        assert!(rows == before, "{len}");
    }
}

fn assert_compacts(
    rows: &mut Rows,
    marks: &[bool],
    apply: impl Fn(&Compaction, &mut Rows),
) -> Compaction {
    let before = rows.clone();
    let compaction: Compaction = marks.iter().map(|it| Mask::from_bit((*it).into())).collect();
    apply(&compaction, rows);
    let marked = before.iter().zip(marks).filter(|(_, mark)| **mark).map(|(row, _)| row);
    assert!(marked.eq(rows.iter().take(compaction.marked() as usize)), "{marks:?}");
    assert!(bag(rows) == bag(&before));
    compaction
}

#[test]
fn marked_rows_come_first_in_order_and_go_back() {
    for ((len, width), share) in
        shapes().flat_map(|it| [0.0, 0.1, 0.5, 1.0].map(|share| (it, share)))
    {
        let (mut dice, mut rows) = (dice(len as u64), random_rows(len, width));
        let marks: Vec<_> = (0..len).map(|_| dice.random_bool(share)).collect();
        assert_compacts(&mut rows, &marks, Compaction::apply).undo(&mut rows);
        assert!(rows == random_rows(len, width));
    }
}

#[test]
fn a_few_marked_rows_come_first_wherever_they_are() {
    let mut dice = dice(0);
    for most in [1, 2, 4, 32, 256].repeat(20) {
        let len = most * dice.random_range(1..9);
        let (mut marks, start) = (vec![false; len], dice.random_range(0..len));
        (0..most).for_each(|_| marks[dice.random_range(start..len)] = true);
        assert_compacts(&mut random_rows(len, 3), &marks, |it, rows| {
            it.apply_few(rows.chunks_mut(), most)
        });
    }
}

#[test]
fn a_look_up_needs_both_words_of_the_key() {
    let entries: Vec<_> = (1..50).map(|at| Chunk([at, at << 32, at + 100, 7])).collect();
    let needles: Vec<_> =
        (0..150).map(|at| Chunk([at / 3, (at / 3 + at % 3) << 32, 9, 9])).collect();
    let expected = |at: u64| if at.is_multiple_of(3) && at > 0 { at / 3 + 100 } else { 0 };
    for kernel in Kernel::available() {
        let found = kernel.look_up(&needles, &entries);
        assert_eq!(found, Vec::from_iter((0..150).map(expected)), "{}", kernel.name());
    }
}
