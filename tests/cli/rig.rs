//! Devices that each have their own state and their own copy of the folder.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const PASSPHRASE: &str = "correct horse";
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_caligo");

/// Each file below a folder, with its bytes.
pub type Folder = BTreeMap<String, Vec<u8>>;

pub struct Device {
    dir: TempDir,
    /// `None` for a device that names no vault.
    pub secret: Option<String>,
    /// Where its vault is, unless that is its own folder.
    pub variables: Vec<(&'static str, String)>,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub out: String,
    pub err: String,
}

/// A process that does not outlive its test.
pub struct Running(Option<Child>);

impl Device {
    pub fn blank() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), secret: None, variables: Vec::new() }
    }

    pub fn without_vault() -> Self {
        Self { secret: Some(PASSPHRASE.into()), ..Self::blank() }
    }

    /// The writer of a new vault. It goes on with the recovery key, which needs no stretching.
    pub fn with(options: &str) -> Self {
        Self::at(Vec::new(), options)
    }

    pub fn at(variables: Vec<(&'static str, String)>, options: &str) -> Self {
        let device = Self { variables, ..Self::without_vault() };
        let created =
            device.json(&format!("init --argon2-memory 8MiB --argon2-passes 1 {options}"));
        Self { secret: created["recovery_key"].as_str().map(String::from), ..device }
    }

    pub fn new() -> Self {
        Self::with("--slots 128 --slot-size 64KiB")
    }

    /// A new device with a full copy of this one's folder.
    pub fn peer(&self) -> Self {
        let peer = Self { secret: self.secret.clone(), ..Self::blank() };
        peer.set_folder(&self.folder());
        peer
    }

    /// A new device that uses the same store.
    pub fn teammate(&self) -> Self {
        let folder = ("CALIGO_VAULT", self.path("vault").display().to_string());
        let variables = [folder].into_iter().chain(self.variables.clone()).collect();
        Self { secret: self.secret.clone(), variables, ..Self::blank() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn prepare(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env_clear().stdin(Stdio::null());
        command
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("CALIGO_HOME", self.path("home"));
        if let Some(secret) = &self.secret {
            command.env("CALIGO_VAULT", "vault").env("CALIGO_PASSPHRASE", secret);
        }
        command.envs(self.variables.clone());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.prepare(PROGRAM);
        command.args(line.split_whitespace());
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        run(&mut self.command(line))
    }

    pub fn start(&self, line: &str) -> Running {
        Running::of(self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.run(line).exits(0, "").out
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, words: &str) -> Outcome {
        self.run(line).exits(code, words)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    pub fn status(&self, key: &str) -> u64 {
        self.json("status")[key].as_u64().unwrap()
    }

    #[track_caller]
    pub fn assert_holds(&self, name: &str, bytes: impl AsRef<[u8]>) {
        assert!(
            self.run(&format!("cat {name}")).exits(0, "").bytes == bytes.as_ref(),
            "{name} differs"
        );
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Writes a file and stores it.
    #[track_caller]
    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.write(name, bytes);
        self.ok(&format!("put {name}"));
    }

    pub fn files(&self, top: &str) -> Folder {
        let found = below(&self.path(top)).into_iter().filter(|path| path.is_file());
        let name =
            |path: &Path| path.strip_prefix(self.path(top)).unwrap().to_string_lossy().into();
        found.map(|path| (name(&path), fs::read(&path).unwrap())).collect()
    }

    pub fn folder(&self) -> Folder {
        self.files("vault")
    }

    pub fn slots(&self) -> Vec<String> {
        self.folder().into_keys().filter(|name| name.starts_with("lane0/")).collect()
    }

    /// As a sync client does it: by renaming a whole file.
    pub fn set_file(&self, name: &str, bytes: Option<&[u8]>) {
        let path = self.path("vault").join(name);
        let Some(bytes) = bytes else { return fs::remove_file(path).unwrap() };
        self.write("incoming", bytes);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(self.path("incoming"), path).unwrap();
    }

    pub fn set_folder(&self, wanted: &Folder) {
        let present = self.folder();
        for name in
            present.keys().chain(wanted.keys()).filter(|it| present.get(*it) != wanted.get(*it))
        {
            self.set_file(name, wanted.get(name).map(Vec::as_slice));
        }
    }

    /// All that a copy must keep of each path below `top`.
    pub fn describe(&self, top: &str) -> BTreeMap<PathBuf, String> {
        let describe = |path: PathBuf| {
            let it = path.symlink_metadata().unwrap();
            let content = it.is_file().then(|| caligo_crypto::checksum(&fs::read(&path).unwrap()));
            let facts = (
                it.mode(),
                it.uid(),
                it.nlink(),
                it.mtime(),
                it.mtime_nsec(),
                path.read_link().ok(),
                content,
            );
            (path.strip_prefix(self.path(top)).unwrap().to_owned(), format!("{facts:?}"))
        };
        below(&self.path(top)).into_iter().map(describe).collect()
    }

    pub fn remove(&self, name: &str) {
        let path = self.path(name);
        let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    }
}

pub fn below(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let with_entries = |entry: fs::DirEntry| {
        let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
        [vec![entry.path()], if is_dir { below(&entry.path()) } else { Vec::new() }].concat()
    };
    entries.flat_map(with_entries).collect()
}

pub fn run(command: &mut Command) -> Outcome {
    command.output().unwrap().into()
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

impl From<Output> for Outcome {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] =
            [&stdout, &stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        assert!(!err.contains("panicked"), "{err}");
        Self { code: status.code(), bytes: stdout, out, err }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32, words: &str) -> Self {
        let Self { out, err, .. } = &self;
        let is_right = self.code == Some(code) && (err.contains(words) || out.contains(words));
        assert!(
            is_right,
            "wanted {code} and {words:?}, got {:?}:\n{out:.2000}\n{err:.2000}",
            self.code
        );
        self
    }
}

impl Running {
    pub fn of(mut command: Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn wait(mut self) -> Outcome {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    pub fn end(mut self, signal: Signal) -> Outcome {
        if !self.has_ended() {
            self.signal(signal);
        }
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
