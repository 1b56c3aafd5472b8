//! Input that is too large, or is not the protocol at all.

use std::io::{Read, Write};

use caligo_redis::Settings;

use crate::memory::Memory;
use crate::rig::{Rig, array, assert_starts, connect, lines, read_all, wait_until};

#[test]
fn a_value_that_is_too_long_fails_only_its_command() {
    let rig = Rig::new();
    for len in [161, 20 << 20] {
        let long = "v".repeat(len);
        let commands = [
            array(&["SET", "a", &long[..160]]),
            array(&["SET", "a", &long, "NX"]),
            array(&["MSET", "b", "1", "c", &long, "d", "2"]),
            array(&["EXISTS", "a", "b", "c", "d"]),
        ];
        let error = format!("-ERR value too long: {len} bytes, and the limit is 160");
        assert_eq!(rig.ask(commands.concat()), ["+OK", &error, &error, ":1"]);
    }
}

#[test]
fn only_a_value_may_be_longer_than_64_kib() {
    let rig = Rig::over(Memory { longest_value: 9 << 20, ..Memory::default() });
    let long = "x".repeat(9 << 20);
    let (longest_key, too_long) = (&long[..65_536], &long[..65_537]);
    let commands = [
        array(&["SET", longest_key, &long]),
        array(&["GET", too_long]),
        array(&["MSET", "a", "1", too_long, "2"]),
        array(&["ECHO", too_long]),
        array(&["MSET", "a", &long, "b", &long]),
        array(&["CONFIG"; 258]),
        array(&["EXISTS", longest_key, "a"]),
    ];
    let error = "-ERR key or argument too long: 65537 bytes";
    let expected =
        ["+OK", error, error, error, "-ERR command too long", "-ERR too many arguments", ":1"];
    assert_starts(&rig.ask(commands.concat()), &expected);
}

#[test]
fn a_protocol_error_ends_the_connection_after_earlier_replies() {
    let rig = Rig::new();
    let mut tcp = connect(rig.socket);
    let nested = "*1\r\n".repeat(2_000_000);
    tcp.write_all(format!("SET a 1\nGET a\n{nested}SET b 2\n").as_bytes()).unwrap();
    let error = "-ERR Protocol error: expected '$', got '*'";
    assert_eq!(lines(&read_all(&tcp)), ["+OK", "$1", "1", error]);
    assert_eq!(rig.calls(), ["default write:a read:a"]);
}

#[test]
fn a_command_that_is_cut_short_is_not_run() {
    let rig = Rig::new();
    assert_eq!(rig.ask("GET a\n*3\r\n$3\r\nSET\r\n$1\r\na\r\n$5\r\nab"), ["$-1"]);
    assert_eq!(rig.ask("SET a 1"), [""; 0]);
    assert_eq!(rig.calls(), ["default read:a"]);
}

#[test]
fn nothing_after_an_http_request_is_run() {
    let rig = Rig::new();
    for head in ["POST / HTTP/1.1", "PUT / HTTP/1.1\r\nhost: localhost", "MULTI\r\nPOST /\r\nEXEC"]
    {
        let (mut tcp, mut replies) = (connect(rig.socket), Vec::new());
        tcp.write_all(format!("{head}\r\n\r\nSET a 1\r\n").as_bytes()).unwrap();
        tcp.read_to_end(&mut replies).unwrap();
        assert_eq!(replies, b"");
    }
    assert_eq!(rig.calls(), [""; 0]);
}

#[test]
fn a_connection_too_many_is_told_so() {
    let rig = Rig::start(Memory::default(), Settings { max_connections: 2, ..Settings::default() });
    let (first, _second) = (connect(rig.socket), connect(rig.socket));
    assert_eq!(read_all(&connect(rig.socket)), b"-ERR max number of clients reached\r\n");
    drop(first);
    wait_until(|| {
        let (mut tcp, mut reply) = (connect(rig.socket), [0; 7]);
        let asked = tcp.write_all(b"PING\n").and_then(|()| tcp.read_exact(&mut reply));
        asked.is_ok() && &reply == b"+PONG\r\n"
    });
}
