//! Slots that are altered, lost, stale or not there yet.

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind;
use caligo_sync::{Access, Reading, SyncEngine};
use caligo_testkit::records_suite::id;

use crate::rig::{Files, Machine, read, root, settings, store, value};

const DELETED: std::ops::Range<u64> = 0..10;
const LIVE: std::ops::Range<u64> = 10..40;

/// A vault in which every slot has been rewritten, and its folder from before that.
fn used_vault() -> (Machine, Files) {
    let machine = Machine::creator(3, settings(16, 32 << 10, 2));
    let engine = machine.writer();
    store(&engine, 0..25, "old");
    (0..8).for_each(|_| engine.cover().unwrap());
    let old = machine.folder();
    engine.delete(&DELETED.map(id).collect::<Vec<_>>()).unwrap();
    machine.clock.step(10_000);
    (0..16).for_each(|_| engine.cover().unwrap());
    store(&engine, 25..40, "new");
    (machine, old)
}

/// Returns how many live records can be read.
fn right_or_refused(engine: &SyncEngine) -> usize {
    for number in DELETED {
        assert!(!matches!(read(engine, number), Ok(Some(_))), "a deleted record came back");
    }
    let answers = LIVE.filter_map(|number| Some((number, read(engine, number).ok()?)));
    answers.inspect(|(number, found)| assert!(*found == Some(value(*number)), "wrong data")).count()
}

fn harms(name: &str, now: &Files, old: &Files) -> Vec<(Option<Vec<u8>>, ErrorKind)> {
    let flipped = |at: usize| {
        let mut bytes = now[name].clone();
        bytes[at] ^= 1;
        (Some(bytes), ErrorKind::Damaged)
    };
    let other = now.iter().find(|(other, _)| *other != name).unwrap().1;
    let mut harms = Vec::from([0, 40, 100, 5000, (32 << 10) - 1].map(flipped));
    harms.extend([
        (None, ErrorKind::Damaged),
        (Some(other.clone()), ErrorKind::Damaged),
        (Some([&now[name][..], b"x"].concat()), ErrorKind::Damaged),
        (Some(Vec::new()), ErrorKind::NotNow),
        (Some(now[name][..9000].to_vec()), ErrorKind::NotNow),
        (Some(old[name].clone()), ErrorKind::RolledBack),
    ]);
    harms
}

#[test]
fn harm_to_any_slot_is_named_and_costs_only_what_was_in_it() {
    let (machine, old) = used_vault();
    let now = machine.folder();
    for name in now.keys() {
        for (bytes, kind) in harms(name, &now, &old) {
            let reader = machine.peer();
            assert_eq!(right_or_refused(&reader.reader()), LIVE.count());
            reader.set_file(name, bytes.as_deref());
            let engine = reader.reader();
            let findings = engine.check().unwrap();
            let finding = findings.iter().find(|it| it.problem.to_string().contains(name)).unwrap();
            assert_eq!(finding.problem.kind(), kind, "{}", finding.problem);
            assert!(right_or_refused(&engine) >= LIVE.count() - 9);
            assert_eq!(root(&engine).unwrap(), "new");

            let salvage = reader.peer().open(Access::Read(Reading::Salvage)).unwrap();
            assert_eq!(root(&salvage).unwrap(), "new");
            assert!(
                LIVE.filter(|it| read(&salvage, *it) == Ok(Some(value(*it)))).count()
                    >= LIVE.count() - 9
            );
        }
    }
}

#[test]
fn a_bad_slot_is_never_overwritten_until_its_loss_is_accepted() {
    let (machine, _) = used_vault();
    for (case, name) in machine.folder().keys().enumerate() {
        let (machine, old) = used_vault();
        let harms = harms(name, &machine.folder(), &old);
        let (bytes, kind) = &harms[case % harms.len()];
        machine.set_file(name, bytes.as_deref());
        if case % 2 == 0 {
            machine
                .disk
                .files_below("/cache")
                .keys()
                .for_each(|it| machine.disk.plant(format!("/cache/{it}"), None));
        }
        let engine = machine.writer();
        let refusal = (0..16).find_map(|_| engine.cover().err()).unwrap();
        assert_eq!(refusal.kind(), *kind);
        assert!(refusal.to_string().contains(name), "{refusal}");
        assert_eq!(machine.folder().get(name), bytes.as_ref());

        let readable = right_or_refused(&engine);
        engine.write_off_damage().unwrap();
        store(&engine, 50..52, "later");
        let fresh = machine.peer().reader();
        assert_eq!(fresh.check().unwrap(), []);
        assert_eq!(root(&fresh).unwrap(), "later");
        assert!(LIVE.filter(|it| read(&fresh, *it) == Ok(Some(value(*it)))).count() >= readable);
    }
}

#[test]
fn a_repair_keeps_the_root_twice_again() {
    let (machine, _) = used_vault();
    for name in machine.folder().keys() {
        machine.set_file(name, None);
        let engine = machine.writer();
        engine.write_off_damage().unwrap();
        engine.publish().unwrap();
    }
    assert_eq!(root(&machine.peer().reader()).unwrap(), "new");
}

#[test]
fn placeholders_are_not_downloaded_and_all_is_well_when_they_return() {
    let (machine, _) = used_vault();
    let now = machine.folder();
    machine.set_file("lane0/0000/0001", Some(b""));
    machine.set_file("lane0/0000/0002", None);
    machine.set_file("lane0/0000/.0002.icloud", Some(b"stub"));
    assert!(root(&machine.peer().reader()).unwrap_err().to_string().contains("not downloaded"));
    let engine = machine.writer();
    assert_eq!(engine.restore_copies().unwrap(), [""; 0]);
    let refusal = (0..16).find_map(|_| engine.cover().err()).unwrap();
    assert!(refusal.to_string().contains("not downloaded"), "{refusal}");

    for name in ["lane0/0000/0001", "lane0/0000/0002"] {
        machine.set_file(name, Some(&now[name]));
    }
    (0..16).for_each(|_| engine.cover().unwrap());
    assert_eq!(right_or_refused(&machine.peer().reader()), LIVE.count());
}

#[test]
fn conflict_copies_and_exchanged_slots_are_restored_by_content() {
    let (machine, old) = used_vault();
    let now = machine.folder();
    let name = |number| format!("lane0/0000/000{number}");
    let copies = [" (conflicted copy)", " 2", ".sync-conflict-1"];
    for (number, suffix) in copies.iter().enumerate() {
        machine.set_file(&(name(number) + suffix), Some(&now[&name(number)]));
        machine.set_file(&name(number), Some(&old[&name(number)]));
    }
    machine.set_file(&name(4), Some(&now[&name(5)]));
    machine.set_file(&name(5), Some(&now[&name(4)]));
    for device in [machine.peer(), machine] {
        let engine = device.writer();
        assert_eq!(engine.check().unwrap().iter().filter(|it| it.good_copy.is_some()).count(), 5);
        assert_eq!(engine.restore_copies().unwrap().len(), 5);
        assert_eq!(engine.check().unwrap(), []);
        let repaired = device.folder();
        assert!(now.iter().all(|(name, bytes)| repaired[name] == *bytes));
        assert!(repaired.contains_key(&(name(0) + copies[0])));
    }
}

#[test]
fn damage_that_touches_no_live_data_is_repaired_without_consent() {
    let machine = Machine::creator(0, settings(16, 32 << 10, 4));
    store(&machine.writer(), 0..1, "root");
    let (name, mut bytes) = machine.folder().pop_first().unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    machine.set_file(&name, Some(&bytes));
    let engine = machine.writer();
    assert_eq!(engine.restore_copies().unwrap().len(), 1);
    assert_eq!(engine.check().unwrap(), []);
    assert_eq!(read(&machine.peer().reader(), 0).unwrap(), Some(value(0)));
}

#[test]
fn a_new_device_can_go_on_without_a_slot_that_is_lost_for_good() {
    let (machine, _) = used_vault();
    for name in machine.folder().keys() {
        let peer = machine.peer();
        peer.set_file(name, None);
        let engine = peer.writer();
        assert_eq!(engine.takeover(Takeover::Lossless).unwrap_err().kind(), ErrorKind::NotNow);
        engine.takeover(Takeover::KeepNewest).unwrap();
        engine.publish().unwrap();
        let fresh = peer.peer().reader();
        assert_eq!(root(&fresh).unwrap(), "new");
        assert!(
            LIVE.filter(|it| read(&fresh, *it) == Ok(Some(value(*it)))).count() >= LIVE.count() - 9
        );
    }
}

#[test]
fn a_damaged_journal_is_not_taken_for_a_short_one() {
    let (machine, _) = used_vault();
    crate::rig::set_root(&machine.writer(), b"queued").unwrap();
    let (name, mut bytes) = machine.disk.files_below("/state/journal").pop_last().unwrap();
    bytes[40] ^= 1;
    machine.disk.plant(format!("/state/journal/{name}"), Some(&bytes));
    let engine = machine.writer();
    assert_eq!(engine.cover().unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(engine.check().unwrap().len(), 1);
    assert!(!engine.write_off_damage().unwrap().is_empty());
    store(&engine, 50..51, "later");
    assert_eq!(root(&machine.peer().reader()).unwrap(), "later");
}
