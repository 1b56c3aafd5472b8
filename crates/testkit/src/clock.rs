//! A clock that a test sets.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caligo_host::Clock;

/// Stands still until it is moved.
pub struct FakeClock(AtomicU64);

impl Default for FakeClock {
    fn default() -> Self {
        Self(AtomicU64::new(1_800_000_000))
    }
}

impl FakeClock {
    /// Moves the time either way.
    pub fn step(&self, seconds: i64) {
        self.0.store(self.now().saturating_add_signed(seconds), Relaxed);
    }
}

impl Clock for FakeClock {
    fn now(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
