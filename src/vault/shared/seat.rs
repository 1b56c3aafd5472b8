//! Tells apart the clients and writers of one device, and shows which of them are alive.
//!
//! A seat is a lock on a numbered file. The system frees it with its process.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use caligo_crypto::{checksum, random, unique_name};
use caligo_files::{Presence, WriterId, Writers};
use caligo_host::{Disk, RealDisk};
use caligo_report::{Context, Result, show_path};

const DEVICE_FILE: &str = "device";

/// Each kind has its own numbers, so that a client never seems to be a writer that has died.
pub const CLIENTS: &str = "client";
pub const WRITERS: &str = "writer";

pub struct Seat {
    dir: PathBuf,
    me: WriterId,
    /// What is taken to be true of writers on other devices.
    others: Presence,
    _lock: File,
}

/// `None` if somebody has it.
fn lock(dir: &Path, kind: &str, seat: u32) -> io::Result<Option<File>> {
    let mut options = File::options();
    let file = options
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(dir.join(format!("{kind}-{seat}")))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// A copy of the state on another machine, or in another folder, is another device.
fn device_id(dir: &Path) -> io::Result<[u8; 8]> {
    let path = dir.join(DEVICE_FILE);
    if RealDisk.read(&path, 64)?.is_none() {
        let draft = dir.join(format!("{DEVICE_FILE}-{}", unique_name()));
        RealDisk.replace(&draft, &random::<16>())?;
        if RealDisk.rename_new(&draft, &path).is_err() {
            RealDisk.remove(&draft)?;
        }
    }
    let machine = std::fs::read("/etc/machine-id").unwrap_or_default();
    let parts =
        [std::fs::read(&path)?, machine, dir.canonicalize()?.into_os_string().into_encoded_bytes()];
    Ok(*checksum(&parts.concat()).first_chunk().expect("a hash is longer"))
}

impl Seat {
    /// The first that is free.
    pub fn take(dir: &Path, kind: &str) -> Result<Self> {
        let take = || {
            RealDisk.create_dirs(dir)?;
            let (device, mut seat) = (device_id(dir)?, 0);
            loop {
                if let Some(_lock) = lock(dir, kind, seat)? {
                    return io::Result::Ok(Self {
                        dir: dir.into(),
                        me: WriterId { device, seat },
                        others: Presence::Unknown,
                        _lock,
                    });
                }
                seat += 1;
            }
        };
        take().context(|| show_path(dir))
    }

    pub fn number(&self) -> u32 {
        self.me.seat
    }

    /// Ends the leases of other devices' writers, at the next change.
    pub fn dismissing_others(self) -> Self {
        Self { others: Presence::Dismissed, ..self }
    }
}

impl Writers for Seat {
    fn me(&self) -> WriterId {
        self.me
    }

    fn presence(&self, other: WriterId) -> Presence {
        if other.device != self.me.device {
            return self.others;
        }
        match lock(&self.dir, WRITERS, other.seat) {
            Ok(Some(_)) => Presence::Gone,
            // The seat may have gone to a later process, so only the lease can tell.
            Ok(None) | Err(_) => Presence::Unknown,
        }
    }
}
