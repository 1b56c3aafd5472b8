//! Blobs and journals that are altered or gone.

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind::Damaged;
use caligo_split::protocol::{CHECKPOINTS, HEAD, LEVELS, SEAT};
use caligo_testkit::SimDisk;

use crate::rig::{
    SLOT_LEN, Vault, assert_fails, assert_filled, device, device_on, fill, value, values,
};

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at] ^= 1;
    bytes
}

#[test]
fn a_check_finds_each_blob_that_is_altered_or_gone() {
    let vault = Vault::small();
    let engine = vault.filled(&device(), 200);
    for server in 0..2 {
        let (store, blobs) = (&vault.stores[server], vault.blobs(server));
        for (name, bytes) in blobs.iter().filter(|(name, _)| name.contains('/')) {
            store.put(name, &flipped(bytes, bytes.len() / 2)).unwrap();
            let altered = engine.check().unwrap();
            store.delete(name).unwrap();
            for findings in [altered, engine.check().unwrap()] {
                assert!(
                    findings.len() == 1
                        && findings[0].problem.to_string().contains(&format!("server {server}")),
                    "{name}: {findings:?}"
                );
            }
            store.put(name, bytes).unwrap();
        }
    }
    assert_eq!(engine.check().unwrap(), []);
}

#[test]
fn one_sides_checkpoints_are_enough_and_a_repair_restores_the_others() {
    for server in 0..2 {
        let vault = Vault::small();
        let first = vault.filled(&device(), 100);
        fill(&first, 100..200);
        first.close().unwrap();
        vault.stores[server]
            .list(CHECKPOINTS)
            .unwrap()
            .iter()
            .for_each(|it| vault.stores[server].delete(&it.name).unwrap());
        let engine = vault.client(&device());
        assert_filled(&engine, 0..200);
        assert_eq!(engine.check().unwrap().len(), 1);
        engine.restore_copies().unwrap();
        assert_eq!(engine.check().unwrap(), []);
    }
}

#[test]
fn one_lost_head_or_seat_costs_no_data() {
    for (server, name) in [(0, HEAD), (1, HEAD), (0, SEAT), (1, SEAT)] {
        let vault = Vault::small();
        vault.filled(&device(), 100).close().unwrap();
        vault.stores[server].put(name, b"rubbish").unwrap();
        let engine = vault.client(&device());
        assert_eq!(engine.takeover(Takeover::Lossless).unwrap().is_empty(), name == SEAT);
        assert_filled(&engine, 0..100);
    }
}

#[test]
fn a_damaged_level_stops_accesses_and_costs_only_what_it_held() {
    let (vault, device) = (Vault::small(), device());
    let engine = vault.filled(&device, 250);
    let (name, bytes) = vault
        .blobs(1)
        .into_iter()
        .max_by_key(|(name, bytes)| (name.starts_with(LEVELS), bytes.len()))
        .unwrap();
    let spoiled =
        (0..bytes.len() / 2).step_by(SLOT_LEN).fold(bytes.clone(), |bytes, at| flipped(&bytes, at));
    vault.stores[1].put(&name, &spoiled).unwrap();
    assert_fails(
        (0..100).try_for_each(|_| values(&engine, 1000..1030).map(drop)),
        Damaged,
        "failed its check",
    );
    assert_fails(engine.grow(1 << 21), Damaged, "--accept-loss");

    let engine = vault.client(&device);
    let salvage = engine.salvage().unwrap();
    assert!(engine.write_off_damage().unwrap()[1].contains("unreadable block"));
    let found = values(&engine, 0..250).unwrap();
    for (number, found) in (0..).zip(&found) {
        assert_eq!(
            values(&salvage, number..number + 1).ok(),
            found.is_some().then(|| vec![found.clone()])
        );
    }
    assert!(
        (0..).zip(&found).all(|(number, it)| it.as_ref().is_none_or(|it| *it == value(number)))
    );
    assert!(250 - found.iter().flatten().count() <= bytes.len() / SLOT_LEN / 2 + 1);
    assert_eq!(engine.check().unwrap(), []);
}

#[test]
fn a_damaged_journal_is_refused_and_a_takeover_goes_on_from_the_checkpoint() {
    let (vault, disk) = (Vault::small(), SimDisk::new(0));
    let device = device_on(disk.clone());
    fill(&vault.filled(&device, 100), 100..150);
    let (name, bytes) = disk.files_below("/state").pop_first().unwrap();
    disk.plant(format!("/state/{name}"), Some(&flipped(&bytes, bytes.len() / 2)));
    let engine = vault.client(&device);
    assert_fails(engine.usage(), Damaged, "caligo takeover");
    engine.takeover(Takeover::Lossless).unwrap();
    assert_filled(&engine, 0..100);
}
