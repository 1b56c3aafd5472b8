//! Keeping up with other devices, where each look at the tree is an access that the store sees.
//!
//! A mount that nobody uses *dozes*: it makes no access, and holds back no garbage. The tree that it
//! knew may be gone when it wakes, so it starts over, as it does after outliving its lease.

use std::time::{Duration, SystemTime};

use caligo_files::View;
use caligo_report::Result;

use super::Live;
use super::room::Promises;
use crate::Reach;

/// How old the tree may be that a request is answered from.
pub const FRESH_FOR: Duration = Duration::from_secs(1);
const DOZE_AFTER: Duration = Duration::from_secs(10);
/// An open file keeps a mount awake. It then looks this often, so that others' garbage can go.
const IDLE_LOOK: Duration = Duration::from_secs(60);

/// The times are the wall clock's, which also runs while a laptop sleeps.
pub struct Sharing {
    pub is_dozing: bool,
    last_look: SystemTime,
    last_request: SystemTime,
    /// The tree that the kernel knows, if the mount has started over since.
    outdated: Option<View>,
}

fn since(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or(Duration::MAX)
}

impl Default for Sharing {
    fn default() -> Self {
        let now = SystemTime::now();
        Self { is_dozing: false, last_look: now, last_request: now, outdated: None }
    }
}

impl Sharing {
    pub fn note_look(&mut self) {
        self.last_look = SystemTime::now();
    }
}

impl Live {
    /// Takes in what other devices have done, before a request is answered.
    pub fn freshen(&mut self) -> Result<()> {
        if self.setup.reach == Reach::Local || self.failure.is_some() {
            return Ok(());
        }
        if self.sharing.is_dozing {
            self.start_over()?;
        } else if self.changed_since.is_none() && since(self.sharing.last_look) >= FRESH_FOR {
            self.commit()?;
        }
        self.sharing.last_request = SystemTime::now();
        Ok(())
    }

    /// To be called often, while nothing waits for a commit.
    pub fn idle(&mut self) -> Result<()> {
        if self.sharing.is_dozing
            || self.failure.is_some()
            || since(self.sharing.last_request) < DOZE_AFTER
        {
            return Ok(());
        }
        if self.opens.is_empty() {
            let tidied = if self.draft.wants_repacking()? { self.tidy(false) } else { Ok(()) };
            self.sharing.is_dozing = true;
            return tidied.and(self.draft.let_go());
        }
        if since(self.sharing.last_look) >= IDLE_LOOK {
            self.sharing.note_look();
            self.commit()?;
        }
        Ok(())
    }

    /// There must be no changes.
    pub(super) fn start_over(&mut self) -> Result<()> {
        let draft = self.setup.files.begin_lasting(self.setup.seat.clone(), None)?;
        self.promises = Promises::after_commit(draft.space()?);
        let before = std::mem::replace(&mut self.draft, draft).view().clone();
        self.sharing.outdated.get_or_insert(before);
        self.sharing.is_dozing = false;
        self.sharing.note_look();
        Ok(())
    }

    /// The tree as it was before the mount started over, once. Parts of it may be unreadable.
    pub fn take_outdated_view(&mut self) -> Option<View> {
        self.sharing.outdated.take().filter(|before| !before.is_same_as(self.view()))
    }
}
