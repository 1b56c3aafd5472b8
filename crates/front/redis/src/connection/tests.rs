//! The limits that a test can reach only by lowering them.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use caligo_report::{Result, fail};
use caligo_wire::Registry;

use crate::limits::Patience;
use crate::{Backend, Keyspace, Outcome, Proxy, Settings, Step};

/// It only keeps a broken test from hanging.
const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(200);
/// More than the kernel buffers in both directions together.
const FLOOD_LEN: usize = 200 << 20;

struct Empty;

impl Keyspace for Empty {
    fn run(&self, steps: &[Step<'_>]) -> Result<Vec<Outcome>> {
        Ok(vec![Outcome::Absent; steps.len()])
    }
}

impl Backend for Empty {
    fn longest_value(&self) -> usize {
        100
    }

    fn most_steps(&self) -> usize {
        100
    }

    fn capacity(&self) -> u64 {
        0
    }

    fn default_user(&self) -> Arc<dyn Keyspace> {
        Arc::new(Self)
    }

    fn log_in(&self, _: &[u8], _: &[u8]) -> Result<Arc<dyn Keyspace>> {
        fail!(NotAllowed, "no such user")
    }
}

fn start(password: Option<&str>, patience: Patience) -> (Proxy, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = listener.local_addr().unwrap();
    let settings =
        Settings { password: password.map(|it| it.to_owned().into()), ..Settings::default() };
    let registry = &mut Registry::default();
    (Proxy::start_with(listener, Arc::new(Empty), settings, patience, registry).unwrap(), socket)
}

fn connect(socket: SocketAddr) -> TcpStream {
    let tcp = TcpStream::connect(socket).unwrap();
    tcp.set_read_timeout(Some(LONG)).unwrap();
    tcp
}

fn read_all(mut tcp: &TcpStream) -> String {
    let mut text = String::new();
    tcp.read_to_string(&mut text).unwrap();
    text
}

fn echo() -> String {
    format!("*2\r\n$4\r\nECHO\r\n$60000\r\n{}\r\n", "x".repeat(60_000))
}

/// Repeats `command`, and reads nothing, until a write fails. Gives what was written, and why.
fn flood(mut tcp: &TcpStream, command: &str, timeout: Duration) -> (usize, ErrorKind) {
    tcp.set_write_timeout(Some(timeout)).unwrap();
    let mut len = 0;
    while len < FLOOD_LEN {
        match tcp.write(&command.as_bytes()[len % command.len()..]) {
            Ok(written) => len += written,
            Err(error) => return (len, error.kind()),
        }
    }
    panic!("the proxy never pushed back");
}

#[test]
fn a_spent_budget_stops_the_reading_and_loses_no_reply() {
    let (_proxy, socket) = start(None, Patience { unsent_len: 1 << 20, ..Patience::default() });
    let (greedy, mut modest) = (connect(socket), connect(socket));
    let (len, why) = flood(&greedy, &echo(), SHORT);
    assert_eq!(why, ErrorKind::WouldBlock);

    modest.write_all(b"GET a\r\nQUIT\r\n").unwrap();
    assert_eq!(read_all(&modest), "$-1\r\n+OK\r\n");

    greedy.shutdown(Shutdown::Write).unwrap();
    let reply = format!("$60000\r\n{}\r\n", "x".repeat(60_000));
    assert!(read_all(&greedy) == reply.repeat(len / echo().len()));
}

#[test]
fn a_stuck_client_is_closed_and_its_share_of_the_budget_comes_back() {
    let stuck_time = Duration::from_secs(1);
    let (proxy, socket) =
        start(None, Patience { unsent_len: 1 << 20, stuck_time, ..Patience::default() });
    let (_, why) = flood(&connect(socket), &echo(), LONG);
    assert!(matches!(why, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{why}");
    while proxy.shared().connections() > 0 {
        thread::yield_now();
    }
    assert!(proxy.shared().budget.has_room());
}

#[test]
fn a_stranger_has_no_share_of_the_budget() {
    let (proxy, socket) = start(Some("secret"), Patience { unsent_len: 1, ..Patience::default() });
    let stranger = connect(socket);
    flood(&stranger, &"GET a\n".repeat(10_000), SHORT);
    assert!(proxy.shared().budget.has_room());
}

#[test]
fn only_who_logs_in_may_stay() {
    let login_time = Duration::from_secs(1);
    let (_proxy, socket) = start(Some("secret"), Patience { login_time, ..Patience::default() });
    let mut user = connect(socket);
    user.write_all(b"AUTH secret\r\n").unwrap();
    let (silent, mut busy) = (connect(socket), connect(socket));
    // `RESET` must not renew a stranger's time.
    let mut reply = *b"+RESET\r\n";
    while &reply == b"+RESET\r\n" {
        thread::sleep(Duration::from_millis(20));
        busy.write_all(b"RESET\r\n").unwrap();
        busy.read_exact(&mut reply).unwrap();
    }
    assert_eq!(&reply, b"-NOAUTH ");
    assert_eq!(read_all(&silent), "-NOAUTH no login in time\r\n");
    user.write_all(b"QUIT\r\n").unwrap();
    assert_eq!(read_all(&user), "+OK\r\n+OK\r\n");
}

#[test]
fn a_client_that_reads_nothing_does_not_keep_the_proxy_from_stopping() {
    let patience =
        Patience { unsent_len: 1 << 20, grace: SHORT, stuck_time: Duration::MAX, login_time: LONG };
    let (proxy, socket) = start(None, patience);
    let client = connect(socket);
    flood(&client, &echo(), SHORT);
    drop(proxy);
}
