//! A vault as a folder: the mount, and beside it the drip and the door for other commands.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use caligo_mount::{Mount, Mountpoint, Reach, Source};
use caligo_records::Records;
use caligo_report::{Error, ErrorKind, Progress, Result, error, fail, show_path};
use caligo_sync::{Pace, Settings, SyncEngine};

use super::arrivals::FolderArrivals;
use super::session::Reader;
use super::writer::Route;
use super::{Committed, Vault};
use crate::header::Mode;
use crate::home::resolved;
use crate::owner::{Host, Seats};

const BURST_POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum Mounting {
    ReadOnly,
    Dripping(Duration),
    Bursting,
}

/// Also stops when the mount is ended from outside.
struct UntilUnmounted {
    progress: Arc<dyn Progress>,
    is_unmounted: AtomicBool,
}

impl Progress for UntilUnmounted {
    fn notice(&self, message: &str) {
        self.progress.notice(message);
    }

    fn should_stop(&self) -> bool {
        self.is_unmounted.load(Relaxed) || self.progress.should_stop()
    }
}

impl Vault {
    /// In the vault's folder, the provider would read the mount. Around it, the mount would wait for itself.
    fn check_mountpoint(&self, dir: &Path) -> Result<()> {
        let dir = resolved(dir)?;
        for own in self.home.folders().into_iter().chain(self.local_folder()) {
            let own = resolved(own)?;
            if dir.starts_with(&own) || own.starts_with(&dir) {
                fail!(
                    Invalid,
                    "a mount cannot be in or around {}, which belongs to the vault",
                    show_path(&own)
                );
            }
        }
        Ok(())
    }

    /// Returns when the mount has ended. `on_start` is called once it can be used.
    pub(crate) fn mount(
        mut self,
        dir: &Path,
        how: Mounting,
        allow_other: bool,
        on_start: impl FnOnce(&Path),
    ) -> Result<Committed> {
        self.check_mountpoint(dir)?;
        let mountpoint = Mountpoint::prepare(dir)?;
        let (manner, nothing_pending) =
            ((matches!(how, Mounting::ReadOnly), allow_other), |()| Committed::default());
        match self.header.mode {
            Mode::Remote(_) | Mode::Cluster(_) => {
                return self.mount_shared(mountpoint, manner, on_start).map(nothing_pending);
            }
            Mode::Split(settings) => {
                return self
                    .mount_split(settings, mountpoint, manner, on_start)
                    .map(nothing_pending);
            }
            Mode::Sync(_) => {}
        }
        let (path, user) = (mountpoint.path().to_owned(), self.options.progress.clone());
        let unstoppable = self.options.unstoppable();
        let progress = Arc::new(UntilUnmounted { progress: user, is_unmounted: false.into() });
        self.options.progress = progress.clone();
        let drip_time = match how {
            Mounting::Dripping(interval) => {
                Settings::check_drip_time(interval).map(|()| Some(interval))?
            }
            Mounting::Bursting => None,
            Mounting::ReadOnly => {
                let Reader { engine, files } = self.quiet_reader()?;
                engine.warnings().iter().for_each(|warning| self.notice(warning));
                let arrivals = FolderArrivals::new(engine, self.folder(), &self.state_dir());
                let mount = Mount::new(
                    Source::Following(files, Arc::new(arrivals), Reach::Local),
                    mountpoint,
                    allow_other,
                    progress,
                )?;
                on_start(&path);
                return mount.run().map(|()| Committed::default());
            }
        };

        let writer = self.quiet_writer().map_err(suggest_reading);
        let writer = if drip_time.is_some() { self.noting_failed_drip(writer) } else { writer }?;
        let Route::Own(engine, ownership) = &writer.route else {
            fail!(
                NotNow,
                "a drip or a mount is running for this vault already; stop it, or use `--read-only`"
            );
        };
        engine.set_pace(if drip_time.is_some() { Pace::Steady } else { Pace::Burst });
        let seats = Seats::with_mount();
        let live = self.live(engine, &writer.files, &seats);
        let live = if drip_time.is_some() { self.noting_failed_drip(live) } else { live }?;
        let mount =
            Mount::new(Source::Writing(Box::new(live)), mountpoint, allow_other, progress.clone())?;
        let host =
            Host::open(ownership, &self.state_dir(), &self.master, engine.clone(), drip_time)?
                .with_mount(seats, mount.handle());
        if drip_time.is_none() {
            self.note_drip_failed(false)?;
        }
        host.serve_during(|| {
            thread::scope(|scope| {
                let publishing = scope.spawn(|| self.publish_beside_mount(engine, drip_time));
                on_start(&path);
                let served = mount.run();
                progress.is_unmounted.store(true, Relaxed);
                served.and(publishing.join().expect("publishing does not panic"))
            })
        })?;
        engine.flush()?;
        if drip_time.is_some() {
            return Ok(Committed { pending_bytes: engine.usage()?.pending });
        }
        // A signal ended the mount, and must not also end its last burst.
        drop(writer);
        self.options.progress = unstoppable;
        Ok(self.writer()?.conclude(Ok(()))?.1)
    }

    /// Trouble with the folder is no reason to take the mount away from under its programs.
    fn publish_beside_mount(&self, engine: &SyncEngine, drip_time: Option<Duration>) -> Result<()> {
        if let Some(interval) = drip_time {
            return self
                .noting_failed_drip(self.drip_despite(engine, interval, &|_| true))
                .map(drop);
        }
        let mut trouble = None;
        while !self.options.progress.should_stop() {
            thread::sleep(BURST_POLL);
            let outcome = if engine.usage()?.pending > 0 { engine.publish() } else { Ok(()) };
            let error = outcome.err().filter(|error| error.kind() != ErrorKind::Interrupted);
            if let Some(error) = error.as_ref().filter(|_| error != trouble) {
                self.notice(format!("the mount cannot publish, and keeps trying: {error}"));
            }
            trouble = error;
        }
        Ok(())
    }
}

fn suggest_reading(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotAllowed => error!(NotAllowed, "{error}. To read, mount with `--read-only`"),
        _ => error,
    }
}
