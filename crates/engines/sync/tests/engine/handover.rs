//! One writer at a time, and what happens when the folder or a device goes back in time.

use std::time::Duration;

use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::ErrorKind;
use caligo_sync::{Access, DripLimit, Reading};
use caligo_testkit::Fault;
use caligo_testkit::records_suite::record;

use crate::rig::{Machine, read, root, set_root, settings, store, value};

fn two_devices() -> (Machine, Machine) {
    let a = Machine::creator(5, settings(32, 16 << 10, 2));
    store(&a.writer(), 0..10, "first");
    let b = a.peer();
    (a, b)
}

#[test]
fn a_second_device_is_told_who_writes_and_changes_nothing() {
    let (a, b) = two_devices();
    let engine = b.writer();
    for refusal in [engine.put(vec![record(1, "x")]), engine.cover(), engine.grow(1 << 30)] {
        let refusal = refusal.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::NotAllowed);
        assert!(refusal.to_string().contains("laptop") && refusal.to_string().contains("takeover"));
    }
    assert!(b.folder() == a.folder());
}

#[test]
fn the_vault_passes_back_and_forth_without_an_alarm() {
    let (mut from, mut to) = two_devices();
    for turn in 0..10 {
        to.set_folder(&from.folder());
        let engine = to.writer();
        assert_eq!(engine.warnings(), [""; 0]);
        assert_eq!(engine.takeover(Takeover::Lossless).unwrap(), [""; 0]);
        store(&engine, 10 + turn..11 + turn, &turn.to_string());
        std::mem::swap(&mut from, &mut to);
    }
    let fresh = from.peer().reader();
    assert!((0..20).all(|number| read(&fresh, number).unwrap() == Some(value(number))));
}

#[test]
fn a_restored_folder_is_a_rollback_that_can_be_read_and_accepted() {
    let (a, b) = two_devices();
    let last_week = a.folder();
    let old_epoch = a.reader().status().epoch;
    store(&a.writer(), 10..30, "second");
    let new_epoch = a.reader().status().epoch;
    b.set_folder(&a.folder());
    assert_eq!(root(&b.reader()).unwrap(), "second");
    for device in [&b, &a] {
        device.set_folder(&last_week);
        let alarm = root(&device.reader()).unwrap_err();
        assert_eq!(alarm.kind(), ErrorKind::RolledBack);
        assert!(
            [old_epoch, new_epoch]
                .iter()
                .all(|it| alarm.to_string().contains(&format!("epoch {it}"))),
            "{alarm}"
        );
        assert!(device.writer().cover().is_err());
        assert_eq!(root(&device.open(Access::Read(Reading::Old)).unwrap()).unwrap(), "first");
        device.writer().accept_rollback().unwrap();
        assert_eq!(root(&device.reader()).unwrap(), "first");
    }
    store(&a.writer(), 30..31, "third");
    b.set_folder(&a.folder());
    assert_eq!(root(&b.reader()).unwrap(), "third");
    assert_eq!(read(&b.reader(), 10).unwrap(), None);
}

#[test]
fn a_suspended_writer_overwrites_nothing_and_its_work_can_be_read() {
    let (a, b) = two_devices();
    let suspended = a.writer();
    suspended.put(vec![record(99, "mine")]).unwrap();
    set_root(&suspended, b"stranded").unwrap();
    let successor = b.writer();
    successor.takeover(Takeover::Lossless).unwrap();
    store(&successor, 10..12, "second");
    a.set_folder(&b.folder());

    assert_eq!(suspended.publish().unwrap_err().kind(), ErrorKind::NotAllowed);
    assert!(a.folder() == b.folder());
    assert_eq!(root(&a.reader()).unwrap(), "second");
    assert!(a.reader().warnings()[0].contains("--unpublished"));
    let own = a.open(Access::Read(Reading::Unpublished)).unwrap();
    assert_eq!((root(&own).unwrap(), read(&own, 0).unwrap()), ("stranded".into(), Some(value(0))));
    assert_eq!(a.writer().takeover(Takeover::Lossless).unwrap_err().kind(), ErrorKind::NotNow);
}

#[test]
fn what_a_replaced_writer_goes_on_writing_is_void() {
    let (a, b) = two_devices();
    let successor = b.writer();
    successor.takeover(Takeover::Lossless).unwrap();
    store(&successor, 10..12, "second");
    let (before, kept) = (a.folder(), b.folder());
    store(&a.writer(), 50..90, "zombie");
    for (name, bytes) in a.folder().iter().filter(|(name, _)| before.get(*name) == kept.get(*name))
    {
        b.set_file(name, Some(bytes));
    }
    store(&successor, 12..14, "third");
    let fresh = b.peer().reader();
    assert_eq!((root(&fresh).unwrap(), fresh.check().unwrap()), ("third".into(), vec![]));
    assert!((50..90).all(|number| read(&fresh, number).unwrap().is_none()));

    // The old writer had published those changes, so it must hear that they are gone.
    a.set_folder(&b.folder());
    assert_eq!(root(&a.reader()).unwrap_err().kind(), ErrorKind::RolledBack);
}

#[test]
fn a_takeover_gives_up_an_unfinished_tail_only_when_told_to() {
    let (a, b) = two_devices();
    let engine = a.writer();
    engine.put((10..40).map(|number| record(number, value(number))).collect()).unwrap();
    set_root(&engine, b"second").unwrap();
    engine.cover().unwrap();
    b.set_folder(&a.folder());
    let refusal = b.writer().takeover(Takeover::Lossless).unwrap_err();
    assert!(refusal.to_string().contains("KiB written after epoch"), "{refusal}");
    assert_eq!(b.writer().takeover(Takeover::DropUnfinished).unwrap().len(), 1);
    store(&b.writer(), 50..51, "third");
    assert_eq!(read(&b.peer().reader(), 10).unwrap(), None);
}

#[test]
fn a_device_restored_from_a_backup_must_take_over() {
    let (a, _) = two_devices();
    let backup = a.disk.files_below("/state");
    store(&a.writer(), 10..12, "second");
    backup.iter().for_each(|(name, bytes)| a.disk.plant(format!("/state/{name}"), Some(bytes)));
    let engine = a.writer();
    assert!(engine.cover().unwrap_err().to_string().contains("state is older"));
    engine.takeover(Takeover::Lossless).unwrap();
    assert_eq!(root(&engine).unwrap(), "second");
}

#[test]
fn draining_finishes_an_idle_epoch_that_a_crash_left_half_published() {
    for writes in 0.. {
        let (machine, _) = two_devices();
        let engine = machine.writer();
        (0..4).for_each(|_| engine.cover().unwrap());
        machine.disk.fail_after(writes, Fault::PowerCut);
        let has_finished = engine.cover().is_ok() && !machine.disk.has_failed();
        drop(engine);
        machine.disk.recover();
        let limit = DripLimit { epochs: None, until_drained: true };
        machine.writer().drip(Duration::from_millis(1), limit).unwrap();
        assert_eq!(machine.peer().reader().check().unwrap(), [], "after {writes} writes");
        if has_finished {
            break;
        }
    }
}
