//! Which levels there are, and where. All of it follows from the count of evictions.
//!
//! Evictions go round the partitions in turn. Each builds one level, which takes its number.

use crate::Settings;
use crate::settings::BATCH;

/// 0 or 1.
pub type Side = usize;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub partitions: u64,
    cycle: u64,
    top_room: u64,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Self {
        Self {
            partitions: settings.partitions(),
            cycle: settings.cycle(),
            top_room: settings.top_room(),
        }
    }

    pub fn partition(&self, level: u64) -> u64 {
        level % self.partitions
    }

    /// Partitions start at different times, so that their large shuffles do not coincide.
    fn time(&self, level: u64) -> u64 {
        level / self.partitions + 1 + self.partition(level) * self.cycle / self.partitions
    }

    /// For how many of its partition's evictions a level lasts. A top level lasts a cycle.
    fn span(&self, level: u64) -> u64 {
        self.cycle.min(1 << self.time(level).trailing_zeros())
    }

    fn is_top(&self, level: u64) -> bool {
        self.span(level) == self.cycle
    }

    /// The level that it is shuffled into.
    pub fn successor(&self, level: u64) -> u64 {
        level + self.span(level) * self.partitions
    }

    /// The opposite of its successor's. So the inputs of a shuffle are all on one side.
    pub fn side(&self, level: u64) -> Side {
        if self.is_top(level) {
            ((self.time(level) / self.cycle + self.partition(level)) % 2) as Side
        } else {
            1 - self.side(self.successor(level))
        }
    }

    pub fn inputs(&self, level: u64) -> Vec<u64> {
        let count = self.span(level).ilog2() + u32::from(self.is_top(level));
        (0..count).filter_map(|height| level.checked_sub(self.partitions << height)).collect()
    }

    /// The most records that it can hold.
    pub fn room(&self, level: u64) -> usize {
        let most = if self.is_top(level) { self.top_room } else { BATCH * self.span(level) };
        most.min(BATCH * (level / self.partitions + 1)) as usize
    }

    /// How many of its slots may be read one by one.
    pub fn spare(&self, level: u64) -> usize {
        (BATCH * self.span(level)) as usize
    }

    pub fn slots(&self, level: u64) -> usize {
        self.room(level) + self.spare(level)
    }

    /// A partition's levels after so many `evictions`, newest first.
    pub fn live(&self, partition: u64, evictions: u64) -> impl Iterator<Item = u64> + use<> {
        let newest = evictions
            .checked_sub(partition + 1)
            .map(|since| partition + since - since % self.partitions);
        let schedule = *self;
        std::iter::successors(newest, move |level| {
            level
                .checked_sub(schedule.span(*level) * schedule.partitions)
                .filter(|_| !schedule.is_top(*level))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Wishes;

    #[test]
    fn each_shuffle_takes_live_levels_of_one_side_and_they_fit_its_output() {
        for blocks in [16, 300, 5000] {
            let wishes = Wishes { capacity: Some(blocks * 4096), block_size: Some(4096) };
            let schedule = Schedule::new(&Settings::choose(&wishes).unwrap());
            let mut live = BTreeSet::new();
            for level in 0..blocks * 2 {
                let mut taken = BATCH as usize;
                for input in schedule.inputs(level) {
                    assert!(live.remove(&input) && schedule.successor(input) == level);
                    assert_ne!(schedule.side(input), schedule.side(level));
                    taken += schedule.room(input);
                }
                assert!(taken <= schedule.slots(level));
                assert!(taken == schedule.room(level) || schedule.is_top(level));
                live.insert(level);
                let listed = (0..schedule.partitions).flat_map(|it| schedule.live(it, level + 1));
                assert_eq!(listed.collect::<BTreeSet<_>>(), live);
            }
        }
    }
}
