//! Notices at once when a sync client, or this device's writer, has changed something.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_mount::Arrivals;
use caligo_report::Result;
use caligo_sync::{LANE, SyncEngine};
use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// Network file systems tell of no changes, and watches may run out.
const LOOK_ANYWAY: Duration = Duration::from_secs(2);

pub struct FolderArrivals {
    engine: Arc<SyncEngine>,
    folder: PathBuf,
    state_dir: PathBuf,
    events: Option<OwnedFd>,
    last_look: Mutex<Option<Instant>>,
}

impl FolderArrivals {
    pub fn new(engine: Arc<SyncEngine>, folder: &Path, state_dir: &Path) -> Self {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok();
        Self {
            engine,
            folder: folder.into(),
            state_dir: state_dir.into(),
            events,
            last_look: Mutex::default(),
        }
    }

    fn has_events(&self) -> bool {
        let drained =
            |events| std::iter::from_fn(|| rustix::io::read(events, &mut [0; 4096]).ok()).count();
        self.events.as_ref().map_or(0, drained) > 0
    }

    /// Watching a folder again changes nothing, so this also takes in new ones.
    fn watch(&self) {
        let Some(events) = &self.events else { return };
        let lane = self.folder.join(LANE);
        let changes = WatchFlags::MOVE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MODIFY
            | WatchFlags::MOVE_SELF;
        let around = [self.folder.clone(), lane.clone(), self.state_dir.join("journal")];
        let below = std::iter::once_with(|| lane.read_dir()).flatten().flatten().flatten();
        for dir in around.into_iter().chain(below.map(|entry| entry.path())) {
            let _ = inotify::add_watch(events, dir, changes | WatchFlags::ONLYDIR);
        }
    }
}

impl Arrivals for FolderArrivals {
    fn take_in(&self) -> Result<bool> {
        let mut last_look = self.last_look.lock();
        if !self.has_events() && last_look.is_some_and(|time| time.elapsed() < LOOK_ANYWAY) {
            return Ok(false);
        }
        *last_look = None;
        self.watch();
        self.engine.refresh()?;
        *last_look = Some(Instant::now());
        Ok(true)
    }
}
