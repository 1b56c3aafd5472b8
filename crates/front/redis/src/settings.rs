//! What the operator chooses.

use std::net::TcpListener;

use caligo_report::{Result, fail};
use zeroize::Zeroizing;

use crate::limits::Bounds;

/// Each one has a thread.
const MAX_CONNECTIONS: usize = 65_536;

/// How a [`Proxy`](crate::Proxy) admits clients.
#[derive(Clone)]
pub struct Settings {
    /// The password of the user `default`. Without one, whoever connects is that user.
    pub password: Option<Zeroizing<String>>,
    /// How many connections may be open, logged in or not.
    pub max_connections: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { password: None, max_connections: 1024 }
    }
}

impl Settings {
    /// Refuses to listen beyond loopback without a password, and limits that cannot work.
    pub fn check(&self, listener: &TcpListener) -> Result<()> {
        let socket = listener.local_addr()?;
        match &self.password {
            None if !socket.ip().to_canonical().is_loopback() => {
                fail!(Invalid, "{socket} is beyond loopback, so listening there needs a password");
            }
            Some(password) if !(1..=Bounds::STRANGER.kept_len).contains(&password.len()) => {
                fail!(Invalid, "the password must be from 1 byte to 16KiB long");
            }
            _ => {}
        }
        if !(1..=MAX_CONNECTIONS).contains(&self.max_connections) {
            fail!(Invalid, "the limit on connections must be from 1 to {MAX_CONNECTIONS}");
        }
        Ok(())
    }
}
