//! The tree as programs see it: the last commit, and every change since.
//!
//! An operation reads and checks all that it needs before it changes anything. So a failure after
//! that is the device's, and ends all writing: the log still has what was promised.

mod change;
mod commit;
mod data;
mod log;
mod names;
mod room;
mod sharing;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use caligo_crypto::MasterKey;
use caligo_files::{Draft, Files, Ino, Inode, View, Writers};
use caligo_host::{Disk, unless_missing};
use caligo_report::{Context, Error, Progress, Result, error, show_path};

use crate::{Backing, Reach};
use change::Change;
pub use commit::News;
use data::DirtyBlock;
pub use data::Piece;
use log::Log;
pub use names::Replace;
pub use room::BYTES_PER_NAME;
use room::Promises;
pub use sharing::FRESH_FOR;

/// Where a [`Live`] tree keeps its changes.
#[derive(Clone)]
pub struct Setup {
    /// The vault's tree.
    pub files: Files,
    /// The engine below it.
    pub backing: Arc<dyn Backing>,
    /// Where that keeps the records.
    pub reach: Reach,
    /// The same seat for every mount of the vault on this device.
    pub seat: Arc<dyn Writers>,
    /// Another, for repacking.
    pub tidying_seat: Arc<dyn Writers>,
    /// This device's disk.
    pub disk: Arc<dyn Disk>,
    /// The vault's state on that disk.
    pub state_dir: PathBuf,
    /// Is told what the user should know.
    pub progress: Arc<dyn Progress>,
}

/// A tree that is changed in many small steps, and committed in a few large ones.
pub struct Live {
    setup: Setup,
    draft: Draft,
    log: Log,
    dirty: BTreeMap<(Ino, u64), DirtyBlock>,
    dirty_bytes: usize,
    promises: Promises,
    /// How often each file is open.
    opens: HashMap<Ino, u32>,
    /// The open files that have lost their last name.
    hidden: HashSet<Ino>,
    changed_since: Option<Instant>,
    news: Vec<News>,
    failure: Option<Error>,
    sharing: sharing::Sharing,
}

impl Live {
    /// Whether a mount is using `state_dir`, or did not end in good order.
    pub fn has_log(disk: &dyn Disk, state_dir: &Path) -> bool {
        // One that cannot be looked at is still there.
        !matches!(caligo_host::unless_missing(disk.info(&log::path(state_dir))), Ok(None))
    }

    /// Starts from the newest tree, and commits what a mount that crashed had promised.
    pub fn open(setup: Setup, master: &MasterKey) -> Result<Self> {
        let mut live = Self::replay(setup, master)?;
        // A log needs its reservation to outlast a crash, and another device may revoke that.
        if live.setup.reach == Reach::Local {
            live.log.create()?;
        }
        Ok(live)
    }

    /// Like [`open`](Self::open), but it leaves the log as it is.
    pub fn replay(setup: Setup, master: &MasterKey) -> Result<Self> {
        let had_log = Self::has_log(&*setup.disk, &setup.state_dir);
        // Without a log there is nothing to go on from, and the seat may have been an import's.
        let mark = match setup.reach {
            Reach::Local => setup.files.last_mark(&*setup.seat)?,
            Reach::Shared => None,
        };
        let draft = setup.files.begin_lasting(setup.seat.clone(), mark)?;
        if had_log && draft.mark().is_none() {
            setup.progress.notice(
                "a mount crashed here, and the vault went on without it; its last few seconds of changes may be lost",
            );
        }
        let mut live = Self {
            log: Log::new(master, setup.disk.clone(), &setup.state_dir),
            setup,
            draft,
            dirty: BTreeMap::new(),
            dirty_bytes: 0,
            promises: Promises::default(),
            opens: HashMap::new(),
            hidden: HashSet::new(),
            changed_since: Some(Instant::now()),
            news: Vec::new(),
            failure: None,
            sharing: Default::default(),
        };
        if let Some(mark) = live.draft.mark() {
            let (changes, has_gap) = live.log.read(mark)?;
            // A power cut can do this too, to batches that were not promised yet. So it is no error.
            if has_gap {
                live.setup.progress.notice("a mount's log is damaged; changes from the seconds before its crash may be lost");
            }
            for change in changes {
                live.prepare(&change)
                    .and_then(|()| live.apply(change))
                    .context(|| "replaying a mount's log")?;
                live.relieve()?;
            }
        }
        live.drop_hidden()?;
        live.commit()?;
        live.news.clear();
        Ok(live)
    }

    /// Commits, and leaves nothing for the next mount to clear up.
    pub fn close(mut self) -> Result<()> {
        if self.sharing.is_dozing {
            return Ok(());
        }
        self.drop_hidden()?;
        self.commit()?;
        Self::discard_log(&*self.setup.disk, &self.setup.state_dir)?;
        self.draft.close()?;
        self.setup.backing.flush()
    }

    /// Gives up whatever a log holds that no commit does.
    pub fn discard_log(disk: &dyn Disk, state_dir: &Path) -> Result<()> {
        let path = log::path(state_dir);
        unless_missing(disk.remove(&path))
            .and_then(|_| disk.sync_dir(state_dir))
            .context(|| show_path(&path))
    }

    pub(crate) fn setup(&self) -> &Setup {
        &self.setup
    }

    /// Names, attributes and sizes. File data is read through [`piece`](Self::piece).
    pub fn view(&self) -> &View {
        self.draft.view()
    }

    /// An inode as programs see it, if it exists.
    pub fn inode(&self, ino: Ino) -> Result<Option<Inode>> {
        Ok(self.view().find_inode(ino)?.map(|mut inode| {
            inode.names -= u32::from(self.hidden.contains(&ino));
            inode.stored += self
                .dirty
                .range((ino, 0)..=(ino, u64::MAX))
                .map(|(_, it)| it.growth())
                .sum::<u64>();
            inode
        }))
    }

    fn existing(&self, ino: Ino) -> Result<Inode> {
        self.view().find_inode(ino)?.ok_or_else(|| error!(NotFound, "it has been removed"))
    }

    fn check_working(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Passes on the outcome of a step that cannot be undone.
    fn or_stop<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|cause| {
            if self.failure.replace(cause.clone()).is_none() {
                self.setup.progress.notice(&format!(
                    "the mount takes no more changes until it is mounted again: {cause}"
                ));
            }
        })
    }

    /// Makes changes that belong together.
    fn make<'a>(&mut self, changes: impl IntoIterator<Item = Change<'a>>) -> Result<()> {
        self.check_working()?;
        debug_assert!(!self.sharing.is_dozing, "every request wakes the mount first");
        let changes = Vec::from_iter(changes);
        changes.iter().try_for_each(|change| self.prepare(change))?;
        self.changed_since.get_or_insert_with(Instant::now);
        let made = changes.into_iter().try_for_each(|change| {
            self.log.note(&change);
            self.apply(change)
        });
        let made = made.and_then(|()| self.relieve());
        self.or_stop(made)
    }
}
