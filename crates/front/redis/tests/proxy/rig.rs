//! A proxy on loopback, and a client that deals in bytes.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use caligo_redis::{Proxy, Settings};
use caligo_wire::Registry;

use crate::memory::Memory;

/// It only keeps a broken test from hanging.
const LONG: Duration = Duration::from_secs(60);

pub struct Rig {
    pub proxy: Proxy,
    pub socket: SocketAddr,
    pub memory: Memory,
    pub registry: Registry,
}

impl Rig {
    pub fn new() -> Self {
        Self::over(Memory::default())
    }

    pub fn over(memory: Memory) -> Self {
        Self::start(memory, Settings::default())
    }

    /// Its password is `secret`.
    pub fn locked() -> Self {
        Self::start(Memory::default(), with_password("secret"))
    }

    pub fn start(memory: Memory, settings: Settings) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (socket, mut registry) = (listener.local_addr().unwrap(), Registry::default());
        let proxy = Proxy::start(listener, Arc::new(memory.clone()), settings, &mut registry);
        Self { proxy: proxy.unwrap(), socket, memory, registry }
    }

    /// The lines that a new connection gets for `bytes`.
    pub fn ask(&self, bytes: impl AsRef<[u8]>) -> Vec<String> {
        lines(&exchange(self.socket, bytes.as_ref()))
    }

    /// The calls since the last look.
    pub fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.memory.calls.lock())
    }
}

pub fn with_password(password: &str) -> Settings {
    Settings { password: Some(password.to_owned().into()), ..Settings::default() }
}

pub fn connect(socket: SocketAddr) -> TcpStream {
    let tcp = TcpStream::connect(socket).unwrap();
    tcp.set_read_timeout(Some(LONG)).unwrap();
    tcp.set_write_timeout(Some(LONG)).unwrap();
    tcp
}

/// Writes everything and closes its half, and only then reads.
pub fn exchange(socket: SocketAddr, bytes: &[u8]) -> Vec<u8> {
    let mut tcp = connect(socket);
    tcp.write_all(bytes).unwrap();
    tcp.shutdown(Shutdown::Write).unwrap();
    read_all(&tcp)
}

pub fn read_all(mut tcp: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    tcp.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn lines(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes).split_terminator("\r\n").map(String::from).collect()
}

/// A command as a library sends it.
pub fn array(words: &[&str]) -> String {
    let bulks: String = words.iter().map(|it| format!("${}\r\n{it}\r\n", it.len())).collect();
    format!("*{}\r\n{bulks}", words.len())
}

pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < LONG, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Asserts that there is a line for each of `starts`, which begins with it.
#[track_caller]
pub fn assert_starts(lines: &[String], starts: &[&str]) {
    let is_match = lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(is_match && lines.len() == starts.len(), "{lines:#?}\nis not\n{starts:#?}");
}
