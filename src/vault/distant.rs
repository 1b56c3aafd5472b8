//! What a mount or a drip needs when its records are across a network.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use caligo_files::{Files, Writers};
use caligo_host::RealDisk;
use caligo_mount::{Arrivals, FRESH_FOR, Live, Reach, Setup, Source};
use caligo_report::{Error, Progress, Result, error};
use caligo_store::Connecting;
use parking_lot::Mutex;

use super::backing::Unjournaled;
use super::{Options, Vault};

/// How long a mount that is told to stop goes on trying to commit.
const LAST_COMMIT: Duration = Duration::from_secs(120);

/// A signal ends the mount, and must not also end its last commit.
struct Lingering {
    user: Arc<dyn Progress>,
    told_at: OnceLock<Instant>,
}

impl Vault {
    pub(super) fn live_across_network(
        &self,
        files: Files,
        [seat, tidying_seat]: [Arc<dyn Writers>; 2],
    ) -> Result<Source> {
        let setup = Setup {
            files,
            backing: Arc::new(Unjournaled),
            reach: Reach::Shared,
            seat,
            tidying_seat,
            disk: Arc::new(RealDisk),
            state_dir: self.state_dir(),
            progress: self.options.progress.clone(),
        };
        Ok(Source::Writing(Box::new(Live::open(setup, &self.master)?)))
    }
}

impl Options {
    /// A program must not lose its writes to a link that comes back.
    pub(super) fn connecting_patiently(&self) -> Connecting {
        let progress =
            Arc::new(Lingering { user: self.progress.clone(), told_at: OnceLock::new() });
        Connecting { give_up_after: None, progress, ..self.connecting() }
    }

    /// At a pace, the last commit may take any time, and only a second signal ends it.
    pub(super) fn connecting_for_mount(&self) -> Connecting {
        let patient = self.connecting_patiently();
        if self.pace.is_some() {
            Connecting { progress: self.unstoppable(), ..patient }
        } else {
            patient
        }
    }

    pub(super) fn unstoppable(&self) -> Arc<dyn Progress> {
        Arc::new(Unstoppable(self.progress.clone()))
    }
}

struct Unstoppable(Arc<dyn Progress>);

impl Progress for Unstoppable {
    fn notice(&self, message: &str) {
        self.0.notice(message);
    }
}

impl Progress for Lingering {
    fn notice(&self, message: &str) {
        self.user.notice(message);
    }

    fn should_stop(&self) -> bool {
        self.user.should_stop() && self.told_at.get_or_init(Instant::now).elapsed() > LAST_COMMIT
    }
}

/// Only an access can tell what has changed, so one is made when a program asks, and no oftener.
#[derive(Default)]
pub struct OnDemand(Mutex<Option<Instant>>);

impl Arrivals for OnDemand {
    fn take_in(&self) -> Result<bool> {
        let mut last_look = self.0.lock();
        let is_due = last_look.is_none_or(|time| time.elapsed() >= FRESH_FOR);
        Ok(is_due.then(|| last_look.replace(Instant::now())).is_some())
    }
}

pub fn mounted_already() -> Error {
    error!(
        NotNow,
        "this device has mounted the vault already, or drips to it; stop that, or use `--read-only`"
    )
}
