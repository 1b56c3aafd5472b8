//! What must hold for any bytes that the parsers of this crate are given.

use std::io::{self, Read, Write};

use crate::Proxy;
use crate::channel::Carrier;
use crate::endpoint::Endpoint;
use crate::protocol::{self, Status, check_hello};
use crate::proxy::handshake::{WITH_LOGIN, ask_for, offer};

/// A client's hello, or a server's header. Only the exact hello of a service is let in.
pub fn hello(input: &[u8]) -> Option<()> {
    if let Some((status, len)) = Status::parse(*input.first_chunk()?) {
        assert!(input.starts_with(&status.header(len)));
    }
    let services = [(*b"service1", [1; 16]), (*b"service2", [1; 16]), (*b"service2", [2; 16])];
    let exact = services.iter().position(|it| input.starts_with(&protocol::hello(&it.0, &it.1)));
    assert_eq!(check_hello(input.first_chunk()?, services.into_iter()).ok(), exact);
    exact.map(drop)
}

/// A proxy's address.
pub fn proxy(input: &[u8]) -> Option<()> {
    let proxy: Proxy = str::from_utf8(input).ok()?.parse().ok()?;
    assert_eq!(proxy.to_string().parse().ok(), Some(proxy));
    Some(())
}

struct Script<'a> {
    unread: &'a [u8],
    sent: Vec<u8>,
}

impl Read for Script<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.unread.read(buffer)
    }
}

impl Carrier for Script<'_> {
    fn outlet(&mut self) -> impl Write {
        &mut self.sent
    }
}

/// All that a SOCKS5 proxy says. It is given the name unresolved, and what follows its last word is
/// left for TLS.
pub fn socks(input: &[u8]) -> Option<()> {
    let shake = |unread| {
        let (mut proxy, server) = (Script { unread, sent: Vec::new() }, Endpoint::parse("name:1"));
        offer(&mut proxy, &[WITH_LOGIN]).ok()?;
        ask_for(&mut proxy, &server.expect("an endpoint")).ok()?;
        assert!(proxy.sent.ends_with(b"\x03\x04name\0\x01"));
        Some(unread.len() - proxy.unread.len())
    };
    let len = shake(input)?;
    assert_eq!((shake(&input[..len]), shake(&input[..len - 1])), (Some(len), None));
    Some(())
}
