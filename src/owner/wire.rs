//! What a guest and its host say. Each request has one reply, a `Result`.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use caligo_crypto::Digest;
use caligo_records::{Limits, NewRecord, RecordId, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const PROTOCOL: u32 = 1;
/// The purpose of the key with which a guest shows that it has unlocked the vault.
pub const GUEST_KEY: &str = "guest";
const MAX_FRAME_LEN: u32 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    pub proof: Digest,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Welcome {
    pub seat: u32,
    pub limits: Limits,
    pub drip_time: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Get(Vec<RecordId>),
    Put(Vec<NewRecord>),
    Delete(Vec<RecordId>),
    Swap(RecordId, Option<Version>, #[serde(with = "serde_bytes")] Vec<u8>),
    Usage,
    Settle,
    CheckWritable,
    IsSeated(u32),
    Grow(u64),
    CatchUp,
    Trouble,
}

/// Calls `action` with the socket's path, by a way that is short enough however deep `dir` is.
pub fn at_socket<T>(dir: &Path, action: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    const MAX_SOCKET_PATH: usize = 100;
    let direct = dir.join("socket");
    if direct.as_os_str().len() <= MAX_SOCKET_PATH {
        return action(direct);
    }
    let dir = File::open(dir)?;
    action(format!("/proc/self/fd/{}/socket", dir.as_raw_fd()).into())
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let len = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    stream.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(mut stream: &UnixStream) -> io::Result<T> {
    let mut len = [0; 4];
    stream.read_exact(&mut len)?;
    let len = u32::from_le_bytes(len);
    if len > MAX_FRAME_LEN {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; len as usize];
    stream.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
