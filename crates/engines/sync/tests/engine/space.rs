//! What publishing costs, and when space comes back.

use caligo_records::{Records, Upkeep};
use caligo_report::ErrorKind;
use caligo_sync::Pace;
use caligo_testkit::noise;
use caligo_testkit::records_suite::{id, record};

use crate::rig::{Machine, read, root, set_root, settings, store, value};

#[test]
fn a_record_replaced_in_the_journal_is_never_uploaded() {
    let machine = Machine::creator(0, settings(32, 16 << 10, 2));
    let engine = machine.writer();
    for version in 0..100 {
        engine.put(vec![record(version, value(version))]).unwrap();
        engine.delete(&[id(version)]).unwrap();
        set_root(&engine, &value(version)).unwrap();
    }
    engine.publish().unwrap();
    assert_eq!((engine.status().epoch, engine.status().returning_bytes), (1, 0));
}

#[test]
fn deleted_data_outlives_the_grace_period_and_then_leaves_no_trace() {
    let machine = Machine::creator(0, settings(32, 16 << 10, 4));
    let engine = machine.writer();
    store(&engine, 0..20, "first");
    let lagging = machine.peer();
    engine.delete(&(0..20).map(id).collect::<Vec<_>>()).unwrap();
    let rounds = |rounds: u64| (0..rounds * 8).for_each(|_| engine.cover().unwrap());
    rounds(2);
    assert!(engine.status().returning_bytes >= 20 * 4000);
    let deliver_all_but_one = || {
        let mut files = machine.folder();
        let (name, stale) = lagging.folder().pop_first().unwrap();
        files.insert(name, stale);
        lagging.set_folder(&files);
    };
    assert_eq!(root(&lagging.reader()).unwrap(), "first");
    deliver_all_but_one();
    assert_eq!(root(&lagging.reader()).unwrap(), "first");

    for _ in 0..3 {
        machine.clock.step(3601);
        rounds(2);
    }
    assert_eq!(engine.status().returning_bytes, 0);
    deliver_all_but_one();
    assert!(root(&lagging.reader()).unwrap_err().to_string().contains("still syncing"));
    assert!(lagging.reader().status().newest_epoch > lagging.reader().status().epoch + 40);
    lagging.set_folder(&machine.folder());
    assert_eq!(read(&lagging.reader(), 0).unwrap(), None);
}

#[test]
fn constant_edits_do_not_keep_readers_from_seeing_any() {
    let machine = Machine::creator(0, settings(32, 16 << 10, 1));
    let engine = machine.writer();
    for edit in 0..40 {
        engine.put(vec![record(0, value(edit))]).unwrap();
        set_root(&engine, edit.to_string().as_bytes()).unwrap();
        engine.cover().unwrap();
    }
    assert!(root(&machine.peer().reader()).unwrap().parse::<u32>().unwrap() >= 35);
}

#[test]
fn a_long_burst_streams_through_a_small_journal_and_ends_on_a_size_class() {
    let mut machine = Machine::creator(0, settings(256, 16 << 10, 1));
    machine.journal_limit = 100_000;
    let engine = machine.writer();
    let put = |number| engine.put(vec![record(number, noise(number, 4096))]);
    assert_eq!((0..50).find_map(|number| put(number).err()).unwrap().kind(), ErrorKind::Full);
    assert!(machine.folder().is_empty());
    engine.set_pace(Pace::Burst);
    (100..350).for_each(|number| put(number).unwrap());
    assert!(machine.disk.files_below("/state").values().map(Vec::len).sum::<usize>() < 110_000);
    engine.publish().unwrap();
    assert_eq!(engine.status().epoch, 80);
}

#[test]
fn a_vault_grows_more_often_than_a_head_has_eras() {
    let machine = Machine::creator(0, settings(32, 16 << 10, 8));
    let (engine, reader) = (machine.writer(), machine.peer());
    for growth in 0..20 {
        engine.grow(engine.limits().capacity + 8000).unwrap();
        store(&engine, growth..growth + 1, "root");
        (0..growth % 8).for_each(|_| engine.cover().unwrap());
        if growth % 17 == 0 {
            reader.set_folder(&machine.folder());
            assert_eq!(reader.reader().limits(), engine.limits());
            assert_eq!(reader.reader().check().unwrap(), []);
        }
    }
    assert_eq!(engine.status().slots, 52);
    assert!(
        (0..20)
            .all(|number| read(&machine.peer().reader(), number).unwrap() == Some(value(number)))
    );
}
