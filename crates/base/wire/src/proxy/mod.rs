//! Connections through a SOCKS5 proxy, such as Tor.
//!
//! The server's name goes to the proxy unresolved, and no two connections share a login.

pub(crate) mod handshake;

use std::fmt;
use std::net::TcpStream;
use std::str::FromStr;
use std::sync::Arc;

use caligo_report::{Error, ErrorKind, Result, error};

use crate::Address;
use crate::endpoint::Endpoint;
use handshake::Setback;

/// Where a SOCKS5 proxy listens: `HOST:PORT`, with `socks5://` or `socks5h://` before it or not.
/// Whichever is written, it is the proxy that resolves names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Proxy(Endpoint);

impl Proxy {
    /// A socket whose next byte goes to `server`.
    pub(crate) fn connect(&self, server: &Address) -> Result<Arc<TcpStream>> {
        handshake::connect(&self.0, &server.endpoint).map_err(|it| self.explain(it, server))
    }

    fn explain(&self, setback: Setback, server: &Address) -> Error {
        let (kind, reason) = match setback {
            Setback::Unreachable(cause) => {
                return error!(
                    NotNow,
                    "cannot reach the proxy {self}: {cause}; check that it is running"
                );
            }
            Setback::NotSocks => {
                return error!(
                    Invalid,
                    "{self} does not answer as a SOCKS5 proxy does; check its port (Tor's is \
                     usually 9050, and Tor Browser's 9150)"
                );
            }
            Setback::NoMethod | Setback::LoginRefused => {
                return error!(
                    NotAllowed,
                    "the proxy {self} wants a login of its own; use one that takes any, as Tor does"
                );
            }
            Setback::NoGreeting | Setback::HungUp => (ErrorKind::NotNow, "it hung up".into()),
            Setback::Lost(cause) => (ErrorKind::NotNow, cause.to_string()),
            Setback::Reply(code) => describe(code),
        };
        let advice = match kind {
            ErrorKind::NotNow => "check the address, or try again",
            _ => "check the address, and the proxy's settings",
        };
        Error::new(
            kind,
            format!("the proxy {self} did not connect to {server}: {reason}; {advice}"),
        )
    }
}

/// RFC 1928, section 6. Tor sends the codes from 0xf0 only on a port with `ExtendedErrors`.
fn describe(code: u8) -> (ErrorKind, String) {
    use ErrorKind::{Invalid, NotAllowed, NotNow};
    let (kind, reason) = match code {
        1 => (NotNow, "it failed, and does not say why"),
        // With Tor these may be the rules of one exit, and the next try gets another circuit.
        2 => (NotNow, "its rules forbid the connection"),
        3 => (NotNow, "the network is unreachable"),
        4 => (NotNow, "the host is unreachable"),
        5 => (NotNow, "the host refused the connection"),
        6 | 0xf7 => (NotNow, "the attempt took too long"),
        7 => (Invalid, "it does not make outgoing connections"),
        8 => (Invalid, "it does not take this type of address"),
        0xf0 => (NotNow, "the onion service was not found"),
        0xf1..=0xf3 => (NotNow, "the onion service is unreachable"),
        0xf4 | 0xf5 => (NotAllowed, "the onion service wants a key that Tor does not have"),
        0xf6 => (Invalid, "the onion address is not valid"),
        _ => return (NotNow, format!("it failed with code {code}")),
    };
    (kind, reason.into())
}

impl FromStr for Proxy {
    type Err = Error;

    /// No error quotes the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        let wrong = |what: &str| {
            error!(Invalid, "the proxy's address {what}; write it like socks5://127.0.0.1:9050")
        };
        let text = text.trim();
        let (scheme, rest) = text.split_once("://").unwrap_or(("socks5", text));
        if !["socks5", "socks5h"].iter().any(|it| scheme.eq_ignore_ascii_case(it)) {
            return Err(wrong("has a scheme other than socks5 or socks5h"));
        }
        if rest.contains('@') {
            return Err(wrong("cannot have a user name, since each connection makes up its own"));
        }
        Endpoint::parse(rest.trim_end_matches('/')).map(Self).map_err(wrong)
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "socks5://{}", self.0)
    }
}
