//! Passwords, and where they are needed.

use std::net::TcpListener;
use std::sync::Arc;

use caligo_redis::{Proxy, Settings};
use caligo_report::ErrorKind;
use caligo_wire::Registry;

use crate::memory::Memory;
use crate::rig::{Rig, array, assert_starts, with_password};

#[test]
fn listening_beyond_loopback_needs_a_password() {
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    with_password("secret").check(&listener).unwrap();
    let (backend, registry) = (Arc::new(Memory::default()), &mut Registry::default());
    let started = Proxy::start(listener, backend, Settings::default(), registry);
    assert_eq!(started.err().unwrap().kind(), ErrorKind::Invalid);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let limited = |max_connections| Settings { max_connections, ..Settings::default() };
    let long = "x".repeat(20_000);
    for settings in [limited(0), limited(usize::MAX), with_password(""), with_password(&long)] {
        assert_eq!(settings.check(&listener).unwrap_err().kind(), ErrorKind::Invalid);
    }
}

#[test]
fn a_stranger_can_do_nothing() {
    let rig = Rig::locked();
    for command in ["GET a", "SET a 1", "PING", "INFO", "COMMAND", "CONFIG GET *", "HELLO 3"] {
        assert_starts(&rig.ask(format!("{command}\n")), &["-NOAUTH "]);
    }
    for login in ["secre", "secrets", "\"\"", "default sesame", "reader secret", "Default secret"] {
        assert_starts(&rig.ask(format!("AUTH {login}\nGET a\n")), &["-WRONGPASS ", "-NOAUTH "]);
    }
    let replies = rig.ask("AUTH fail x\nGET a\n");
    assert_eq!(replies[0], "-ERR the service could not check the password; try again");
    assert_eq!(rig.calls(), [""; 0]);
}

#[test]
fn a_login_lasts_until_another_or_a_reset() {
    let rig = Rig::locked();
    let replies = rig.ask("AUTH secret\nGET a\nAUTH wrong\nGET b\nRESET\nGET c\n");
    assert_starts(&replies, &["+OK", "$-1", "-WRONGPASS", "$-1", "+RESET", "-NOAUTH"]);
    rig.ask("HELLO 3 AUTH reader sesame\nGET d\nHELLO 2 AUTH default secret\nGET e\n");
    assert_eq!(rig.calls(), ["default read:a read:b", "reader read:d", "default read:e"]);
}

#[test]
fn the_limits_widen_with_the_very_next_command() {
    let rig = Rig::locked();
    let (long, many) = (array(&["GET", &"k".repeat(20_000)]), array(&["DEL"; 11]));
    assert_eq!(rig.ask(&long), ["-ERR Protocol error: unauthenticated bulk length"]);
    assert_eq!(rig.ask(&many), ["-ERR Protocol error: unauthenticated multibulk length"]);
    assert_eq!(rig.ask(format!("AUTH secret\n{long}{many}")), ["+OK", "$-1", ":0"]);
}
