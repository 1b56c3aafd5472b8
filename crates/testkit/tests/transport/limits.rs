//! What our server refuses, and how it counts.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use caligo_report::ErrorKind;
use caligo_store::{MemoryStore, ServerStore, Serving, Store};
use caligo_testkit::{FlakyStore, LocalServer, noise};
use caligo_wire::{Client, Frame, Identity};

use crate::{WHOLE, kind_of, wait_until};

struct Watched {
    server: LocalServer,
    metrics: SocketAddr,
}

impl Watched {
    fn start(mut serving: Serving, adjust: impl FnOnce(&mut Serving)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let metrics = listener.local_addr().unwrap();
        serving.metrics = Some(listener);
        adjust(&mut serving);
        Self { server: LocalServer::start_with(serving), metrics }
    }

    fn in_memory(adjust: impl FnOnce(&mut Serving)) -> Self {
        Self::start(Serving::new(Arc::new(MemoryStore::default()), Identity::random()), adjust)
    }

    /// A client that does not retry.
    fn client(&self) -> ServerStore {
        ServerStore::new(self.server.address())
    }

    fn page(&self, path: &str) -> String {
        let mut tcp = TcpStream::connect(self.metrics).unwrap();
        tcp.write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).unwrap();
        std::io::read_to_string(tcp).unwrap()
    }

    fn metric(&self, name: &str) -> u64 {
        let (page, start) = (self.page("/metrics"), format!("caligo_{name} "));
        page.lines().find_map(|line| line.strip_prefix(&start)).expect(&page).parse().unwrap()
    }

    fn refusals(&self, reason: &str) -> u64 {
        self.metric(&format!("refusals_total{{reason=\"{reason}\"}}"))
    }
}

#[test]
fn the_frame_limit_bounds_one_blob_and_not_a_batch() {
    let backing = Arc::new(MemoryStore::default());
    backing.put("huge", &[1; 70_000]).unwrap();
    let serving = Serving::new(backing, Identity::random());
    let watched = Watched::start(serving, |it| it.limits.frame_len = 64 << 10);
    let store = watched.client();
    assert_eq!(kind_of(store.put("more", &vec![0; 9 << 20])), ErrorKind::TooLarge);
    assert_eq!(watched.refusals("frame"), 1);
    assert_eq!(kind_of(store.read("huge", WHOLE)), ErrorKind::TooLarge);
    let many = store.read_many(&vec![("huge", 0..1000); 9000]).unwrap();
    assert!(many == vec![Some(vec![1; 1000]); 9000]);
    let names: Vec<_> = (0..30_000).map(|it| format!("name{it}")).chain(["huge".into()]).collect();
    store.delete_many(&names.iter().map(String::as_str).collect::<Vec<_>>()).unwrap();
    assert_eq!(store.list("").unwrap(), []);
}

#[test]
fn a_client_beyond_the_limit_is_told_to_retry_and_strangers_take_no_place() {
    let watched = Watched::in_memory(|it| it.limits.connections = 1);
    let _strangers = [(); 5].map(|()| TcpStream::connect(watched.server.socket()).unwrap());
    let first = watched.client();
    first.put("blob", b"x").unwrap();
    assert_eq!(kind_of(watched.client().list("")), ErrorKind::NotNow);
    assert_eq!(watched.refusals("connections"), 1);
    thread::scope(|scope| {
        let patient = scope.spawn(|| watched.server.client().list("").unwrap().len());
        wait_until(|| watched.refusals("connections") > 1);
        drop(first);
        assert_eq!(patient.join().unwrap(), 1);
    });
}

#[test]
fn an_idle_connection_is_closed_and_silently_replaced() {
    let watched = Watched::in_memory(|it| it.limits.idle_time = Duration::from_millis(100));
    let store = watched.client();
    store.put("blob", b"x").unwrap();
    wait_until(|| watched.metric("connections") == 0);
    assert!(store.put_if_absent("other", b"y").unwrap());
}

#[test]
fn a_trickle_does_not_prolong_a_handshake() {
    let watched = Watched::in_memory(|it| it.limits.handshake_time = Duration::from_millis(200));
    let mut tcp = TcpStream::connect(watched.server.socket()).unwrap();
    tcp.write_all(&[22, 3, 1, 0x3f, 0xff]).unwrap();
    let is_cut_off = (0..3000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        tcp.write_all(&[1]).is_err()
    });
    assert!(is_cut_off);
    wait_until(|| watched.refusals("handshake") == 1);
}

#[test]
fn a_small_budget_only_slows_large_calls() {
    let watched = Watched::in_memory(|it| it.limits.bytes_in_flight = 1 << 20);
    let (store, blob) = (watched.client(), noise(0, 3 << 20));
    thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| {
                store.put("shared", &blob).unwrap();
                assert!(store.read("shared", WHOLE).unwrap().unwrap() == blob);
            });
        }
    });
    assert_eq!(watched.metric("store_stored_bytes"), 3 << 20);
}

#[test]
fn rubbish_is_refused_and_harms_nobody() {
    let watched = Watched::in_memory(|_| {});
    let mut tcp = TcpStream::connect(watched.server.socket()).unwrap();
    tcp.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let _ = tcp.read_to_end(&mut Vec::new());
    wait_until(|| watched.refusals("handshake") == 1);

    let send = |service: &[u8; 8], bytes: &[u8]| {
        let mut frame = Frame::default();
        frame.push(bytes);
        Client::new(watched.server.address(), *service).call(&frame, Duration::ZERO, |reply| {
            let [tag, _, high, low] = reply.array()?;
            reply.bytes(u16::from_be_bytes([high, low]).into()).map(|_| tag)
        })
    };
    assert_eq!(kind_of(send(b"other\0\0\x01", b"")), ErrorKind::Unsupported);
    let escaping = b"\0\0\0\x01\x01\0\x0b../identity\0\0\0\0";
    let overlong = b"\0\0\0\x01\x01\0\x01a\xff\xff\xff\xff";
    for bytes in [&b""[..], &[0xff; 4], escaping, overlong, &noise(0, 999)] {
        assert_eq!(send(b"store\0\0\x01", bytes).unwrap(), 0, "the tag of a failure");
    }
    assert_eq!(watched.client().list("").unwrap(), []);
}

#[test]
fn the_quota_holds_across_races_overwrites_deletions_and_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Watched::start(Serving::folder(dir.path()).unwrap(), |it| it.quota = Some(1000));
    let watched = start();
    let store = watched.client();
    thread::scope(|scope| {
        for racer in 0..8 {
            let store = &store;
            scope.spawn(move || store.put(&format!("race/{racer}"), &[0; 300]));
        }
    });
    let winners = store.list("race").unwrap();
    assert_eq!((winners.len(), watched.metric("store_stored_bytes")), (3, 900));
    assert!(!store.put_if_absent(&winners[0].name, &[0; 999]).unwrap());
    store.put(&winners[0].name, &[0; 400]).unwrap();
    store.put(&winners[1].name, &[0; 100]).unwrap();
    store.delete_many(&[&winners[2].name, &winners[2].name, "absent"]).unwrap();
    assert_eq!(watched.metric("store_stored_bytes"), 500);

    drop(watched);
    let watched = start();
    assert_eq!(kind_of(watched.server.client().put("more", &[0; 501])), ErrorKind::Full);
    watched.client().put("more", &[0; 500]).unwrap();
    assert_eq!(kind_of(watched.client().append("log", 0..9, b"x")), ErrorKind::Full);
}

#[test]
fn the_count_of_stored_bytes_survives_a_flaky_backing() {
    let backing = Arc::new(MemoryStore::default());
    let flaky = Arc::new(FlakyStore::new(backing.clone(), 1, 0.2));
    let watched = Watched::start(Serving::new(flaky, Identity::random()), |_| {});
    let store = watched.server.client();
    for round in 0..60 {
        store.put(&format!("blob{}", round % 7), &vec![0; round * 37 % 100]).unwrap();
        store.delete(&format!("blob{}", round % 11)).unwrap();
        let stored = backing.list("").unwrap().iter().map(|blob| blob.len).sum::<u64>();
        assert_eq!(watched.metric("store_stored_bytes"), stored);
    }
}

#[test]
fn metrics_count_calls_and_bytes_and_name_no_blob() {
    let watched = Watched::in_memory(|it| it.quota = Some(9999));
    let store = watched.client();
    store.put("telltale", &[0; 2000]).unwrap();
    store.read_many(&[("telltale", WHOLE), ("telltale", WHOLE)]).unwrap();
    assert_eq!(watched.metric("store_requests_total{kind=\"put\"}"), 1);
    assert_eq!(watched.metric("store_requests_total{kind=\"read\"}"), 1);
    assert_eq!(watched.metric("received_bytes_total") / 1000, 2);
    assert_eq!(watched.metric("sent_bytes_total") / 1000, 4);
    assert_eq!((watched.metric("connections"), watched.metric("store_quota_bytes")), (1, 9999));
    assert!(!watched.page("/metrics").contains("telltale"));
    assert!(watched.page("/").starts_with("HTTP/1.1 404"));
}
