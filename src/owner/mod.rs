//! One process at a time owns a vault's state on a device.
//!
//! An owner that stays, such as a drip, lends its engine to other commands over a Unix socket. So
//! their changes reach its journal, and leave at its pace.

mod guest;
mod host;
mod hosted;
mod seats;
mod wire;

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::MasterKey;
use caligo_files::{Presence, WriterId, Writers};
use caligo_report::{Context, Progress, Result, fail, show_path};

use crate::home::lock_file;
pub use guest::Guest;
pub use host::Host;
pub use hosted::Hosted;
pub use seats::Seats;

/// How long a command waits for another that owns the state and takes no guests.
const PATIENCE: Duration = Duration::from_secs(30);
const QUIET_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);

/// Proof that this process owns the state.
pub struct Ownership {
    _lock: File,
}

pub enum Claim {
    Owner(Ownership),
    Guest(Guest),
}

/// Becomes the owner of the state in `dir`, or its owner's guest.
pub fn claim(dir: &Path, master: &MasterKey, progress: &Arc<dyn Progress>) -> Result<Claim> {
    let (lock, start, mut has_told) = (lock_file(dir)?, Instant::now(), false);
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(Claim::Owner(Ownership { _lock: lock })),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error).context(|| show_path(dir)),
        }
        if let Some(guest) = Guest::visit(dir, master, progress)? {
            return Ok(Claim::Guest(guest));
        }
        if progress.should_stop() || start.elapsed() > PATIENCE {
            fail!(
                NotNow,
                "another command on this device is using the vault; try again when it has finished"
            );
        }
        if start.elapsed() > QUIET_WAIT && !std::mem::replace(&mut has_told, true) {
            progress.notice("waiting for another command that is using the vault");
        }
        std::thread::sleep(POLL);
    }
}

/// One device writes, so its seats are all there are. The owner has seat 0.
fn writer(seat: u32) -> WriterId {
    WriterId { device: [0; 8], seat }
}

impl Writers for Ownership {
    fn me(&self) -> WriterId {
        writer(0)
    }

    fn presence(&self, _: WriterId) -> Presence {
        Presence::Gone
    }
}
