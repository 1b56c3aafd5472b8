//! Another project's server, as a process in a scratch folder.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// It only keeps a broken test from hanging.
const START_TIME: Duration = Duration::from_secs(120);

/// It is killed when this is dropped.
pub struct Daemon {
    child: Child,
    dir: TempDir,
}

/// Distinct ports on loopback that were free a moment ago.
pub fn free_sockets<const N: usize>() -> [SocketAddr; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap())
}

impl Daemon {
    /// Returns once `is_ready`, which is given the output so far.
    pub fn start(command: &mut Command, dir: TempDir, is_ready: impl Fn(&str) -> bool) -> Self {
        let (program, log) =
            (command.get_program().to_owned(), File::create(dir.path().join("log")).unwrap());
        command
            .current_dir(dir.path())
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let child = command.spawn().unwrap_or_else(|_| {
            panic!("{program:?} must be on PATH; .ci/run shows how to install it")
        });
        let (mut daemon, start) = (Self { child, dir }, Instant::now());
        loop {
            let log = fs::read_to_string(daemon.dir.path().join("log")).unwrap_or_default();
            if is_ready(&log) {
                return daemon;
            }
            let is_starting =
                daemon.child.try_wait().unwrap().is_none() && start.elapsed() < START_TIME;
            assert!(is_starting, "{program:?} did not start:\n{log}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
