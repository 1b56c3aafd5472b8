//! A real Redis, on loopback, for one test.

use std::net::SocketAddr;
use std::process::Command;

use crate::daemon::{Daemon, free_sockets};

/// An empty Redis that saves nothing. It is killed when this is dropped.
pub struct RedisServer {
    socket: SocketAddr,
    _daemon: Daemon,
}

impl RedisServer {
    /// Starts the `redis-server` on `PATH`, and waits until it listens.
    ///
    /// # Panics
    /// If there is none, or it does not start.
    pub fn start() -> Self {
        let ([socket], mut command) = (free_sockets(), Command::new("redis-server"));
        command.args(["--bind", "127.0.0.1", "--port", &socket.port().to_string()]).args([
            "--save",
            "",
            "--appendonly",
            "no",
        ]);
        // Its log is asked, since something else may have taken the port meanwhile.
        let is_ready = |log: &str| log.contains("Ready to accept connections");
        Self {
            socket,
            _daemon: Daemon::start(&mut command, tempfile::tempdir().unwrap(), is_ready),
        }
    }

    /// Where it listens.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }
}
