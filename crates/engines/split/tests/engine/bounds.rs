//! Layers, the cache and the servers' space in long runs.

use caligo_records::Records;
use caligo_split::protocol::LEVELS;
use caligo_testkit::records_suite::id;

use crate::rig::{SMALL, Vault, assert_filled, device, in_memory};

/// The most layers and cached blocks that were seen, each checked against its bound after every round.
fn run(blocks: u64, times: u64, wanted: fn(u64) -> u64) -> (usize, u64) {
    let vault = Vault::on(in_memory(2), blocks);
    let (engine, settings, mut most) = (vault.filled(&device(), blocks), vault.settings, (0, 0));
    let batch = settings.round_len() as u64;
    for first in (0..times * blocks).step_by(batch as usize) {
        engine
            .get(&Vec::from_iter((first..first + batch).map(|turn| id(wanted(turn) % blocks))))
            .unwrap();
        most = (
            most.0.max(engine.most_layers().unwrap()),
            most.1.max(engine.status().unwrap().cached_blocks),
        );
        let stored =
            vault.stores.iter().flat_map(|store| store.list("").unwrap()).map(|blob| blob.len);
        assert!(stored.sum::<u64>() <= settings.most_stored_bytes());
    }
    assert!(
        most.0 <= settings.layer_bound(u64::MAX) && most.1 <= settings.cache_bound.into(),
        "{most:?}"
    );
    assert_filled(&engine, 0..blocks);
    assert!(vault.stores.iter().all(|store| !store.list(LEVELS).unwrap().is_empty()));
    most
}

#[test]
fn a_scan_of_twenty_times_the_capacity_keeps_the_cache_within_its_bound() {
    const BLOCKS: u64 = 2048;
    assert!(
        u64::from(crate::rig::settings(BLOCKS).cache_bound) < BLOCKS * 2 / 3,
        "the bound says nothing"
    );
    assert!(run(BLOCKS, 20, |turn| turn).1 > 100);
}

#[test]
fn blocks_that_nobody_asks_for_reach_the_bound_on_layers_and_stay_there() {
    let bound = crate::rig::settings(SMALL).layer_bound(u64::MAX);
    // Without refreshing, this would give them nearly three times as many.
    assert!(run(SMALL, 120, |_| 0).0 >= bound - 3);
}
