//! Wall-clock time. It sets grace periods and leases, and never orders anything.

use std::time::{SystemTime, UNIX_EPOCH};

/// Tells the time, which may jump either way.
pub trait Clock: Send + Sync {
    /// Whole seconds since 1970.
    fn now(&self) -> u64;
}

/// The system's clock.
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
    }
}
