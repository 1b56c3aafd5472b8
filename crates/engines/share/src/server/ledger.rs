//! A server's state, and how two servers change theirs together.
//!
//! Each writes its next state beside the present one, and renames it once it hears that the other
//! has done so too. Shares from two attempts at one change do not fit together, so each attempt has
//! a name. Whatever a state refers to is durable before it, in a place that the present state does
//! not use; only the index is changed in place, from patches that the state carries.

use std::collections::VecDeque;

use caligo_report::{Context, Result, fail, show_path};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::board::Board;
use super::folder::Folder;
use crate::protocol::encode;

pub const STATE: &str = "state";
const NEXT: &str = "next";

pub type Attempt = [u8; 16];

#[derive(Default, Serialize, Deserialize)]
pub struct State {
    changes: u64,
    attempt: Attempt,
    pub accounts: u32,
    /// The ranges of blocks that have been given out. An interrupted join uses one up.
    pub ranges: u32,
    /// The front one takes the next step, and then goes to the back.
    pub runs: VecDeque<Run>,
    pub board: Board,
    pub trees: SavedTrees,
}

/// A journaled request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub spool: String,
    pub class: u32,
    pub steps_done: u32,
    /// Fixes this server's shares of the leaves, so that a repeated step opens the same paths.
    pub seed: [u8; 32],
    pub has_room_to_post: bool,
    /// A share of whether the first step was applied.
    pub may_go_on: bool,
}

/// What the trees keep outside their files. Shares that are left out are zeros.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedTrees {
    pub accesses: u64,
    pub stash_slots: u32,
    pub map: ByteBuf,
    pub stashes: Vec<ByteBuf>,
    /// Sealed buckets of the index, by offset.
    pub patches: Vec<(u64, ByteBuf)>,
}

/// How far a server has got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Standpoint {
    changes: u64,
    attempt: Attempt,
    prepared: Option<Attempt>,
}

pub struct Ledger {
    folder: Folder,
    pub state: State,
    prepared: Option<State>,
}

impl Ledger {
    /// What it finds is durable when it returns: a killed server leaves writes that were not synced.
    pub fn load(folder: &Folder, is_paired: bool) -> Result<Self> {
        let decode = |bytes: Option<Vec<u8>>| postcard::from_bytes::<State>(&bytes?).ok();
        let state = match folder.read(STATE, STATE)? {
            None if !is_paired => {
                folder.replace(STATE, STATE, &encode(&State::default()))?;
                State::default()
            }
            found => found.and_then(decode).ok_or_else(|| folder.damaged(STATE))?,
        };
        // A torn one was never announced.
        let prepared =
            folder.read(NEXT, STATE)?.and_then(decode).filter(|it| it.changes == state.changes + 1);
        match &prepared {
            // Written anew, since a second sync may succeed on pages that a failed one has dropped.
            Some(next) => folder.replace(NEXT, STATE, &encode(next))?,
            None => folder.sync()?,
        }
        Ok(Self { folder: folder.clone(), state, prepared })
    }

    pub fn standpoint(&self) -> Standpoint {
        let State { changes, attempt, .. } = self.state;
        Standpoint { changes, attempt, prepared: self.prepared.as_ref().map(|it| it.attempt) }
    }

    /// Finishes or forgets the change that was interrupted, as the other server does.
    pub fn meet(&mut self, other: Standpoint) -> Result<()> {
        let own = self.standpoint();
        let follows = |behind: Standpoint, ahead: Standpoint| {
            behind.changes.checked_add(1) == Some(ahead.changes)
                && behind.prepared == Some(ahead.attempt)
        };
        let is_level = (own.changes, own.attempt) == (other.changes, other.attempt);
        match self.prepared.take() {
            Some(next) if follows(own, other) || (is_level && own.prepared == other.prepared) => {
                self.state = next;
                self.commit()
            }
            _ if is_level || follows(other, own) => Ok(()),
            _ if own.changes > other.changes => fail!(
                NotNow,
                "the other server is at change {} and this one at {}, so it was restored from an old copy; waiting for it to come back with its newest data",
                other.changes,
                own.changes
            ),
            _ => fail!(
                RolledBack,
                "{} is at change {} and the other server at {}, with another history: it is an old copy, whose shares no longer fit; start this server with its newest data",
                show_path(&self.folder.path),
                own.changes,
                other.changes
            ),
        }
    }

    /// Writes the state, as it has been changed in memory, beside the one on disk.
    pub fn prepare(&mut self, attempt: Attempt) -> Result<()> {
        (self.state.changes, self.state.attempt) = (self.state.changes + 1, attempt);
        self.folder.write(NEXT, STATE, &encode(&self.state))
    }

    pub fn commit(&self) -> Result<()> {
        let Folder { disk, path, .. } = &self.folder;
        disk.rename(&path.join(NEXT), &path.join(STATE)).context(|| show_path(path))?;
        self.folder.sync()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use caligo_crypto::MasterKey;
    use caligo_testkit::{Fault, SimDisk, dice, seeds};
    use rand::RngExt;

    use super::*;

    /// Loads both, and lets them meet.
    fn restart(folders: &[Folder; 2]) -> Result<[Ledger; 2]> {
        let mut ledgers = [Ledger::load(&folders[0], true)?, Ledger::load(&folders[1], true)?];
        let standpoints = ledgers.each_ref().map(Ledger::standpoint);
        let met = [0, 1].map(|side| ledgers[side].meet(standpoints[1 - side]));
        met.into_iter().collect::<Result<()>>().map(|()| ledgers)
    }

    /// Makes changes until a disk fails, and notes the last that either server has acted on.
    fn work(folders: &[Folder; 2], life: u8, last: &mut (u64, Attempt)) -> Result<()> {
        let mut ledgers = restart(folders)?;
        let [one, other] = ledgers.each_ref().map(|it| (it.state.changes, it.state.attempt));
        assert_eq!(one, other);
        assert!(one == *last || one.0 == last.0 + 1, "{one:?} after {last:?}");
        *last = one;
        loop {
            let prepared = ledgers.each_mut().map(|it| it.prepare([life; 16]));
            prepared.into_iter().collect::<Result<()>>()?;
            let committed = ledgers.each_ref().map(Ledger::commit);
            if committed.iter().any(Result::is_ok) {
                *last = (last.0 + 1, [life; 16]);
            }
            committed.into_iter().collect::<Result<()>>()?;
        }
    }

    #[test]
    fn two_ledgers_agree_after_any_series_of_kills_and_power_cuts() {
        for seed in seeds(100) {
            let (disks, mut dice) = ([2 * seed, 2 * seed + 1].map(SimDisk::new), dice(seed));
            let folders = disks.each_ref().map(|disk| Folder {
                disk: Arc::new(disk.clone()),
                path: "/".into(),
                key: MasterKey::from_bytes([0; 32]).seal_key("test"),
            });
            folders.iter().for_each(|it| drop(Ledger::load(it, false).unwrap()));
            let mut last = (0, [0; 16]);
            for life in 1..60 {
                disks
                    .iter()
                    .for_each(|it| it.fail_after(dice.random_range(0..20), Fault::PowerCut));
                let end = work(&folders, life, &mut last).unwrap_err();
                assert_eq!(end.kind(), caligo_report::ErrorKind::Io, "seed {seed}: {end}");
                for disk in &disks {
                    if dice.random() { disk.reboot() } else { disk.recover() }
                }
            }
            assert!(last.0 > 0, "seed {seed}");
        }
    }
}
