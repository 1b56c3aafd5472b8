//! Our server, as an honest client meets it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use caligo_report::ErrorKind;
use caligo_store::{
    Connecting, Event, Location, MemoryStore, RecordingStore, Reply, Request, ServerStore, Serving,
    Store,
};
use caligo_testkit::{Link, LocalServer, noise};

use crate::{WHOLE, conforms, kind_of, wait_until};

#[test]
fn a_served_folder_conforms() {
    let dir = tempfile::tempdir().unwrap();
    let server = LocalServer::start_with(Serving::folder(dir.path()).unwrap());
    conforms(&ServerStore::new(server.address()));
}

#[test]
fn each_step_of_an_access_is_one_round_trip() {
    let server = LocalServer::start(Arc::new(MemoryStore::default()));
    let link = Link::start(server.socket(), Duration::from_millis(2));
    let store =
        Location::Server(link.reroute(&server.address())).open(&Connecting::default()).unwrap();
    let blob = noise(0, 4 << 20);
    store.put("big", &blob).unwrap();
    assert_eq!(link.round_trips(), 2, "one for TLS, and none for the hello");

    let head = [("big", 0..9)];
    let first = [
        Request::Append("log", 0..9, b"x"),
        Request::Read(&head, Duration::ZERO),
        Request::List("log"),
    ];
    store.exchange(&first).unwrap();
    let reads: Vec<_> = (0..1000).map(|at| ("big", at * 4000..at * 4000 + 65_536)).collect();
    for ((_, range), bytes) in reads.iter().zip(store.read_many(&reads).unwrap()) {
        assert!(bytes.unwrap() == blob[range.start as usize..range.end as usize]);
    }
    let wait = Request::Read(&[("new", WHOLE)], Duration::from_secs(60));
    store.exchange(&[Request::PutIfAbsent("new", b"x"), wait, Request::List("log")]).unwrap();
    assert_eq!(link.round_trips(), 5);
    assert!(link.bytes_up() > 4 << 20 && link.bytes_down() > 65_536_000);

    link.cut();
    assert_eq!(store.read("new", WHOLE).unwrap().unwrap(), b"x");
}

#[test]
fn a_long_wait_is_resumed_keeps_its_order_and_does_not_poll() {
    let backing = Arc::new(RecordingStore::new(MemoryStore::default()));
    let server = LocalServer::start(backing.clone());
    let link = Link::start(server.socket(), Duration::ZERO);
    let store = ServerStore::new(link.reroute(&server.address()));
    let wait = Request::Read(&[("late", WHOLE)], Duration::MAX);
    let requests = [Request::PutIfAbsent("mine", b"x"), wait, Request::List("")];
    let replies = thread::scope(|scope| {
        let waiter = scope.spawn(|| store.exchange(&requests).unwrap());
        wait_until(|| link.round_trips() == 2);
        server.client().put("late", b"y").unwrap();
        waiter.join().unwrap()
    });
    assert_eq!(replies[..2], [Reply::Created(true), Reply::Blobs(vec![Some("y".into())])]);
    assert!(matches!(&replies[2], Reply::Listing(blobs) if blobs.len() == 2));
    assert!(backing.take_events().len() < 10);
}

#[test]
fn an_append_writes_once_however_many_numbers_are_taken() {
    let backing = Arc::new(RecordingStore::new(MemoryStore::default()));
    let server = LocalServer::start(backing.clone());
    let store = server.client();
    for entry in 0..50 {
        assert_eq!(store.append("log", 0..99, &[entry]).unwrap().earlier.len(), usize::from(entry));
    }
    let events = backing.take_events();
    assert_eq!(events.iter().filter(|(_, event)| matches!(event, Event::Put(..))).count(), 50);
}

#[test]
fn a_blob_that_changed_behind_the_server_is_read_whole() {
    let backing = Arc::new(MemoryStore::default());
    let server = LocalServer::start(backing.clone());
    backing.put("smuggled", b"0123456789").unwrap();
    let found = server.client().read_waiting(&[("smuggled", WHOLE)], Duration::MAX).unwrap();
    assert_eq!(found, [Some("0123456789".into())]);
}

#[test]
fn a_wrong_pin_or_credential_gets_nothing_through() {
    let backing = Arc::new(MemoryStore::default());
    let server = LocalServer::start(backing.clone());
    let line = server.address().secret_line();
    for (part, words) in [(3, "pinned key"), (4, "credential")] {
        let right = line.split('/').nth(part).unwrap();
        let wrong = line.replace(right, &"0".repeat(right.len()));
        let store = Location::parse(wrong.as_ref()).unwrap().open(&Connecting::default()).unwrap();
        let error = store.put("blob", &vec![0; 20 << 20]).unwrap_err();
        assert!(error.to_string().contains(words) && !error.to_string().contains(right), "{error}");
        assert_eq!(kind_of::<()>(Err(error)), ErrorKind::NotAllowed);
    }
    assert_eq!(backing.list("").unwrap(), []);
}

#[test]
fn clients_cannot_reach_the_identity_and_a_second_server_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let server = LocalServer::start_with(Serving::folder(dir.path()).unwrap());
    let (store, saved) = (server.client(), std::fs::read(dir.path().join("identity")).unwrap());
    assert_eq!(store.list("").unwrap(), []);
    assert_eq!(store.read("identity", WHOLE).unwrap(), None);
    store.put("identity", b"mine").unwrap();
    store.delete("identity").unwrap();
    assert_eq!(std::fs::read(dir.path().join("identity")).unwrap(), saved);
    assert_eq!(Serving::folder(dir.path()).err().unwrap().kind(), ErrorKind::NotNow);
}

#[test]
fn stopping_ends_a_waiting_read() {
    let backing = Arc::new(RecordingStore::new(MemoryStore::default()));
    let server = LocalServer::start(backing.clone());
    let store = ServerStore::new(server.address());
    backing.take_events();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| store.read_waiting(&[("never", WHOLE)], Duration::MAX));
        wait_until(|| !backing.take_events().is_empty());
        drop(server);
        assert_eq!(kind_of(waiter.join().unwrap()), ErrorKind::NotNow);
    });
}
