//! Who is writing on this device, while its owner takes guests.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use caligo_files::{Presence, WriterId, Writers};
use parking_lot::Mutex;

use super::writer;

/// A mount's seats never change, so that the next one finds what the last one left.
const MOUNT_SEATS: [u32; 2] = [u32::MAX, u32::MAX - 1];

pub struct Seats {
    has_mount: bool,
    /// A guest keeps its seat until its last request has been carried out. `None` once closed.
    guests: Mutex<Option<HashMap<u32, UnixStream>>>,
}

struct Seat(u32, Arc<Seats>);

impl Seats {
    pub(super) fn new(has_mount: bool) -> Arc<Self> {
        Arc::new(Self { has_mount, guests: Mutex::new(Some(HashMap::new())) })
    }

    pub fn with_mount() -> Arc<Self> {
        Self::new(true)
    }

    pub fn of_mount(self: &Arc<Self>) -> [Arc<dyn Writers>; 2] {
        MOUNT_SEATS.map(|seat| Arc::new(Seat(seat, self.clone())) as _)
    }

    /// Says whether guests are still taken.
    pub(super) fn admit(&self, seat: u32, stream: UnixStream) -> bool {
        self.guests.lock().as_mut().map(|guests| guests.insert(seat, stream)).is_some()
    }

    pub(super) fn leave(&self, seat: u32) {
        self.guests.lock().as_mut().map(|guests| guests.remove(&seat));
    }

    pub(super) fn is_closed(&self) -> bool {
        self.guests.lock().is_none()
    }

    pub(super) fn is_taken(&self, seat: u32) -> bool {
        (self.has_mount && MOUNT_SEATS.contains(&seat))
            || self.guests.lock().as_ref().is_none_or(|guests| guests.contains_key(&seat))
    }

    pub(super) fn close(&self) {
        for stream in self.guests.lock().take().unwrap_or_default().values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl Writers for Seat {
    fn me(&self) -> WriterId {
        writer(self.0)
    }

    fn presence(&self, other: WriterId) -> Presence {
        if self.1.is_taken(other.seat) { Presence::Alive } else { Presence::Gone }
    }
}
