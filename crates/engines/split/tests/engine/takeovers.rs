//! Takeovers, against servers that lie or have lost everything, and journals from backups.

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind::{Damaged, NotAllowed};
use caligo_split::Device;
use caligo_split::protocol::{HEAD, MARK, Request, decode, encode};
use caligo_testkit::SimDisk;

use crate::rig::{Vault, assert_fails, assert_filled, cut, device, device_on, fill, value, values};

#[test]
fn a_server_that_lies_about_the_head_or_the_round_costs_a_device_nothing_pending() {
    for (server, name) in [(0, HEAD), (1, HEAD), (0, MARK), (1, MARK)] {
        let (vault, device) = (Vault::small(), device());
        fill(&vault.filled(&device, 100), 100..200);
        let (generation, _): ([u8; 16], u64) = decode(&vault.blobs(server)[MARK]).unwrap();
        vault.stores[server].put(name, &encode(&(generation, u64::MAX))).unwrap();
        vault.tap(|message| match message.request() {
            Some(Request::Finish(_)) => Err(caligo_report::error!(Io, "killed")),
            _ => message.deliver(),
        });
        assert!(vault.client(&device).takeover(Takeover::Lossless).is_err());
        vault.tap(|message| message.deliver());
        let engine = vault.client(&device);
        assert!(
            name == HEAD || engine.takeover(Takeover::Lossless).unwrap()[0].contains("this device")
        );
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

#[test]
fn a_client_that_was_taken_over_never_reports_its_writes_as_published() {
    let vault = Vault::small();
    let engine = vault.filled(&device(), 50);
    fill(&engine, 50..60);
    vault.client(&device()).takeover(Takeover::Lossless).unwrap();
    for outcome in [engine.publish(), engine.close(), engine.cover(), engine.close()] {
        assert_fails(outcome, NotAllowed, "another device");
    }
}

#[test]
fn a_head_from_before_an_accepted_rollback_does_not_undo_it() {
    let (vault, first) = (Vault::small(), device());
    let engine = vault.filled(&first, 50);
    let backups = engine.close().map(|()| [0, 1].map(|server| vault.blobs(server))).unwrap();
    (0..9).for_each(|_| engine.cover().and_then(|()| engine.close()).unwrap());
    let undone = vault.blobs(0).remove(HEAD).unwrap();
    (0..2).for_each(|server| vault.restore(server, &backups[server]));
    engine.accept_rollback().unwrap();
    fill(&engine, 50..60);
    engine.close().unwrap();

    vault.stores[0].put(HEAD, &undone).unwrap();
    let engine = vault.client(&device());
    engine.takeover(Takeover::Lossless).unwrap();
    assert_filled(&engine, 0..60);
}
