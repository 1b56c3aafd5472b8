//! Which threads wait for the kernel's requests.
//!
//! Most requests take microseconds, and waking a thread on another core takes longer than that. So
//! one thread listens, and spins briefly for the next request of a busy program. The others are
//! called in only when it starts something slow.

use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const SPIN: Duration = Duration::from_micros(150);

pub struct Crew {
    device: OnceLock<OwnedFd>,
    roster: Mutex<Roster>,
    called: Condvar,
    /// On one core, spinning would only hold up the program that we wait for.
    spins: bool,
}

struct Roster {
    /// The threads that neither rest nor do slow work.
    listening: usize,
    is_dismissed: bool,
}

/// Ends a request. It must be dropped after the reply.
pub struct Turn<'a> {
    crew: &'a Crew,
    is_slow: bool,
}

impl Crew {
    pub fn new(threads: usize) -> Self {
        let roster = Mutex::new(Roster { listening: threads, is_dismissed: false });
        Self {
            device: OnceLock::new(),
            roster,
            called: Condvar::new(),
            spins: caligo_host::cores() > 1,
        }
    }

    pub fn listen_to(&self, device: OwnedFd) {
        self.device.get_or_init(|| device);
    }

    pub fn quick(&self) -> Turn<'_> {
        Turn { crew: self, is_slow: false }
    }

    /// For a request that may wait for the disk, or work on much data.
    pub fn slow(&self) -> Turn<'_> {
        let mut roster = self.roster.lock();
        roster.listening -= 1;
        if roster.listening == 0 {
            self.called.notify_one();
        }
        Turn { crew: self, is_slow: true }
    }

    fn events(&self) -> PollFlags {
        let Some(device) = self.device.get() else { return PollFlags::empty() };
        let mut watched = [PollFd::new(device, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default()))
            .map_or(PollFlags::empty(), |_| watched[0].revents())
    }

    /// Once the kernel has let go of the mount, every thread must go and find that out.
    pub fn dismiss_if_unmounted(&self) {
        if self.events().contains(PollFlags::ERR) {
            self.roster.lock().is_dismissed = true;
            self.called.notify_all();
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let Self { crew, is_slow } = *self;
        let mut roster = crew.roster.lock();
        roster.listening -= usize::from(!is_slow);
        crew.called.wait_while(&mut roster, |roster| roster.listening > 0 && !roster.is_dismissed);
        roster.listening += 1;
        drop(roster);
        let since = Instant::now();
        while crew.spins && !is_slow && crew.events().is_empty() && since.elapsed() < SPIN {
            std::thread::yield_now();
        }
    }
}
