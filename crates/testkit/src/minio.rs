//! A real S3 server, on loopback, for one test.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_store::{Connecting, Retrying, S3Settings, S3Store, Store};
use tempfile::TempDir;

const USER: &str = "caligo-test";
const PASSWORD: &str = "not-a-real-secret";
/// It only keeps a broken test from hanging.
const START_TIME: Duration = Duration::from_secs(120);

/// A MinIO with one empty bucket. It is killed when this is dropped.
pub struct Minio {
    child: Child,
    socket: SocketAddr,
    dir: TempDir,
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
        let socket = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let child = Command::new("minio")
            .args(["server", "data", "--address", &socket.to_string()])
            .current_dir(dir.path())
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", dir.path())
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|it| (it, "off")))
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .expect("`minio` must be on PATH; .ci/run shows how to install it");
        let (mut minio, start) = (Self { child, socket, dir }, Instant::now());
        let store = minio.bare_store("");
        while let Err(error) = store.list("") {
            let is_starting =
                minio.child.try_wait().unwrap().is_none() && start.elapsed() < START_TIME;
            let log = fs::read_to_string(minio.dir.path().join("log")).unwrap_or_default();
            assert!(is_starting, "MinIO did not start: {error}\n{log}");
            std::thread::sleep(Duration::from_millis(50));
        }
        minio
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
        Arc::new(Retrying::new(self.bare_store(prefix), &Connecting::default()))
    }

    fn bare_store(&self, prefix: &str) -> S3Store {
        let variable =
            |name: &str| self.variables().into_iter().find(|it| it.0 == name).map(|it| it.1);
        S3Store::new(Self::BUCKET, prefix, S3Settings::find(&variable, false).unwrap()).unwrap()
    }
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

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
