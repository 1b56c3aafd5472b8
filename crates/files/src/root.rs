//! The one record that is ever replaced.

use caligo_crypto::Digest;
use caligo_records::{Swap, Version};
use caligo_report::{Result, fail};
use serde::{Deserialize, Serialize};

use crate::btree::Top;
use crate::item::{Ino, ROOT};
use crate::ledger::Ledger;
use crate::shelf::{Counter, Counters, Shelf, decode, encode};

const FORMAT_VERSION: u8 = 1;
const ROOT_COUNTER: Counter = 0;
pub const FIRST_COUNTER: Counter = 1;

/// One of the places on one device from which a draft can be open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WriterId {
    /// Tells devices apart, where several write. Else zeros.
    pub device: [u8; 8],
    /// Tells apart the device's writers.
    pub seat: u32,
}

/// A writer's claim to counters, and to the tree that it works from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reservation {
    /// Random, and new for each draft.
    pub token: [u8; 16],
    pub writer: WriterId,
    /// When others may revoke it, if they cannot tell whether its writer is alive.
    pub expires: u64,
    /// Those that it may have written and has not committed.
    pub counters: Counters,
    /// What later generations free is kept, since a merge may need it.
    pub base_generation: u64,
    pub checkpoint: Option<Checkpoint>,
}

/// A draft as far as it got, for the same job to resume from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    pub job: Digest,
    pub base: Option<Top>,
    pub tree: Option<Top>,
    pub written: Counters,
    pub written_bytes: u64,
    pub unfinished: Option<Unfinished>,
}

/// The file that was being stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    pub dir: Ino,
    pub name: Vec<u8>,
    pub ino: Ino,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub ledger: Ledger,
    pub next_counter: Counter,
    pub next_ino: Ino,
    /// The garbage of generations up to this one has been deleted.
    pub swept: u64,
    pub reservations: Vec<Reservation>,
    /// Counters of revoked writers, which may yet write to them, and when to sweep them again.
    pub revoked: (Counters, u64),
}

impl Root {
    /// The newest root.
    pub fn load(shelf: &Shelf) -> Result<(Self, Option<Version>)> {
        Self::fetch(shelf).inspect(|(root, version)| root.remember(shelf, *version))
    }

    /// A root that is at least as new as any that this shelf has seen. An access is dear, so this
    /// serves where a swap will show if it is out of date, or where that does no harm.
    pub fn known(shelf: &Shelf) -> Result<Self> {
        let known = shelf.known_root.lock().clone();
        Ok(known.map_or_else(|| Self::load(shelf), Ok)?.0)
    }

    fn remember(&self, shelf: &Shelf, version: Option<Version>) {
        let mut known = shelf.known_root.lock();
        if known.as_ref().is_none_or(|(_, older)| *older <= version) {
            *known = Some((self.clone(), version));
        }
    }

    fn fetch(shelf: &Shelf) -> Result<(Self, Option<Version>)> {
        let Some(record) = shelf.records.get(&[shelf.id(ROOT_COUNTER)])?.pop().flatten() else {
            let (ledger, reservations, revoked) = Default::default();
            let empty = Self {
                ledger,
                next_counter: FIRST_COUNTER,
                next_ino: ROOT + 1,
                swept: 0,
                reservations,
                revoked,
            };
            return Ok((empty, None));
        };
        match record.value.split_first() {
            Some((&FORMAT_VERSION, encoded)) => Ok((decode(encoded)?, Some(record.version))),
            _ => fail!(Unsupported, "a newer Caligo wrote this vault's files; upgrade"),
        }
    }

    /// Applies `change` to the newest root, again if another writer was faster. For `None`, nothing
    /// is written.
    pub fn update<T>(
        shelf: &Shelf,
        mut change: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut known = shelf.known_root.lock().clone();
        loop {
            let is_fresh = known.is_none();
            let (mut root, version) = known.take().map_or_else(|| Self::load(shelf), Ok)?;
            let outcome = match change(&mut root) {
                Ok(Some(outcome)) => outcome,
                refusal if is_fresh => return refusal,
                _ => continue,
            };
            let value = encode(&(FORMAT_VERSION, &root));
            if value.len() > shelf.block_size {
                if !is_fresh {
                    continue;
                }
                fail!(NotNow, "too many commands are using this vault at once; try again");
            }
            let swap = shelf.records.swap(shelf.id(ROOT_COUNTER), version, value);
            // A swap that failed may have happened all the same.
            if let Swap::Won(version) = swap.inspect_err(|_| *shelf.known_root.lock() = None)? {
                root.remember(shelf, Some(version));
                return Ok(Some(outcome));
            }
        }
    }

    /// The newest generation whose garbage no writer needs.
    pub fn sweepable(&self) -> u64 {
        self.reservations
            .iter()
            .map(|it| it.base_generation)
            .min()
            .unwrap_or(self.ledger.generation)
    }

    /// Every counter that a writer holds.
    pub fn reserved(&self) -> Counters {
        self.reservations.iter().flat_map(|it| it.counters.iter().cloned()).collect()
    }
}
