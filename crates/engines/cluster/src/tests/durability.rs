//! Power cuts, full disks, and storage that lies.

use std::collections::BTreeMap;
use std::sync::Arc;

use caligo_report::ErrorKind;
use caligo_store::{FolderStore, Store};
use caligo_testkit::{FakeClock, Fault, SimDisk, dice, seeds};
use rand::RngExt;

use super::rig::{Op, Rig, WIDE, memory};
use crate::anchors::EPOCH;
use crate::shard::accept_lost_anchor;
use crate::{Settings, StoredAnchors, Upkeep};

const ONE_SHARD: Settings = Settings { blocks: 7000, shards: 1, ..WIDE };
const KEYS: u64 = 40;

type Blobs = BTreeMap<String, Vec<u8>>;

fn write_all(value: u64) -> impl Iterator<Item = Op> {
    (0..KEYS).map(move |key| Op::Set(key, value))
}

fn blobs(store: &dyn Store) -> Blobs {
    let read = |name: String| (name.clone(), store.read(&name, 0..u64::MAX).unwrap().unwrap());
    store.list("").unwrap().into_iter().map(|blob| read(blob.name)).collect()
}

fn restore(store: &dyn Store, wanted: &Blobs) {
    blobs(store).keys().for_each(|name| store.delete(name).unwrap());
    wanted.iter().for_each(|(name, bytes)| store.put(name, bytes).unwrap());
}

/// Each start saves one part, so the parts end up at different epochs.
fn used_rig() -> (Rig, Vec<Blobs>) {
    let rig = Rig::new(ONE_SHARD);
    let step = |value| {
        rig.run(&rig.start(), write_all(value)).unwrap();
        blobs(&*rig.storage.store)
    };
    let states = (1..=7).map(step).collect();
    assert!(rig.shape.parts() > 2);
    (rig, states)
}

#[test]
fn nothing_acknowledged_is_lost_to_a_power_cut_or_a_full_disk() {
    for seed in seeds(6) {
        let (disk, mut dice) = (SimDisk::new(seed), dice(seed));
        let open = || {
            Arc::new(FolderStore::new(
                Arc::new(disk.clone()),
                Arc::new(FakeClock::default()),
                "/data",
            ))
        };
        let mut rig = Rig::on(open(), Arc::new(StoredAnchors::new(open())), ONE_SHARD);
        let (mut balancer, mut value) = (rig.start(), 0);
        rig.run(&balancer, write_all(value)).unwrap();
        for _ in 0..25 {
            let is_cut = dice.random();
            disk.fail_after(
                dice.random_range(0..60),
                if is_cut { Fault::PowerCut } else { Fault::DiskFull },
            );
            while rig.run(&balancer, write_all(value + 1)).is_ok() {
                value += 1;
            }
            if is_cut {
                drop(balancer);
                disk.reboot();
                (rig.storage.store, rig.storage.anchors) =
                    (open(), Arc::new(StoredAnchors::new(open())));
                balancer = rig.start();
            }
            disk.recover();
            let found = rig.values(&balancer, 0..KEYS).unwrap();
            value += u64::from(found[0] == Some(value + 1));
            assert_eq!(found, [Some(value); KEYS as usize], "seed {seed}");
        }
    }
}

#[test]
fn snapshots_keep_the_log_short() {
    let rig = Rig::new(ONE_SHARD);
    let balancer = rig.start();
    (0..700).for_each(|value| drop(rig.run(&balancer, [Op::Set(value % KEYS, value)]).unwrap()));
    drop(balancer);
    assert!(blobs(&*rig.storage.store).len() <= 258 + rig.shape.parts());
    assert_eq!(rig.values(&rig.start(), 18..21).unwrap(), [698, 699, 660].map(Some));
}

#[test]
fn a_log_that_was_rolled_back_is_refused_until_that_is_accepted() {
    let (mut rig, states) = used_rig();
    for old in [&Blobs::new()].into_iter().chain(&states[..6]) {
        restore(&*rig.storage.store, old);
        assert_eq!(rig.values(&rig.start(), 0..1).unwrap_err().kind(), ErrorKind::RolledBack);
        assert!(blobs(&*rig.storage.store) == *old, "it was overwritten");
    }
    rig.storage.accepts_loss = true;
    assert_eq!(rig.values(&rig.start(), 0..1).unwrap(), [Some(6)]);
    rig.storage.accepts_loss = false;
    assert_eq!(rig.values(&rig.start(), 0..KEYS).unwrap(), [Some(6); KEYS as usize]);
}

#[test]
fn a_fork_is_refused_however_far_it_gets() {
    let (rig, states) = used_rig();
    let mut forked = rig.clone();
    restore(&*rig.storage.store, &states[5]);
    (forked.storage.anchors, forked.storage.accepts_loss) =
        (Arc::new(StoredAnchors::new(memory())), true);
    accept_lost_anchor(&forked.storage, forked.shape).unwrap();
    let running = forked.start();
    assert_eq!(forked.values(&running, 0..1).unwrap(), [Some(6)]);
    for upkeep in [Upkeep::Look, Upkeep::Rewrite, Upkeep::Look, Upkeep::Rewrite] {
        running.inspect(upkeep).remove(0).unwrap();
        assert_eq!(rig.values(&rig.start(), 0..1).unwrap_err().kind(), ErrorKind::RolledBack);
        forked.run(&running, write_all(99)).unwrap();
    }
}

#[test]
fn an_anchor_that_is_gone_or_behind_is_refused_and_then_follows_the_storage() {
    let rig = Rig::new(WIDE);
    let step = |value| {
        rig.run(&rig.start(), write_all(value)).map(|_| rig.storage.newest_epoch().unwrap())
    };
    let marks = [1, 2, 3, 4].map(|value| step(value).unwrap());
    for old in [None, Some(marks[0]), Some(marks[1])] {
        let mut rig = rig.clone();
        rig.storage.anchors = Arc::new(StoredAnchors::new(memory()));
        old.map(|mark| rig.storage.anchors.advance(EPOCH, None, mark));
        assert_eq!(rig.shard(0).prepare().unwrap_err().kind(), ErrorKind::RolledBack);
        accept_lost_anchor(&rig.storage, rig.shape).unwrap();
        assert_eq!(rig.storage.newest_epoch().unwrap(), marks[3]);
    }
    assert_eq!(rig.values(&rig.start(), 0..KEYS).unwrap(), [Some(4); KEYS as usize]);
}

#[test]
fn a_running_shard_outlasts_the_loss_of_its_anchor_and_all_its_blobs() {
    let store = memory();
    let rig = Rig::on(store.clone(), Arc::new(StoredAnchors::new(store.clone())), ONE_SHARD);
    let running = rig.start();
    rig.run(&running, write_all(1)).unwrap();
    restore(&*store, &Blobs::new());
    assert_eq!(rig.values(&running, 0..1).unwrap_err().kind(), ErrorKind::RolledBack);
    running.inspect(Upkeep::Rewrite).remove(0).unwrap();
    assert_eq!(rig.values(&rig.start(), 0..KEYS).unwrap(), [Some(1); KEYS as usize]);
}

#[test]
fn the_other_shards_go_on_when_the_loss_of_a_whole_one_is_accepted() {
    let store = memory();
    let mut rig = Rig::on(store.clone(), Arc::new(StoredAnchors::new(store.clone())), WIDE);
    (0..5).for_each(|value| drop(rig.run(&rig.start(), write_all(value)).unwrap()));
    restore(&*store, &blobs(&*store).into_iter().filter(|it| !it.0.contains("shard-1")).collect());
    rig.storage.accepts_loss = true;
    let running = rig.start();
    assert!(rig.values(&running, 0..KEYS).unwrap().contains(&Some(4)));

    // A later loss is not covered by that.
    rig.storage.accepts_loss = false;
    (0..2).for_each(|_| drop(rig.run(&rig.start(), write_all(5)).unwrap()));
    store.delete(&store.list("shard-0/log").unwrap().pop().unwrap().name).unwrap();
    rig.values(&running, 0..1).unwrap_err();
    assert_eq!(rig.values(&running, 0..1).unwrap_err().kind(), ErrorKind::RolledBack);
}

#[test]
fn harm_to_any_blob_is_found_and_a_running_shard_mends_it() {
    let (_, states) = used_rig();
    for (at, flips) in (0..states[6].len()).flat_map(|at| [(at, true), (at, false)]) {
        let (rig, states) = used_rig();
        let (running, store) = (rig.start(), &*rig.storage.store);
        assert_eq!(running.inspect(Upkeep::Verify)[0].as_ref().unwrap().findings, []);
        let (name, mut bytes) =
            states[6].iter().map(|(name, bytes)| (name, bytes.clone())).nth(at).unwrap();
        bytes[100] ^= 1;
        if flips { store.put(name, &bytes) } else { store.delete(name) }.unwrap();

        let error = rig.values(&rig.start(), 0..1).unwrap_err();
        assert!(
            matches!(error.kind(), ErrorKind::Damaged | ErrorKind::RolledBack),
            "{name}: {error}"
        );
        assert_ne!(running.inspect(Upkeep::Verify)[0].as_ref().unwrap().findings, [], "{name}");
        running.inspect(Upkeep::Rewrite).remove(0).unwrap();
        assert_eq!(rig.values(&rig.start(), 0..KEYS).unwrap(), [Some(7); KEYS as usize]);
    }
}

#[test]
fn accepting_a_lost_part_costs_only_the_keys_in_it() {
    let mut rig = Rig::new(ONE_SHARD);
    let balancer = rig.start();
    rig.run(&balancer, (0..900).map(|key| Op::Set(key, key))).unwrap();
    balancer.inspect(Upkeep::Rewrite).remove(0).unwrap();
    let part = rig.storage.store.list("shard-0/parts").unwrap().remove(1).name;
    rig.storage.store.put(&part, b"noise").unwrap();
    rig.storage.accepts_loss = true;
    let found = rig.values(&rig.start(), 0..900).unwrap();
    assert!((0..).zip(&found).all(|(key, value)| value.is_none_or(|value| value == key)));
    assert!((450..850).contains(&found.iter().flatten().count()));
}
