//! A real etcd, on loopback, for one test.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// It only keeps a broken test from hanging.
const START_TIME: Duration = Duration::from_secs(120);

/// An empty etcd of one member. It is killed when this is dropped.
pub struct EtcdServer {
    child: Child,
    socket: SocketAddr,
    dir: TempDir,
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
        let dir = tempfile::tempdir().unwrap();
        let [socket, peer] = [(); 2]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|it| it.local_addr().unwrap());
        let (log, url, peer) = (
            File::create(dir.path().join("log")).unwrap(),
            format!("{scheme}://{socket}"),
            format!("http://{peer}"),
        );
        let child = Command::new("etcd")
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .args(["--initial-cluster", &format!("default={peer}")])
            .args(flags)
            .current_dir(dir.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("`etcd` must be on PATH; .ci/run shows how to install it");
        let (mut etcd, start) = (Self { child, socket, dir }, Instant::now());
        loop {
            let log = fs::read_to_string(etcd.dir.path().join("log")).unwrap_or_default();
            if log.contains("ready to serve client requests") {
                return etcd;
            }
            let is_starting =
                etcd.child.try_wait().unwrap().is_none() && start.elapsed() < START_TIME;
            assert!(is_starting, "etcd did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Where it listens for clients.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }
}

impl Drop for EtcdServer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
