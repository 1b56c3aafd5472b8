//! A mount's life: its threads, its regular commits, and its end.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use caligo_files::Files;
use caligo_report::{Progress, Result};
use fuser::{Config, INodeNo, MountOption, Notifier, Session, SessionACL};

use crate::kernel::{Invalidation, Requests, Shared, State, THREADS, Tree};
use crate::mountpoint::NAME;
use crate::{Arrivals, Live, Mountpoint, Reach, Setup};

const COMMIT_AFTER: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);
/// How long a mount that is told to stop waits for programs that still use it.
const PATIENCE: Duration = Duration::from_secs(1);

/// What to show.
pub enum Source {
    /// A tree that programs change.
    Writing(Box<Live>),
    /// The newest state that has arrived, read-only.
    Following(Files, Arc<dyn Arrivals>, Reach),
}

/// A tree that is mounted. Requests wait until it is [run](Self::run).
pub struct Mount {
    session: Session<Requests>,
    mountpoint: Mountpoint,
    handle: Handle,
    invalidations: Receiver<Invalidation>,
    progress: Arc<dyn Progress>,
}

/// Reaches a mount from other threads.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Commits what programs have handed over, and returns once they see what others committed.
    pub fn settle(&self) -> Result<()> {
        let (done, all_told) = channel();
        let mut state = self.0.state.lock();
        let outcome = state.with_live(Live::commit);
        drop(state.invalidations.send(Invalidation::Done(done)));
        drop(state);
        let _ = all_told.recv();
        outcome.map(drop)
    }

    fn commit_if_due(&self, last_look: &mut Instant) -> Result<()> {
        let commit = |live: &mut Live| {
            if live.setup().reach == Reach::Shared && live.uncommitted_for().is_none() {
                live.idle()?;
            } else if live.uncommitted_for().unwrap_or(last_look.elapsed()) >= COMMIT_AFTER {
                *last_look = Instant::now();
                // Repacking holds up requests, so it waits for a pause.
                if live.uncommitted_for().is_some() { live.commit() } else { live.tidy(false) }?;
            }
            Ok(())
        };
        self.0.state.lock().with_live(commit).map(drop)
    }

    fn close(&self) -> Result<()> {
        match std::mem::replace(&mut self.0.state.lock().tree, Tree::Closed) {
            Tree::Writing(live) => live.close(),
            _ => Ok(()),
        }
    }
}

impl Mount {
    /// Mounts `source`. With `allow_other`, other users may use it as its permissions say.
    pub fn new(
        source: Source,
        mountpoint: Mountpoint,
        allow_other: bool,
        progress: Arc<dyn Progress>,
    ) -> Result<Self> {
        let (tree, files, backing, reach) = match source {
            Source::Writing(live) => {
                let Setup { files, backing, reach, .. } = live.setup().clone();
                (Tree::Writing(live), files, Some(backing), reach)
            }
            Source::Following(files, arrivals, reach) => {
                (Tree::Following(arrivals, Ok(files.view()?)), files, None, reach)
            }
        };
        let mut config = Config::default();
        config.mount_options = vec![
            MountOption::FSName(NAME.into()),
            MountOption::Subtype(NAME.into()),
            MountOption::DefaultPermissions,
            MountOption::NoAtime,
            MountOption::NoDev,
            MountOption::NoSuid,
            if backing.is_some() { MountOption::RW } else { MountOption::RO },
        ];
        config.acl = if allow_other { SessionACL::All } else { SessionACL::Owner };
        config.n_threads = Some(THREADS);
        let (sender, invalidations) = channel();
        let handle = Handle(Arc::new(Shared::new(
            State::new(tree, files, reach, sender),
            backing,
            progress.clone(),
        )));
        match Session::new(Requests(handle.0.clone()), mountpoint.path(), &config) {
            Ok(session) => Ok(Self { session, mountpoint, handle, invalidations, progress }),
            Err(cause) => handle.close().and(Err(mountpoint.explain(cause))),
        }
    }

    /// A way to reach this mount while it runs.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Serves until it is unmounted or told to stop, and then commits all that it was given.
    pub fn run(self) -> Result<()> {
        let Self { mut session, mountpoint, handle, invalidations, progress } = self;
        let (notifier, mut unmounter) = (session.notifier(), session.unmount_callable());
        handle.0.crew.listen_to(session.as_fd().try_clone_to_owned()?);
        thread::spawn(move || invalidate(&notifier, invalidations));
        let serving = thread::spawn(move || session.run());
        let mut last_look = Instant::now();
        while !serving.is_finished() && !progress.should_stop() {
            thread::sleep(POLL);
            handle.0.crew.dismiss_if_unmounted();
            if let Err(error) = handle.commit_if_due(&mut last_look) {
                handle.0.tell(&error);
            }
        }
        if !serving.is_finished() {
            let open_files = handle.0.state.lock().aliases();
            mountpoint.sync(&open_files);
            let (unmounted, since) = (unmounter.unmount(), Instant::now());
            while !serving.is_finished() && since.elapsed() < PATIENCE {
                thread::sleep(POLL / 10);
                handle.0.crew.dismiss_if_unmounted();
            }
            if unmounted.is_err() || !serving.is_finished() {
                progress.notice(
                    "programs were still using the mount; what they wrote after it was told to stop may be lost",
                );
            }
        }
        handle.close()?;
        match serving.is_finished().then(|| serving.join()) {
            Some(Ok(served)) => Ok(served?),
            Some(Err(panic)) => std::panic::resume_unwind(panic),
            None => Ok(()),
        }
    }
}

fn invalidate(notifier: &Notifier, invalidations: Receiver<Invalidation>) {
    for invalidation in invalidations {
        // It fails for what the kernel has forgotten already.
        let _ = match invalidation {
            Invalidation::Name(dir, name) => {
                notifier.inval_entry(INodeNo(dir), OsStr::from_bytes(&name))
            }
            Invalidation::Attributes(id) => notifier.inval_inode(INodeNo(id), -1, 0),
            Invalidation::Pages(id, range) => notifier.inval_inode(
                INodeNo(id),
                range.start as i64,
                (range.end - range.start) as i64,
            ),
            Invalidation::Done(_) => Ok(()),
        };
    }
}
