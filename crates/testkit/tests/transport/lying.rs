//! A server that has the right key, and says what it likes.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use caligo_report::ErrorKind;
use caligo_store::{Reply, Request, ServerStore, Store};
use caligo_wire::{Frame, Identity, Limits, Registry, Responder, Server, Service, ServiceName};

use crate::{WHOLE, kind_of};

struct Liar(Vec<u8>);

impl Service for Liar {
    fn name(&self) -> ServiceName {
        *b"store\0\0\x01"
    }

    fn answer(&self, _: &[u8], responder: &mut Responder<'_>) -> io::Result<()> {
        let mut frame = Frame::default();
        frame.push(&self.0);
        responder.send(&frame)
    }
}

fn ask(request: &Request<'_>, reply: &[u8]) -> io::Result<Vec<Reply>> {
    let (listener, identity) = (TcpListener::bind("127.0.0.1:0")?, Identity::random());
    let address = identity.address("127.0.0.1", listener.local_addr()?.port()).unwrap();
    let (liar, mut registry) = (Arc::new(Liar(reply.into())), Registry::default());
    let _server =
        Server::start(listener, identity, Limits::default(), vec![liar], &mut registry).unwrap();
    ServerStore::new(address).exchange(std::slice::from_ref(request))
}

#[test]
fn a_reply_of_the_wrong_kind_count_or_length_is_refused() {
    let two_bytes = Request::Read(&[("a", 0..2)], Duration::ZERO);
    let whole = Request::Read(&[("a", WHOLE)], Duration::ZERO);
    let (append, list) = (Request::Append("log", 0..1, b"x"), Request::List("d"));
    let listing = |names: &[&str]| {
        let entry = |name: &&str| [&[5, 0, name.len() as u8], name.as_bytes(), &[0; 24]].concat();
        names.iter().flat_map(entry).chain([3]).collect::<Vec<u8>>()
    };
    assert_eq!(
        ask(&two_bytes, b"\x02\0\0\0\x02ab\x03").unwrap(),
        [Reply::Blobs(vec![Some("ab".into())])]
    );
    ask(&list, &listing(&["d/a", "d/b"])).unwrap();
    for (request, reply) in [
        (&two_bytes, &b"\x02\0\0\0\x03abc\x03"[..]),
        (&two_bytes, b"\x03"),
        (&two_bytes, b"\x01\x01\x03"),
        (&two_bytes, b"\x01\x03\x03"),
        (&two_bytes, b"\x06"),
        (&two_bytes, b""),
        (&whole, b"\x02\xff\xff\xff\xffab"),
        (&Request::Put("a", b"x"), b"\x04"),
        (&append, b"\x04"),
        (&append, b"\x02\0\0\0\0\x03"),
        (&append, b"\x02\0\0\0\0\x02\0\0\0\0\x04"),
        (&list, &listing(&["d/b", "d/a"])),
        (&list, &listing(&["e/a"])),
        (&list, &listing(&["d/../a"])),
    ] {
        assert_eq!(kind_of(ask(request, reply)), ErrorKind::Damaged, "{request:?} {reply:?}");
    }
}

#[test]
fn the_words_of_a_failure_cannot_drive_the_terminal() {
    let words = ask(&Request::List(""), b"\0\0\0\x04\x1b[2J").unwrap_err().to_string();
    assert!(words.contains("[2J") && !words.contains('\x1b'), "{words}");
}
