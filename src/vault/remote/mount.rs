//! A remote vault as a folder, beside any number of other writers.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use caligo_host::RealDisk;
use caligo_mount::{Arrivals, FRESH_FOR, Live, Mount, Mountpoint, Reach, Source, Store};
use caligo_remote::Settings;
use caligo_report::{Progress, Result, fail};
use caligo_store::Connecting;
use parking_lot::Mutex;

use super::Vault;
use crate::owner::{Claim, Host, Seats, claim};
use crate::vault::backing::Unjournaled;
use crate::vault::open::open_store;

/// How long a mount that is told to stop goes on trying to commit.
const LAST_COMMIT: Duration = Duration::from_secs(120);

/// A signal ends the mount, and must not also end its last commit.
struct Lingering {
    user: Arc<dyn Progress>,
    told_at: OnceLock<Instant>,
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
struct OnDemand(Mutex<Option<Instant>>);

impl Arrivals for OnDemand {
    fn take_in(&self) -> Result<bool> {
        let mut last_look = self.0.lock();
        let is_due = last_look.is_none_or(|time| time.elapsed() >= FRESH_FOR);
        Ok(is_due.then(|| last_look.replace(Instant::now())).is_some())
    }
}

impl Vault {
    pub(in crate::vault) fn mount_remote(
        &self,
        settings: Settings,
        mountpoint: Mountpoint,
        (is_read_only, allow_other): (bool, bool),
        on_start: impl FnOnce(&Path),
    ) -> Result<()> {
        let (path, user, state_dir) =
            (mountpoint.path().to_owned(), self.options.progress.clone(), self.state_dir());
        let lingering = Arc::new(Lingering { user: user.clone(), told_at: OnceLock::new() });
        // A program must not lose its writes to a link that comes back.
        let patient = Connecting {
            give_up_after: None,
            progress: lingering.clone(),
            ..self.options.connecting()
        };
        let client = self.connect(settings, open_store(&self.location, &patient)?, lingering)?;
        let files = client.files.clone();
        if is_read_only {
            let source = Source::Following(files, Arc::new(OnDemand::default()), Reach::Shared);
            let mount = Mount::new(source, mountpoint, allow_other, user)?;
            on_start(&path);
            return mount.run();
        }
        let Claim::Owner(ownership) = claim(&state_dir, &self.master, &user)? else {
            fail!(
                NotNow,
                "this device has mounted the vault already; stop that, or use `--read-only`"
            );
        };
        let store = Store {
            files,
            backing: Arc::new(Unjournaled),
            reach: Reach::Shared,
            seat: Arc::new(self.seat()?),
            tidying_seat: Arc::new(self.seat()?),
            disk: Arc::new(RealDisk),
            state_dir: state_dir.clone(),
            progress: user.clone(),
        };
        let live = Box::new(Live::open(store, &self.master)?);
        let mount = Mount::new(Source::Writing(live), mountpoint, allow_other, user)?;
        let host = Host::open(&ownership, &state_dir, &self.master, &*client.engine, None)?;
        host.with_mount(Seats::with_mount(), mount.handle()).serve_during(|| {
            on_start(&path);
            mount.run()
        })?;
        client.pay()
    }
}
