//! A real S3 server, on loopback, for one test.

use std::fs::{self};
use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;

use caligo_store::{Connecting, Retrying, S3Settings, S3Store, Store};

use crate::daemon::{Daemon, free_sockets};

const USER: &str = "caligo-test";
const PASSWORD: &str = "not-a-real-secret";

/// A MinIO with one empty bucket. It is killed when this is dropped.
pub struct Minio {
    socket: SocketAddr,
    _daemon: Daemon,
}

impl Minio {
    /// The bucket's name.
    pub const BUCKET: &str = "caligo";

    /// Starts the `minio` on `PATH`, and waits until it answers.
    ///
    /// # Panics
    /// If there is none, or it does not start.
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // MinIO takes each folder of its drive for a bucket.
        fs::create_dir_all(dir.path().join("data").join(Self::BUCKET)).unwrap();
        let ([socket], mut command) = (free_sockets(), Command::new("minio"));
        command
            .args(["server", "data", "--address", &socket.to_string()])
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", dir.path())
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|it| (it, "off")));
        let store = bare_store(socket, "");
        Self { socket, _daemon: Daemon::start(&mut command, dir, |_| store.list("").is_ok()) }
    }

    /// Where it listens.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }

    /// `s3://...`, for a child process.
    pub fn location(&self, prefix: &str) -> String {
        format!("s3://{}/{prefix}", Self::BUCKET)
    }

    /// The variables with which a child process reaches this server, and nothing else.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        variables_for(self.socket)
    }

    /// The same, for a child process that reaches it through `socket`.
    pub fn variables_via(&self, socket: SocketAddr) -> Vec<(&'static str, String)> {
        variables_for(socket)
    }

    /// The store below `prefix`, with retries.
    pub fn store(&self, prefix: &str) -> Arc<dyn Store> {
        Arc::new(Retrying::new(bare_store(self.socket, prefix), &Connecting::default()))
    }
}

fn bare_store(socket: SocketAddr, prefix: &str) -> S3Store {
    let variable =
        |name: &str| variables_for(socket).into_iter().find(|it| it.0 == name).map(|it| it.1);
    S3Store::new(Minio::BUCKET, prefix, S3Settings::find(&variable, false).unwrap()).unwrap()
}

pub(crate) fn variables_for(socket: SocketAddr) -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ACCESS_KEY_ID", USER.into()),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD.into()),
        ("AWS_REGION", "us-east-1".into()),
        ("AWS_ENDPOINT_URL", format!("http://{socket}")),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
    ]
}
