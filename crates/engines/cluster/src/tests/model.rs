//! An epoch does what a map would do with its requests, one after another.

use std::collections::{HashMap, HashSet};

use caligo_records::Version;
use caligo_testkit::{Dice, dice, seeds};
use rand::RngExt;

use super::rig::{Op, Rig, SMALL, WIDE, number};
use crate::{Reply, Settings};

#[derive(Default)]
struct Model {
    map: HashMap<u64, (Version, u64)>,
    versions: HashSet<Version>,
    stale: HashMap<u64, Version>,
}

impl Model {
    fn command(&self, dice: &mut Dice, keys: u64) -> Vec<Op> {
        let (kind, len) = (dice.random_range(0..10), if dice.random_ratio(1, 8) { 3 } else { 1 });
        let op = |_| {
            let key = dice.random_range(0..keys);
            match kind {
                0..3 => Op::Get(key),
                3..5 => Op::Set(key, dice.random()),
                5 => Op::Del(key),
                6 => Op::Swap(key, None, dice.random()),
                7 => Op::Swap(key, self.stale.get(&key).copied(), dice.random()),
                _ => Op::Swap(key, self.map.get(&key).map(|it| it.0), dice.random()),
            }
        };
        (0..len).map(op).collect()
    }

    fn follow(&mut self, op: Op, reply: &Reply) {
        let Reply::Done { existed, version, value } = reply else { panic!("{op:?}: {reply:?}") };
        let ((before, old), is_read) =
            (self.map.get(&op.key()).copied().unzip(), matches!(op, Op::Get(_)));
        assert_eq!((*existed, number(value)), (old.is_some(), old.filter(|_| is_read)), "{op:?}");
        assert!(!is_read || *version == before, "{op:?}");
        let written = version.filter(|_| !is_read);
        let new = match op {
            Op::Set(_, value) => Some(value),
            Op::Swap(_, expected, value) => Some(value).filter(|_| expected == before),
            Op::Get(_) | Op::Del(_) => None,
        };
        assert_eq!(written.is_some(), new.is_some(), "{op:?}");
        if new.is_some() || matches!(op, Op::Del(_)) {
            self.stale.extend(self.map.remove(&op.key()).map(|it| (op.key(), it.0)));
        }
        if let Some((version, value)) = written.zip(new) {
            assert!(self.versions.insert(version), "a version came back");
            self.map.insert(op.key(), (version, value));
        }
    }
}

/// Returns how many commands found no room.
fn follow_random_epochs(settings: Settings, seed: u64, keys: u64, most_commands: usize) -> usize {
    let (rig, mut dice, mut model, mut refusals) =
        (Rig::new(settings), dice(seed), Model::default(), 0);
    let (balancer, limit) = (rig.start(), settings.key_limit() as usize);
    for _ in 0..40 {
        let commands: Vec<_> = (0..dice.random_range(1..=most_commands))
            .map(|_| model.command(&mut dice, keys))
            .collect();
        let (replies, count) = rig.run_commands(&balancer, None, &commands).unwrap();
        let (mut replies, mut has_been_full) = (&replies[..], false);
        for command in &commands {
            let own = replies.split_off(..command.len()).unwrap();
            if own.contains(&Reply::Full) {
                let new: HashSet<_> = command
                    .iter()
                    .map(|op| op.key())
                    .filter(|key| !model.map.contains_key(key))
                    .collect();
                has_been_full |= model.map.len() + new.len() > limit;
                assert!(has_been_full && own.iter().all(|it| *it == Reply::Full), "seed {seed}");
                assert!(matches!(command[0], Op::Set(..) | Op::Swap(..)));
                refusals += 1;
            } else {
                command.iter().zip(own).for_each(|(op, reply)| model.follow(*op, reply));
            }
            assert!(model.map.len() <= limit, "seed {seed}");
        }
        assert_eq!(count, model.map.len() as u64, "seed {seed}");
    }
    refusals
}

#[test]
fn requests_for_a_few_keys_take_effect_in_order() {
    for seed in seeds(4) {
        assert_eq!(follow_random_epochs(SMALL, seed, 2 + seed % 4 * 10, 40), 0);
    }
}

#[test]
fn large_batches_find_their_shards_and_segments() {
    for seed in seeds(1) {
        assert_eq!(follow_random_epochs(WIDE, seed, 6000, 1400), 0);
        assert_eq!(follow_random_epochs(Settings { blocks: 1500, ..SMALL }, seed, 1500, 1400), 0);
    }
}

#[test]
fn only_the_count_of_all_keys_refuses_a_new_one() {
    for (seed, shards) in seeds(4).zip([1, 4].into_iter().cycle()) {
        assert!(follow_random_epochs(Settings { shards, ..SMALL }, seed, 200, 150) > 50);
    }
}

#[test]
fn a_full_store_still_overwrites_and_a_deletion_makes_room_at_once() {
    let rig = Rig::new(WIDE);
    let balancer = rig.start();
    for first in (0..20_000).step_by(2000) {
        assert!(
            !rig.run(&balancer, (first..first + 2000).map(|key| Op::Set(key, key)))
                .unwrap()
                .contains(&Reply::Full)
        );
    }
    let is_full = |ops: &[Op]| {
        Vec::from_iter(
            rig.run(&balancer, ops.to_vec()).unwrap().iter().map(|it| *it == Reply::Full),
        )
    };
    assert_eq!(
        is_full(&[Op::Set(20_000, 1), Op::Set(0, 9), Op::Swap(1, None, 9)]),
        [true, false, false]
    );
    assert_eq!(
        is_full(&[Op::Del(2), Op::Set(20_000, 1), Op::Set(20_001, 1)]),
        [false, false, true]
    );
    assert_eq!(rig.values(&balancer, 0..4).unwrap(), [Some(9), Some(1), None, Some(3)]);
    assert_eq!(rig.values(&rig.start(), 19_999..20_002).unwrap(), [Some(19_999), Some(1), None]);
}
