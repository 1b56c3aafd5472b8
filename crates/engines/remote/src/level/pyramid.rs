//! Which levels there are, and when each is read.
//!
//! A level of `len` positions is read from `len / 2` positions after its end. Until then its
//! inputs are: the log for a top level, and else the two levels of half its length. Once in a
//! *cycle* those two go into the bottom level instead, which has room for every record.

use caligo_crypto::Digest;
use serde::{Deserialize, Serialize};

use super::Level;
use crate::{Position, Settings};

#[derive(Clone, Serialize, Deserialize)]
pub struct Pyramid {
    /// Those that are read or being built, oldest first.
    levels: Vec<Level>,
    cycle: u64,
}

impl Pyramid {
    pub fn new(settings: &Settings) -> Self {
        Self { levels: Vec::new(), cycle: settings.cycle(settings.blocks) }
    }

    /// Adds the levels that end at `end`, where the chain is `seed` and the capacity `blocks`.
    pub fn close_period(&mut self, settings: &Settings, end: Position, seed: Digest, blocks: u64) {
        // Those that die just now are the inputs of a merge that may be overdue.
        self.levels.retain(|level| level.dies >= end);
        let period = settings.period();
        let lens = std::iter::successors(Some(period), |len| Some(len * 2));
        for len in lens.take_while(|len| *len < self.cycle && end.is_multiple_of(*len)) {
            let (dies, partitions) = (end.next_multiple_of(2 * len) + len, (len / period) as u32);
            self.levels.push(Level {
                end,
                len,
                is_bottom: false,
                dies,
                room: len,
                partitions,
                seed,
            });
        }
        if !end.is_multiple_of(self.cycle) {
            return;
        }
        let (len, last) = (self.cycle, self.levels.iter().rfind(|level| level.is_bottom));
        // A cycle adds at most its length, so doubling keeps up with any growth.
        if settings.cycle(blocks) > len && end.is_multiple_of(2 * len) {
            self.cycle *= 2;
        }
        let dies = end + self.cycle + self.cycle / 2;
        let room = settings.record_ceiling(blocks).min(last.map_or(0, |last| last.room) + len);
        // This keeps a partition, and so a step's memory, to a few periods.
        let needed = (2 * (room + dies - end - len / 2)).div_ceil(7 * period).next_power_of_two();
        let partitions =
            (needed.max(2 * len / period) as u32).max(last.map_or(0, |last| last.partitions));
        self.levels.push(Level { end, len, is_bottom: true, dies, room, partitions, seed });
    }

    /// One level of each kind that an old vault builds, with the positions between two of a kind.
    pub fn steady_levels(settings: &Settings, blocks: u64) -> Vec<(Level, u64)> {
        let cycle = settings.cycle(blocks);
        let room = settings.record_ceiling(blocks);
        let last = Level {
            end: 0,
            len: cycle,
            is_bottom: true,
            dies: u64::MAX,
            room,
            partitions: 1,
            seed: [0; 32],
        };
        let made_at = |end| {
            let mut pyramid = Self { levels: vec![last], cycle };
            pyramid.close_period(settings, end, [0; 32], blocks);
            pyramid.levels.split_off(1)
        };
        let second = made_at(cycle);
        let first = second.iter().filter(|it| !it.is_bottom).filter_map(|it| made_at(it.len).pop());
        let every = |level: Level| (level, if level.is_bottom { cycle } else { 2 * level.len });
        first.chain(second.iter().copied()).map(every).collect()
    }

    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// Newest first.
    pub fn live_at(&self, position: Position) -> Vec<Level> {
        self.levels
            .iter()
            .rev()
            .filter(|level| (level.born()..level.dies).contains(&position))
            .copied()
            .collect()
    }

    pub fn inputs_of(&self, level: &Level) -> Vec<Level> {
        self.levels.iter().filter(|input| input.dies == level.born()).copied().collect()
    }

    /// The level of the period that was closed last.
    pub fn newest_top(&self) -> &Level {
        self.levels
            .iter()
            .max_by_key(|level| (level.end, std::cmp::Reverse(level.len)))
            .expect("a period was closed")
    }

    #[cfg(test)]
    pub fn fullest() -> Self {
        let most = u64::MAX;
        let level = Level {
            end: most,
            len: most,
            is_bottom: true,
            dies: most,
            room: most,
            partitions: u32::MAX,
            seed: [0; 32],
        };
        Self { levels: vec![level; 3 * 28], cycle: most }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_live_levels_and_the_log_hold_each_position_once_while_the_vault_grows() {
        let settings = Settings { blocks: 40, block_size: 4096, period: 8, index_step: 16 };
        let mut pyramid = Pyramid::new(&settings);
        for position in (4..40_000).step_by(4) {
            if position % 8 == 0 {
                let blocks = if position < 200 { 40 } else { 9000 };
                pyramid.close_period(&settings, position, [0; 32], blocks);
                assert_eq!(pyramid.newest_top().born(), position + 4);
            }
            let mut covered_from = settings.log_start(position);
            for level in pyramid.live_at(position) {
                assert_eq!(level.end, covered_from, "at {position}");
                covered_from = if level.is_bottom { 0 } else { level.end - level.len };
                assert!(level.shape(&settings).slots < 150);
                assert!(
                    pyramid.inputs_of(&level).iter().all(|it| it.partitions <= level.partitions)
                );
            }
            assert_eq!(covered_from, 0, "at {position}");
            assert!(pyramid.levels.len() as u32 <= 3 * (pyramid.cycle / 2).ilog2());
        }
        assert_eq!(pyramid.cycle, settings.cycle(9000));
    }
}
