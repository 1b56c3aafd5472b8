//! What every [`Store`] must do.

use std::path::Path;
use std::thread;
use std::time::Duration;

use caligo_host::Disk;
use caligo_store::{Appended, Reply, Request, Store, numbered};

use crate::noise;

const WHOLE: std::ops::Range<u64> = 0..u64::MAX;

/// Runs the whole suite on an empty store. `scratch` is a folder on `disk`, outside the store.
pub fn run(store: &dyn Store, disk: &dyn Disk, scratch: &Path) {
    assert_eq!(store.list("").unwrap(), []);
    listings_are_sorted_and_stay_in_their_folder(store);
    ranges_are_cut_to_the_blob(store);
    a_replaced_blob_has_a_new_stamp(store);
    deleting_twice_is_no_error(store);
    names_cannot_leave_the_store(store);
    one_racer_creates_a_blob(store);
    racing_appends_get_their_own_numbers(store);
    an_exchange_keeps_its_order(store);
    a_reader_sees_only_whole_blobs(store);
    a_waiting_read_sees_a_late_blob(store);
    local_files_are_adopted(store, disk, scratch);
}

fn listings_are_sorted_and_stay_in_their_folder(store: &dyn Store) {
    for name in ["list/b", "list/a/deep", "list/c", "listed"] {
        store.put(name, name.as_bytes()).unwrap();
    }
    let listed: Vec<_> =
        store.list("list").unwrap().into_iter().map(|it| (it.name, it.len)).collect();
    assert_eq!(listed, [("list/a/deep".into(), 11), ("list/b".into(), 6), ("list/c".into(), 6)]);
    assert_eq!(store.list("").unwrap().len(), 4);
    assert_eq!(store.list("absent").unwrap(), []);
}

fn ranges_are_cut_to_the_blob(store: &dyn Store) {
    store.put("digits", b"0123456789").unwrap();
    store.put("empty", b"").unwrap();
    let reads = [
        ("digits", 2..5),
        ("digits", 8..99),
        ("digits", 20..30),
        ("empty", WHOLE),
        ("absent", 0..1),
    ];
    let expected = [Some("234"), Some("89"), Some(""), Some(""), None];
    assert_eq!(store.read_many(&reads).unwrap(), expected.map(|text| text.map(Vec::from)));
}

fn a_replaced_blob_has_a_new_stamp(store: &dyn Store) {
    store.put("stamped/blob", b"old").unwrap();
    let old = store.list("stamped").unwrap();
    assert_eq!(store.list("stamped").unwrap(), old);
    store.put("stamped/blob", b"new").unwrap();
    assert_ne!(store.list("stamped").unwrap()[0].stamp, old[0].stamp);
    assert_eq!(store.read("stamped/blob", WHOLE).unwrap().unwrap(), b"new");
}

fn deleting_twice_is_no_error(store: &dyn Store) {
    store.put("doomed", b"x").unwrap();
    store.delete("doomed").unwrap();
    store.delete("doomed").unwrap();
    assert_eq!(store.read("doomed", WHOLE).unwrap(), None);
    assert!(store.put_if_absent("doomed", b"again").unwrap());
}

fn names_cannot_leave_the_store(store: &dyn Store) {
    for name in ["", "../outside", "/absolute", "a//b", "a/./b", "nul\0"] {
        assert!(store.put(name, b"x").is_err(), "{name:?}");
        assert!(store.read(name, WHOLE).is_err(), "{name:?}");
    }
}

fn race<T: Send>(racers: u8, work: impl Fn(u8) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..racers).map(|racer| scope.spawn(move || work(racer))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn one_racer_creates_a_blob(store: &dyn Store) {
    for round in 0..10 {
        let name = format!("race/{round}");
        let won = race(8, |racer| store.put_if_absent(&name, &[racer]).unwrap());
        let winners: Vec<u8> = (0..8).filter(|racer| won[*racer as usize]).collect();
        assert_eq!(store.read(&name, WHOLE).unwrap().unwrap(), winners);
    }
    assert_eq!(store.list("race").unwrap().len(), 10, "a loser left something behind");
}

fn racing_appends_get_their_own_numbers(store: &dyn Store) {
    let outcomes = race(8, |racer| store.append("log", 5..99, &[racer]).unwrap());
    let entry = |number| store.read(&numbered("log", number), WHOLE).unwrap().unwrap();
    let log: Vec<_> = (5..13).map(entry).collect();
    for (racer, outcome) in (0..).zip(outcomes) {
        assert!(outcome.is_stored && log.starts_with(&outcome.earlier));
        assert_eq!(log[outcome.earlier.len()], [racer]);
        assert_eq!(store.append("log", 5..99, &[racer]).unwrap(), outcome, "a retry appended");
    }
    let refused = Appended { earlier: log[..3].to_vec(), is_stored: false };
    assert_eq!(store.append("log", 5..8, b"late").unwrap(), refused);
    assert_eq!(store.list("log").unwrap().len(), 8);
}

fn an_exchange_keeps_its_order(store: &dyn Store) {
    let reads = [("turns/a", WHOLE), ("turns/b", 1..2)];
    let replies = store.exchange(&[
        Request::Put("turns/a", b"one"),
        Request::PutIfAbsent("turns/a", b"lost"),
        Request::PutIfAbsent("turns/b", b"two"),
        Request::Read(&reads, Duration::ZERO),
        Request::Delete(&["turns/a", "turns/b", "turns/c"]),
        Request::List("turns"),
    ]);
    let blobs = Reply::Blobs(vec![Some("one".into()), Some("w".into())]);
    let (lost, won, empty) = (Reply::Created(false), Reply::Created(true), Reply::Listing(vec![]));
    assert_eq!(replies.unwrap(), [Reply::Done, lost, won, blobs, Reply::Done, empty]);
}

fn a_reader_sees_only_whole_blobs(store: &dyn Store) {
    let versions = [noise(0, 200_000), noise(1, 100_000)];
    store.put("busy", &versions[0]).unwrap();
    race(3, |racer| {
        for round in 0..20 {
            if racer == 0 {
                store.put("busy", &versions[round % 2]).unwrap();
            } else {
                assert!(versions.contains(&store.read("busy", WHOLE).unwrap().unwrap()));
            }
        }
    });
}

fn a_waiting_read_sees_a_late_blob(store: &dyn Store) {
    let reads = [("early", WHOLE), ("late", WHOLE)];
    store.put("early", b"first").unwrap();
    let impatient = store.read_waiting(&reads, Duration::from_millis(5)).unwrap();
    assert_eq!(impatient, [Some("first".into()), None]);
    thread::scope(|scope| {
        let reader = scope.spawn(|| store.read_waiting(&reads, Duration::from_secs(600)));
        thread::sleep(Duration::from_millis(50));
        assert!(!reader.is_finished());
        store.put("late", b"here").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), [Some("first".into()), Some("here".into())]);
    });
}

fn local_files_are_adopted(store: &dyn Store, disk: &dyn Disk, scratch: &Path) {
    store.put("adopted/a", b"old").unwrap();
    let files = ["a", "b"].map(|name| (format!("adopted/{name}"), scratch.join(name)));
    for (name, path) in &files {
        disk.replace(path, name.as_bytes()).unwrap();
    }
    store.adopt(disk, &files).unwrap();
    for (name, _) in &files {
        assert_eq!(store.read(name, WHOLE).unwrap().unwrap(), name.as_bytes());
    }
}
