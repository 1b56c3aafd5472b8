//! Checks, and the repairs that rebuild the vault.

use caligo_records::{Finding, Takeover, Upkeep};
use caligo_report::{ErrorKind, Result, count};

use super::SplitEngine;
use crate::client::{self, Rebuild, Rebuilt, Session};
use crate::{Settings, Wishes};

impl SplitEngine {
    fn rebuild(&self, how: Rebuild) -> Result<Vec<String>> {
        let mut turn = self.turn.lock();
        (turn.session, turn.owes_close) = (None, false);
        let Rebuilt { went_back, lost_records: lost } = client::rebuild(&self.context, how)?;
        turn.failure = None;
        self.in_turn(&mut turn, |_| Ok(()))?;
        let loss = (lost > 0).then(|| format!("gave up {}", count(lost, "unreadable block")));
        let done = if went_back {
            "rebuilt the vault from its last checkpoint, without whatever was written after it"
        } else {
            "rebuilt the vault from this device's state"
        };
        Ok([done.into()].into_iter().chain(loss).collect())
    }

    /// Whether this device cannot go on as it is.
    fn is_stuck(&self) -> Result<bool> {
        self.turn.lock().session = None;
        match self.status() {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotAllowed | ErrorKind::Damaged | ErrorKind::RolledBack
                ) =>
            {
                Ok(true)
            }
            status => status.map(|_| false),
        }
    }
}

impl Upkeep for SplitEngine {
    fn check(&self) -> Result<Vec<Finding>> {
        let mut turn = self.turn.lock();
        self.in_turn(&mut turn, client::check)
    }

    /// Only checkpoints are kept twice.
    fn restore_copies(&self) -> Result<Vec<String>> {
        match self.with_session(Session::restore_copies) {
            // The check that follows a repair tells of it.
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(Vec::new()),
            outcome => outcome.map(|()| vec!["wrote a full checkpoint to both sides".into()]),
        }
    }

    fn write_off_damage(&self) -> Result<Vec<String>> {
        if self.check()?.is_empty() {
            return Ok(Vec::new());
        }
        self.rebuild(Rebuild { accepts_loss: true, ..Rebuild::default() })
    }

    fn accept_rollback(&self) -> Result<Vec<String>> {
        self.turn.lock().session = None;
        match self.status() {
            Err(error) if error.kind() == ErrorKind::RolledBack => {
                let how =
                    Rebuild { takes_over: true, accepts_rollback: true, ..Rebuild::default() };
                self.rebuild(how)
            }
            status => status.map(|_| Vec::new()),
        }
    }

    /// It rebuilds the vault.
    fn grow(&self, capacity: u64) -> Result<()> {
        let settings = Settings::choose(&Wishes {
            capacity: Some(capacity),
            block_size: Some(self.settings.block_bytes()),
        })?;
        if settings.blocks <= self.status()?.settings.blocks {
            return Ok(());
        }
        self.rebuild(Rebuild { settings: Some(settings), ..Rebuild::default() }).map(drop)
    }

    /// It says nothing if there was no need. Only [`Takeover::KeepNewest`] gives up damaged blocks.
    fn takeover(&self, how: Takeover) -> Result<Vec<String>> {
        if !self.is_stuck()? {
            return if how == Takeover::KeepNewest {
                self.write_off_damage()
            } else {
                Ok(Vec::new())
            };
        }
        let how = Rebuild {
            takes_over: true,
            accepts_loss: how == Takeover::KeepNewest,
            ..Rebuild::default()
        };
        self.rebuild(how)
    }
}
