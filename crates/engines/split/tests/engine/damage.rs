//! Blobs and journals that are altered or gone.

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind::Damaged;
use caligo_split::Device;
use caligo_split::protocol::{CHECKPOINTS, HEAD, LEVELS, MARK, Request, SEAT, decode, encode};
use caligo_testkit::SimDisk;

use crate::rig::{
    SLOT_LEN, Vault, assert_fails, assert_filled, cut, device, device_on, fill, value, values,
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
    assert!(engine.write_off_damage().unwrap()[1].contains("unreadable block"));
    let found = values(&engine, 0..250).unwrap();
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

#[test]
fn a_server_that_lies_about_the_head_or_the_round_costs_a_device_nothing_pending() {
    for (server, name) in [(0, HEAD), (1, HEAD), (0, MARK), (1, MARK)] {
        let (vault, device) = (Vault::small(), device());
        fill(&vault.filled(&device, 100), 100..200);
        let (generation, _): ([u8; 16], u64) = decode(&vault.blobs(server)[MARK]).unwrap();
        vault.stores[server].put(name, &encode(&(generation, u64::MAX))).unwrap();
        let engine = vault.client(&device);
        assert!(engine.takeover(Takeover::Lossless).unwrap()[0].contains("with all"));
        assert_filled(&engine, 0..200);
    }
}

#[test]
fn a_takeover_from_a_restored_journal_goes_back_to_the_checkpoint() {
    let (vault, disk, copy) = (Vault::small(), SimDisk::new(0), SimDisk::new(0));
    let engine = vault.filled(&device_on(disk.clone()), 100);
    fill(&engine, 100..200);
    disk.files_below("/state")
        .iter()
        .for_each(|(name, bytes)| copy.plant(format!("/state/{name}"), Some(bytes)));
    fill(&engine, 0..250);
    let engine = vault.client(&device_on(copy));
    assert_eq!(engine.takeover(Takeover::KeepNewest).unwrap().len(), 1);
    assert_filled(&engine, 0..100);
}

#[test]
fn what_the_other_side_holds_outlives_a_server_that_is_wiped() {
    for (server, keeps_state) in [(0, true), (1, false)] {
        let (vault, first) = (Vault::small(), device());
        vault.filled(&first, 250).close().unwrap();
        vault.restore(server, &Default::default());
        let engine = vault.client(&if keeps_state { first } else { device() });
        assert_fails(engine.takeover(Takeover::Lossless), Damaged, "--keep-newest");
        assert!(engine.takeover(Takeover::KeepNewest).unwrap()[1].contains("unreadable block"));
        let found = values(&vault.client(&device()), 0..250).unwrap();
        assert!(found.iter().flatten().count() > 50);
        assert!((0..).zip(found).all(|(number, it)| it.is_none_or(|it| it == value(number))));
    }
}

#[test]
fn heads_that_a_server_has_held_back_do_not_roll_the_vault_back() {
    let (vault, first) = (Vault::small(), device());
    let engine = vault.filled(&first, 100);
    let shown = vault.blobs(0).remove(HEAD).unwrap();
    vault.tap(|message| match (message.deliver(), message.request()) {
        (_, Some(Request::Advance(..))) => Err(caligo_report::error!(Io, "refused")),
        (reply, _) => reply,
    });
    (0..5).for_each(|_| assert!(vault.client(&device()).takeover(Takeover::Lossless).is_err()));
    let held_back = vault.blobs(0).remove(HEAD).unwrap();
    vault.tap(|message| message.deliver());
    vault.stores[0].put(HEAD, &shown).unwrap();
    fill(&engine, 100..103);
    engine.close().unwrap();

    vault.stores[0].put(HEAD, &held_back).unwrap();
    let engine = vault.client(&device());
    engine.takeover(Takeover::Lossless).unwrap();
    assert_filled(&engine, 0..103);
}

#[test]
fn a_close_after_a_failure_publishes_or_fails() {
    let vault = Vault::small();
    let engine = vault.client(&Device { give_up_after: Some(Default::default()), ..device() });
    fill(&engine, 0..50);
    vault.tap(|_| Err(cut()));
    assert!(engine.publish().is_err() && engine.close().is_err());
    vault.tap(|message| message.deliver());
    engine.close().unwrap();
    assert_filled(&vault.client(&device()), 0..50);
}
