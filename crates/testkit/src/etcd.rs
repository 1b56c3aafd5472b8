//! A real etcd, on loopback, for one test.

use std::net::SocketAddr;
use std::process::Command;

use crate::daemon::{Daemon, free_sockets};

/// An empty etcd of one member. It is killed when this is dropped.
pub struct EtcdServer {
    socket: SocketAddr,
    _daemon: Daemon,
}

impl EtcdServer {
    /// Starts the `etcd` on `PATH`, and waits until it serves.
    ///
    /// # Panics
    /// If there is none, or it does not start.
    pub fn start() -> Self {
        Self::start_with("http", &[])
    }

    /// With `https`, and flags that name its certificates.
    pub fn start_with(scheme: &str, flags: &[String]) -> Self {
        let [socket, peer] = free_sockets();
        let (url, peer) = (format!("{scheme}://{socket}"), format!("http://{peer}"));
        let mut command = Command::new("etcd");
        command
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .args(["--initial-cluster", &format!("default={peer}")])
            .args(flags);
        let is_ready = |log: &str| log.contains("ready to serve client requests");
        Self {
            socket,
            _daemon: Daemon::start(&mut command, tempfile::tempdir().unwrap(), is_ready),
        }
    }

    /// Where it listens for clients.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }
}
