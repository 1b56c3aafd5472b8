//! The client's side of SOCKS5 (RFC 1928), with a login (RFC 1929).

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::{hex, random};

use crate::channel::{Carrier, Socket};
use crate::endpoint::Endpoint;

/// Tor gives up on a circuit after as long.
const CIRCUIT_TIME: Duration = Duration::from_secs(120);

const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const WITHOUT_LOGIN: u8 = 0;
pub const WITH_LOGIN: u8 = 2;
const NO_METHOD: u8 = 0xff;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Why the proxy gave no connection.
pub enum Setback {
    Unreachable(io::Error),
    /// It hung up on the offer of methods, as OpenSSH does when it takes none of them.
    NoGreeting,
    HungUp,
    Lost(io::Error),
    NotSocks,
    NoMethod,
    LoginRefused,
    Reply(u8),
}

impl From<io::Error> for Setback {
    fn from(cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => Self::HungUp,
            _ => Self::Lost(cause),
        }
    }
}

pub fn connect(proxy: &Endpoint, server: &Endpoint) -> Result<Arc<TcpStream>, Setback> {
    // Given the choice, a Tor with `PreferSOCKSNoAuth` skips the login, and so shares circuits.
    // Only a proxy that has turned the login down gets that choice.
    let mut socket = match greet(proxy, &[WITH_LOGIN]) {
        Err(Setback::NoMethod | Setback::NoGreeting) => greet(proxy, &[WITH_LOGIN, WITHOUT_LOGIN]),
        outcome => outcome,
    }?;
    ask_for(&mut socket, server)?;
    Ok(socket.tcp)
}

fn greet(proxy: &Endpoint, methods: &[u8]) -> Result<Socket, Setback> {
    let tcp = proxy.dial().map_err(Setback::Unreachable)?;
    tcp.set_write_timeout(Some(CIRCUIT_TIME))?;
    let mut socket = Socket { tcp: tcp.into(), deadline: Some(Instant::now() + CIRCUIT_TIME) };
    offer(&mut socket, methods).map(|()| socket)
}

pub fn offer(socket: &mut impl Carrier, methods: &[u8]) -> Result<(), Setback> {
    socket.outlet().write_all(&[&[VERSION, methods.len() as u8], methods].concat())?;
    match read_array(socket).map_err(Setback::from) {
        Ok([VERSION, WITH_LOGIN]) => log_in(socket),
        // Some proxies that know no logins say this whatever is offered.
        Ok([VERSION, WITHOUT_LOGIN]) => Ok(()),
        Ok([VERSION, NO_METHOD]) => Err(Setback::NoMethod),
        Ok(_) => Err(Setback::NotSocks),
        Err(Setback::HungUp) => Err(Setback::NoGreeting),
        Err(setback) => Err(setback),
    }
}

/// Tor keeps connections with different logins on different circuits.
fn log_in(socket: &mut impl Carrier) -> Result<(), Setback> {
    let [user, password] = [(); 2].map(|()| with_len(&hex(&random::<16>())));
    socket.outlet().write_all(&[&[LOGIN_VERSION][..], &user, &password].concat())?;
    match read_array(socket)? {
        // Some proxies answer with the version of SOCKS itself.
        [LOGIN_VERSION | VERSION, 0] => Ok(()),
        [LOGIN_VERSION | VERSION, _] => Err(Setback::LoginRefused),
        _ => Err(Setback::NotSocks),
    }
}

pub fn ask_for(socket: &mut impl Carrier, server: &Endpoint) -> Result<(), Setback> {
    let (kind, host) = match server.host.parse() {
        Ok(IpAddr::V4(ip)) => (IPV4, ip.octets().into()),
        Ok(IpAddr::V6(ip)) => (IPV6, ip.octets().into()),
        Err(_) => (NAME, with_len(&server.host)),
    };
    let request = [&[VERSION, CONNECT, 0, kind][..], &host, &server.port.to_be_bytes()].concat();
    socket.outlet().write_all(&request)?;
    match read_array(socket)? {
        [VERSION, 0] => {}
        [VERSION, code] => return Err(Setback::Reply(code)),
        _ => return Err(Setback::NotSocks),
    }
    let bound_host_len = match read_array(socket)? {
        [_, IPV4] => 4,
        [_, IPV6] => 16,
        [_, NAME] => read_array::<1>(socket)?[0].into(),
        _ => return Err(Setback::NotSocks),
    };
    Ok(socket.read_exact(&mut vec![0; bound_host_len + size_of::<u16>()])?)
}

fn with_len(text: &str) -> Vec<u8> {
    [&[u8::try_from(text.len()).expect("hosts and logins are short")], text.as_bytes()].concat()
}

fn read_array<const N: usize>(socket: &mut impl Read) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    socket.read_exact(&mut array).map(|()| array)
}
