//! How commands become calls. A short pipeline is one write, and arrives whole on loopback.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use caligo_testkit::redis_mix;

use crate::memory::Memory;
use crate::rig::{Rig, array, assert_starts, connect, exchange, lines, read_all, wait_until};

#[test]
fn a_pipeline_is_one_call_with_a_step_for_each_key_named() {
    let rig = Rig::new();
    let replies = rig.ask(
        "SET a 1\nPING\nGET a\nGET a\nGET\nMSET a 2 a 3\nECHO x\nINCR a\nSETNX a 4\n\
         AUTH default x\nDEL a a\nAUTH no no\nEXISTS a a\nQUIT\n",
    );
    let expected = "+OK +PONG $1 1 $1 1 -ERR +OK $1 x -ERR :0 +OK :1 -WRONGPASS :0 +OK";
    assert_starts(&replies, &expected.split(' ').collect::<Vec<_>>());
    let steps = "write:a read:a read:a write:a +write:a add:a delete:a +delete:a read:a +read:a";
    assert_eq!(rig.calls(), [format!("default {steps}")]);
}

#[test]
fn all_that_arrives_during_a_call_goes_in_the_next() {
    let rig = Rig::new();
    let (mut tcp, epoch) = (connect(rig.socket), rig.memory.gate.lock());
    tcp.set_nodelay(true).unwrap();
    tcp.write_all(b"GET first\n").unwrap();
    wait_until(|| rig.memory.calls.lock().len() == 1);
    // More than one read takes, and less than a socket holds.
    for _ in 0..10 {
        tcp.write_all(array(&["GET", "a-longer-key"]).repeat(100).as_bytes()).unwrap();
    }
    tcp.shutdown(Shutdown::Write).unwrap();
    drop(epoch);
    assert_eq!(lines(&read_all(&tcp)).len(), 1001);
    let steps: Vec<_> = rig.calls().iter().map(|call| call.matches("read").count()).collect();
    assert_eq!(steps, [1, 1000]);
}

#[test]
fn a_command_never_spans_two_calls() {
    let rig = Rig::over(Memory { most_steps: 3, ..Memory::default() });
    let replies = rig.ask("GET a\nGET b\nDEL c d\nGET e\nEXISTS a b c d\nMSET f 1 g 2 h 3\n");
    assert_starts(&replies, &["$-1", "$-1", ":0", "$-1", "-ERR too many keys: 4", "+OK"]);
    let calls = ["read:a read:b", "delete:c +delete:d read:e", "write:f +write:g +write:h"];
    assert_eq!(rig.calls(), calls.map(|steps| format!("default {steps}")));
}

#[test]
fn a_change_of_user_splits_the_call() {
    let rig = Rig::new();
    rig.ask("GET a\nAUTH reader sesame\nGET b\nAUTH reader sesame\nGET c\nRESET\nGET d\n");
    assert_eq!(rig.calls(), ["default read:a", "reader read:b read:c", "default read:d"]);
}

#[test]
fn a_failed_call_fails_each_of_its_commands_and_is_not_repeated() {
    let rig = Rig::over(Memory { most_steps: 3, ..Memory::default() });
    let replies = rig.ask("SET a 1\nPING\nMGET b fail\nGET c\n");
    let unsure = "-ERR this command may or may not have taken effect: no balancer";
    assert_starts(&replies, &[unsure, "+PONG", unsure, "$-1"]);
    assert_eq!(rig.calls().len(), 2);
}

#[test]
fn replies_do_not_depend_on_how_a_pipeline_is_batched() {
    let mix = redis_mix(7, 3000, 160);
    let replies = |most_steps| {
        let rig = Rig::over(Memory { most_steps, ..Memory::default() });
        exchange(rig.socket, &mix)
    };
    assert!(replies(5) == replies(10_000));
}

#[test]
fn a_client_may_write_a_huge_pipeline_before_it_reads() {
    let value = "v".repeat(50_000);
    let rig = Rig::over(Memory { longest_value: value.len(), ..Memory::default() });
    let pair = array(&["SET", "a", &value]) + &array(&["GET", "a"]);
    let replies = exchange(rig.socket, pair.repeat(1500).as_bytes());
    assert!(replies == format!("+OK\r\n$50000\r\n{value}\r\n").repeat(1500).as_bytes());
    let most_writes = rig.calls().iter().map(|call| call.matches("write").count()).max();
    assert!(most_writes.unwrap() * value.len() <= (8 << 20) + value.len());
}

#[test]
fn a_slow_service_slows_the_client() {
    let rig = Rig::new();
    let (mut tcp, _epoch) = (connect(rig.socket), rig.memory.gate.lock());
    tcp.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let megabyte = array(&["GET", &"k".repeat(1000)]).repeat(1000);
    let error = (0..200).find_map(|_| tcp.write_all(megabyte.as_bytes()).err());
    assert_eq!(error.expect("the proxy never pushed back").kind(), ErrorKind::WouldBlock);
    assert!(rig.calls().len() <= 1);
}

#[test]
fn stopping_answers_the_call_in_hand_and_ends_every_connection() {
    let Rig { proxy, socket, memory, .. } = Rig::new();
    let (idle, mut busy, epoch) = (connect(socket), connect(socket), memory.gate.lock());
    busy.write_all(b"SET a 1\n").unwrap();
    wait_until(|| memory.calls.lock().len() == 1);
    let stopping = thread::spawn(|| drop(proxy));
    assert_eq!(read_all(&idle), b"");
    busy.write_all(b"SET b 2\n").unwrap();
    assert!(!stopping.is_finished());
    drop(epoch);
    assert_eq!(read_all(&busy), b"+OK\r\n");
    stopping.join().unwrap();
    assert_eq!(*memory.calls.lock(), ["default write:a"]);
    assert_eq!(Arc::strong_count(&memory.gate), 1, "a thread still has the service");
}
