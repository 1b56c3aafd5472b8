//! Each position of a level's life has a dummy of its own, in a pseudorandom partition.

use std::ops::Range;

use super::Layout;
use crate::Position;
use crate::cell::scale;

const WORDS_AT_ONCE: u64 = 4096;

/// Counts how many dummies each partition has given out, up to some position.
pub struct Dummies {
    /// How many positions of the level's life are counted.
    counted: u64,
    taken: Vec<u32>,
}

fn for_each_partition(layout: &Layout, ages: Range<u64>, mut visit: impl FnMut(usize)) {
    for first in ages.clone().step_by(WORDS_AT_ONCE as usize) {
        let mut words = vec![0; 4 * WORDS_AT_ONCE.min(ages.end - first) as usize];
        layout.keys.dummy_words(first, &mut words);
        for word in words.as_chunks().0 {
            visit(scale(u32::from_be_bytes(*word), layout.level.partitions) as usize);
        }
    }
}

impl Dummies {
    pub fn new(layout: &Layout) -> Self {
        Self { counted: 0, taken: vec![0; layout.level.partitions as usize] }
    }

    fn count_to(&mut self, layout: &Layout, age: u64) {
        for_each_partition(layout, self.counted..age, |partition| self.taken[partition] += 1);
        for_each_partition(layout, age..self.counted, |partition| self.taken[partition] -= 1);
        self.counted = age;
    }

    /// For each of `positions`, its partition and how many earlier positions have the same.
    pub fn of(&mut self, layout: &Layout, positions: Range<Position>) -> Vec<(u32, u32)> {
        let ages = positions.start - layout.level.born()..positions.end - layout.level.born();
        self.count_to(layout, ages.start);
        let mut dummies = Vec::new();
        for_each_partition(layout, ages.clone(), |partition| {
            dummies.push((partition as u32, self.taken[partition]));
            self.taken[partition] += 1;
        });
        self.counted = ages.end;
        dummies
    }

    /// How many each partition needs in all.
    pub fn totals(layout: &Layout) -> Vec<u32> {
        let mut dummies = Self::new(layout);
        dummies.count_to(layout, layout.level.lifetime());
        dummies.taken
    }
}
