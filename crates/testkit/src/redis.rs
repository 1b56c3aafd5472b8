//! A real Redis, on loopback, for one test, and commands to compare it on.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use tempfile::TempDir;

use crate::{Dice, dice};

/// It only keeps a broken test from hanging.
const START_TIME: Duration = Duration::from_secs(60);

/// An empty Redis that saves nothing. It is killed when this is dropped.
pub struct RedisServer {
    child: Child,
    socket: SocketAddr,
    dir: TempDir,
}

impl RedisServer {
    /// Starts the `redis-server` on `PATH`, and waits until it listens.
    ///
    /// # Panics
    /// If there is none, or it does not start.
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let child = Command::new("redis-server")
            .args(["--bind", "127.0.0.1", "--port", &socket.port().to_string()])
            .args(["--save", "", "--appendonly", "no"])
            .current_dir(dir.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("`redis-server` must be on PATH");
        let (mut redis, start) = (Self { child, socket, dir }, Instant::now());
        // Its log is asked, since something else may have taken the port meanwhile.
        loop {
            let log = fs::read_to_string(redis.dir.path().join("log")).unwrap_or_default();
            if log.contains("Ready to accept connections") {
                return redis;
            }
            let is_starting =
                redis.child.try_wait().unwrap().is_none() && start.elapsed() < START_TIME;
            assert!(is_starting, "Redis did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Where it listens.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }

    /// Its process.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

impl Drop for RedisServer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Few, so that they repeat within any stretch of a pipeline.
const KEYS: [&[u8]; 12] = [
    b"a",
    b"A",
    b"b",
    b"c",
    b"ab",
    b"user:1",
    b"user:2",
    b"",
    b"two words",
    b"line\r\nbreak",
    b"\0\xff\"'\\",
    b"nx",
];

/// Each is answered without a look at any key, most with an error.
const ODDITIES: [&str; 20] = [
    "GET",
    "GET a b",
    "SET a",
    "SET a b c",
    "SET a b NX c",
    "SETNX a",
    "SETNX a b c",
    "DEL",
    "EXISTS",
    "MGET",
    "MSET a",
    "MSET a b c",
    "PING a b",
    "ECHO",
    "SELECT",
    "SELECT 0",
    "SELECT 99",
    "SELECT x",
    "EXEC",
    "NOSUCH a b",
];

/// A pipeline of so many commands and then `QUIT`, which an empty Redis and an empty proxy must
/// answer alike. It uses 12 keys, and at most 5 in a command. Some commands are wrong, and some
/// are inline. It has no `HELLO`, whose reply names the server.
pub fn redis_mix(seed: u64, commands: usize, longest_value: usize) -> Vec<u8> {
    let (mut dice, mut bytes) = (dice(seed), Vec::new());
    for _ in 0..commands {
        let mut words = draw_command(&mut dice, longest_value);
        if dice.random_ratio(1, 4) {
            words[0].make_ascii_lowercase();
        }
        if dice.random_ratio(1, 8) && words.iter().all(|word| word.len() <= 1000) {
            write_inline(&words, &mut bytes);
        } else {
            write_array(&words, &mut bytes);
        }
    }
    write_array(&[b"QUIT".into()], &mut bytes);
    bytes
}

fn draw_command(dice: &mut Dice, longest_value: usize) -> Vec<Vec<u8>> {
    let several = dice.random_range(1..=5);
    // `k` stands for a key, and `v` for a value.
    let shape = match dice.random_range(0..20) {
        0..4 => "GET k".into(),
        4..7 => "SET k v".into(),
        7 => "SET k v NX".into(),
        8..10 => "SETNX k v".into(),
        10..12 => "DEL k".into(),
        12 => format!("DEL{}", " k".repeat(several)),
        13 => format!("EXISTS{}", " k".repeat(several)),
        14..16 => format!("MGET{}", " k".repeat(several)),
        16 => format!("MSET{}", " k v".repeat(several)),
        17 => ["PING", "PING k", "ECHO k"].choose(dice).unwrap().to_string(),
        _ => ODDITIES.choose(dice).unwrap().to_string(),
    };
    let fill_in = |word: &str| match word {
        "k" => KEYS.choose(dice).unwrap().to_vec(),
        "v" => draw_value(dice, longest_value),
        _ => word.into(),
    };
    shape.split(' ').map(fill_in).collect()
}

fn draw_value(dice: &mut Dice, longest: usize) -> Vec<u8> {
    let any = dice.random_range(0..=longest);
    let mut value = vec![0; *[0, longest, any, any % 16, any % 16].choose(dice).unwrap()];
    dice.fill_bytes(&mut value);
    value
}

fn write_array(words: &[Vec<u8>], bytes: &mut Vec<u8>) {
    bytes.extend(format!("*{}\r\n", words.len()).bytes());
    for word in words {
        bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
    }
}

fn write_inline(words: &[Vec<u8>], bytes: &mut Vec<u8>) {
    for word in words {
        if !word.is_empty() && word.iter().all(u8::is_ascii_alphanumeric) {
            bytes.extend(word);
        } else {
            bytes.extend(format!("\"{}\"", word.escape_ascii()).bytes());
        }
        bytes.push(b' ');
    }
    bytes.extend(b"\r\n");
}
