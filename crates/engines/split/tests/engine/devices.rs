//! Moving between devices, and servers that are not as a device left them.

use std::sync::Arc;

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind::{Damaged, Exists, Invalid, NotAllowed, RolledBack};
use caligo_split::protocol::{CHECKPOINTS, HEAD, LEVELS, Link, Request, encode};
use caligo_split::{SplitEngine, connect};
use caligo_store::{Connecting, Location, MemoryStore, Serving};
use caligo_testkit::LocalServer;
use caligo_testkit::records_suite::{id, record, value_of};
use caligo_wire::Identity;

use crate::rig::{SMALL, Vault, assert_fails, assert_filled, device, fill, in_memory, value};

#[test]
fn creating_a_large_vault_stores_next_to_nothing() {
    let vault = Vault::on(in_memory(2), 1 << 26);
    assert!(vault.blobs(0).values().map(Vec::len).sum::<usize>() < 400);
    let again =
        SplitEngine::create(vault.sides(Arc::default()), &vault.master, vault.settings, device());
    assert_fails(again, Exists, "holds a vault");
    assert_filled(&vault.filled(&device(), 20), 0..20);
}

#[test]
fn devices_take_turns_after_clean_closes() {
    let (vault, devices) = (Vault::small(), [device(), device(), device()]);
    // Enough for full checkpoints as well as partial ones.
    for (turn, device) in (0..60).zip(devices.iter().cycle()) {
        let engine = vault.client(device);
        assert_filled(&engine, (turn * 4u64).saturating_sub(30)..turn * 4);
        fill(&engine, turn * 4..turn * 4 + 4);
        assert_eq!(engine.takeover(Takeover::Lossless).unwrap(), [""; 0]);
        engine.close().unwrap();
    }
    assert_filled(&vault.client(&device()), 0..240);
    assert!(vault.stores[0].list(CHECKPOINTS).unwrap().len() < 30);
}

#[test]
fn a_device_that_has_the_vault_open_keeps_others_out_until_they_take_over() {
    let (vault, first_device) = (Vault::small(), device());
    let (first, second) = (vault.filled(&first_device, 50), vault.client(&device()));
    first.put(vec![record(0, "pending")]).unwrap();
    let lost_version = first.get(&[id(0)]).unwrap()[0].as_ref().unwrap().version;
    assert_fails(second.cover(), NotAllowed, "another device has the vault open");
    assert_eq!(second.takeover(Takeover::Lossless).unwrap().len(), 1);
    assert_fails(first.cover(), NotAllowed, "taken it over");
    assert_filled(&second, 0..50);
    second.put(vec![record(0, "new")]).unwrap();
    assert!(second.get(&[id(0)]).unwrap()[0].as_ref().unwrap().version > lost_version);
    assert_fails(vault.client(&first_device).cover(), NotAllowed, "another device");
    second.close().unwrap();
    assert_eq!(value_of(&vault.client(&first_device), 0), Some("new".into()));
}

#[test]
fn of_two_devices_that_race_to_open_one_wins() {
    let vault = Vault::small();
    vault.filled(&device(), 10).close().unwrap();
    let (first, second) = (vault.client(&device()), vault.client(&device()));
    first.status().and(second.status()).unwrap();
    first.cover().unwrap();
    assert_fails(second.cover(), NotAllowed, "another device");
    assert_filled(&first, 0..10);
}

#[test]
fn one_server_cannot_pass_an_old_close_off_as_the_newest() {
    for server in 0..2 {
        let (vault, device) = (Vault::small(), device());
        vault.filled(&device, 50).close().unwrap();
        let old = vault.blobs(server);
        let engine = vault.filled(&device, 100);
        engine.close().unwrap();
        vault.stores[server].put(HEAD, &old[HEAD]).unwrap();
        assert_fails(engine.cover(), RolledBack, &format!("server {server} shows an older state"));
        let stranger = vault.client(&self::device());
        assert_fails(stranger.cover(), NotAllowed, "takeover");
        stranger.takeover(Takeover::Lossless).unwrap();
        assert_filled(&stranger, 0..100);
    }
}

#[test]
fn both_sides_restored_from_backups_are_refused_until_that_is_accepted() {
    let (vault, device) = (Vault::small(), device());
    vault.filled(&device, 50).close().unwrap();
    let backups = [0, 1].map(|server| vault.blobs(server));
    vault.filled(&device, 100).close().unwrap();
    (0..2).for_each(|server| vault.restore(server, &backups[server]));
    let engine = vault.client(&device);
    assert_fails(engine.cover(), RolledBack, "--accept-rollback");
    assert_fails(engine.takeover(Takeover::Lossless), RolledBack, "--accept-rollback");
    assert_eq!(engine.accept_rollback().unwrap().len(), 1);
    assert!(
        vault.stores[0].list(LEVELS).unwrap().iter().all(|it| !backups[0].contains_key(&it.name))
    );
    assert_eq!([49, 50].map(|number| value_of(&engine, number)), [Some(value(49)), None]);
}

#[test]
fn servers_may_be_named_in_any_order_but_must_all_be_the_vaults() {
    let (vault, other) = (Vault::on(in_memory(4), SMALL), Vault::on(in_memory(4), SMALL));
    vault.filled(&device(), 100).close().unwrap();
    let [a, b] = vault.sides(Arc::default());
    let open = |sides| SplitEngine::new(sides, &vault.master, vault.settings, device());
    assert_fails(open([a.clone(), b[..1].into()]), Invalid, "same number");
    assert_fails(open([a[..1].into(), b[..1].into()]).unwrap().cover(), Invalid, "has 4 servers");
    assert_fails(open([a.clone(), a.clone()]).unwrap().cover(), Damaged, "named twice");
    let foreign = vec![b[0].clone(), other.sides(Arc::default())[1][1].clone()];
    assert_fails(
        open([a.clone(), foreign]).unwrap().cover(),
        Damaged,
        "not a server of this vault",
    );
    assert_filled(
        &open([vec![b[1].clone(), a[0].clone()], vec![b[0].clone(), a[1].clone()]]).unwrap(),
        0..100,
    );
}

#[test]
fn growing_keeps_every_record_and_its_version() {
    let (vault, first_device) = (Vault::on(in_memory(2), 16), device());
    let (engine, ids) = (vault.filled(&first_device, 70), Vec::from_iter((0..80).map(id)));
    fill(&engine, 70..80);
    let before = engine.get(&ids).unwrap();
    engine.grow(400 * 4096).unwrap();
    let next = vault.client(&device());
    assert!(next.get(&ids).unwrap() == before && next.limits().capacity == 400 * 4096);
    fill(&next, 80..400);
    assert_filled(&next, 0..400);
}

#[test]
fn what_a_peer_is_told_opens_neither_the_clients_calls_nor_the_blobs() {
    let serving = Serving::new(Arc::new(MemoryStore::default()), Identity::random());
    let server = LocalServer::start_as(serving, caligo_split::serve);
    let (own, peers) = (server.address(), connect(&server.address()).introduction.parse().unwrap());
    let read = encode(&Request::Read(vec![(HEAD.into(), 0..9)]));
    for (address, is_allowed) in [(own, true), (peers, false)] {
        let link: Arc<dyn Link> = connect(&address).link;
        assert_eq!(link.call(&read, 100, Default::default()).is_ok(), is_allowed);
        let store = Location::Server(address).open(&Connecting::default()).unwrap();
        assert_eq!(store.list("").is_ok(), is_allowed);
    }
}
