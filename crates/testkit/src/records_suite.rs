//! What every engine must do. Engines give it a small vault: a few MiB at most.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use caligo_records::{NewRecord, RecordId, Records, Swap, Version};
use caligo_report::ErrorKind;
use rand::RngExt;

use crate::{dice, noise};

/// An engine under test, and the accidents that can befall it.
pub trait Subject {
    /// The open engine.
    fn records(&self) -> &dyn Records;
    /// Stops the engine without warning, and opens it again on the same device.
    fn crash(&mut self);
    /// Opens the vault for writing on a new device, with nothing from the old one.
    fn lose_device(&mut self);
}

/// Runs the whole suite, each part on a `new` empty vault.
pub fn run<S: Subject>(new: impl Fn() -> S) {
    values_of_every_length_come_back(new().records());
    a_batch_applies_in_order(new().records());
    a_value_over_a_block_is_refused(new().records());
    swap_needs_the_current_version(new().records());
    racing_swaps_lose_no_update(new().records());
    a_full_vault_refuses_at_once_and_still_deletes(&mut new());
    usage_follows_the_stated_costs(new().records());
    for seed in 0..3 {
        random_calls_match_a_map(&mut new(), seed);
    }
}

/// An id that is fixed by `number`.
pub fn id(number: u64) -> RecordId {
    RecordId(noise(number, 32).try_into().expect("32 bytes"))
}

/// An ordinary record.
pub fn record(number: u64, value: impl Into<Vec<u8>>) -> NewRecord {
    NewRecord { id: id(number), value: value.into(), vital: false }
}

/// The value of one record.
pub fn value_of(records: &dyn Records, number: u64) -> Option<Vec<u8>> {
    records.get(&[id(number)]).unwrap().remove(0).map(|record| record.value)
}

fn version_of(records: &dyn Records, number: u64) -> Option<Version> {
    records.get(&[id(number)]).unwrap().remove(0).map(|record| record.version)
}

fn values_of_every_length_come_back(records: &dyn Records) {
    let block = u64::from(records.limits().block_size);
    let lengths = [0, 1, block / 2, block - 1, block];
    records
        .put(lengths.iter().map(|len| record(*len, noise(*len, *len as usize))).collect())
        .unwrap();
    for _ in 0..2 {
        for len in lengths {
            assert_eq!(value_of(records, len), Some(noise(len, len as usize)));
        }
        assert_eq!(records.get(&[id(2), id(1), id(1)]).unwrap().iter().flatten().count(), 2);
        assert_eq!(records.get(&[]).unwrap(), []);
        records.publish().unwrap();
        records.cover().unwrap();
    }
}

fn a_batch_applies_in_order(records: &dyn Records) {
    records.put(vec![record(1, "old"), record(2, "gone"), record(1, "new")]).unwrap();
    records.delete(&[id(2), id(3), id(2)]).unwrap();
    assert_eq!(value_of(records, 1), Some("new".into()));
    assert_eq!(value_of(records, 2), None);
}

fn a_value_over_a_block_is_refused(records: &dyn Records) {
    let long = vec![0; records.limits().block_size as usize + 1];
    let refusal = records.put(vec![record(1, "fits"), record(2, long.clone())]).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TooLarge);
    assert_eq!(records.swap(id(1), None, long).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(value_of(records, 1), None);
}

fn swap_needs_the_current_version(records: &dyn Records) {
    let mut versions = BTreeSet::new();
    for _ in 0..3 {
        let Swap::Won(first) = records.swap(id(1), None, "a".into()).unwrap() else { panic!() };
        assert_eq!(version_of(records, 1), Some(first));
        assert_eq!(records.swap(id(1), None, "b".into()).unwrap(), Swap::Lost);
        records.publish().unwrap();
        let Swap::Won(second) = records.swap(id(1), Some(first), "a".into()).unwrap() else {
            panic!("publishing changed a version")
        };
        assert_eq!(records.swap(id(1), Some(first), "b".into()).unwrap(), Swap::Lost);
        assert_eq!(value_of(records, 1), Some("a".into()));
        assert!(versions.insert(first) && versions.insert(second), "a version came back");
        records.delete(&[id(1)]).unwrap();
        assert_eq!(records.swap(id(1), Some(second), "b".into()).unwrap(), Swap::Lost);
    }
}

fn racing_swaps_lose_no_update(records: &dyn Records) {
    let increment = || loop {
        let old = records.get(&[id(1)]).unwrap().remove(0);
        let next = vec![old.as_ref().map_or(0, |old| old.value[0]) + 1];
        if records.swap(id(1), old.map(|old| old.version), next).unwrap() != Swap::Lost {
            return records.publish().unwrap();
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| increment()));
        }
    });
    assert_eq!(value_of(records, 1), Some(vec![40]));
}

fn a_full_vault_refuses_at_once_and_still_deletes(subject: &mut impl Subject) {
    let limits = subject.records().limits();
    let block = |number| record(number, noise(number, limits.block_size as usize));
    let mut stored = 0;
    let refusal = loop {
        match subject.records().put(vec![block(stored), block(stored + 1)]) {
            Ok(()) => stored += 2,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.kind(), ErrorKind::Full);
    assert_eq!(value_of(subject.records(), stored), None);
    let cost = limits.cost(limits.block_size as usize, false);
    assert!((stored + 2) * cost > limits.capacity + limits.headroom, "full too early");
    subject.records().publish().unwrap();

    // Several times over, so that no engine gets by on spare room.
    for round in 0..3 {
        let old: Vec<_> = (round * stored..(round + 1) * stored).map(id).collect();
        subject.records().delete(&old).unwrap();
        for number in (round + 1) * stored..(round + 2) * stored {
            subject.records().put(vec![block(number)]).unwrap();
        }
        subject.records().publish().unwrap();
    }
    subject.lose_device();
    for number in 0..4 * stored {
        let expected = (number >= 3 * stored).then(|| block(number).value);
        assert!(value_of(subject.records(), number) == expected, "record {number}");
    }
}

fn usage_follows_the_stated_costs(records: &dyn Records) {
    let (limits, empty) = (records.limits(), records.usage().unwrap());
    assert_eq!((empty.used, empty.free), (0, limits.capacity + limits.headroom));
    records.put(vec![record(1, [0; 100]), NewRecord { vital: true, ..record(2, [0; 9]) }]).unwrap();
    let used = limits.cost(100, false) + limits.cost(9, true);
    assert_eq!(records.usage().unwrap().used, used);
    records.publish().unwrap();
    assert_eq!(records.usage().unwrap().used, used);
    assert_eq!(records.usage().unwrap().pending, 0);
    records.delete(&[id(1), id(2)]).unwrap();
    records.publish().unwrap();
    assert_eq!(records.usage().unwrap(), empty);
}

fn random_calls_match_a_map(subject: &mut impl Subject, seed: u64) {
    const IDS: u64 = 12;
    let (mut dice, mut model) = (dice(seed), BTreeMap::new());
    for step in 0..300 {
        let records = subject.records();
        let number = dice.random_range(0..IDS);
        let value =
            noise(dice.random(), dice.random_range(0..=records.limits().block_size as usize));
        match dice.random_range(0..20) {
            0..10 => {
                model.insert(number, value.clone());
                records
                    .put(vec![NewRecord { vital: dice.random(), ..record(number, value) }])
                    .unwrap();
            }
            10..14 => {
                model.remove(&number);
                records.delete(&[id(number)]).unwrap();
            }
            14..16 => records.cover().unwrap(),
            16..19 => {
                model.insert(number, value.clone());
                let swap = records.swap(id(number), version_of(records, number), value).unwrap();
                assert_ne!(swap, Swap::Lost);
                subject.crash();
            }
            _ => {
                records.publish().unwrap();
                subject.lose_device();
            }
        }
        for number in 0..IDS {
            let found = value_of(subject.records(), number);
            assert!(found.as_ref() == model.get(&number), "seed {seed}, step {step}, id {number}");
        }
    }
}
