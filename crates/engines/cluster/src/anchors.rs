//! The newest epoch and the newest list of users, kept where a rollback of the storage does not reach.

use std::fmt;
use std::sync::Arc;

use caligo_report::{Result, error};
use caligo_store::{Store, numbered};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// The anchor whose every move commits an epoch.
pub const EPOCH: &str = "epoch";

/// Names one state of a history. The empty one has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    /// How many came before it.
    pub number: u64,
    /// Random, so that two states with one number differ.
    pub id: [u8; 16],
}

impl Mark {
    pub(crate) const LEN: usize = 24;

    pub(crate) fn next(self) -> Self {
        Self { number: self.number + 1, id: caligo_crypto::random() }
    }

    /// Reads what `Display` writes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (number, id) = text.split_once('-')?;
        Some(Self {
            number: number.parse().ok()?,
            id: data_encoding::HEXLOWER.decode(id.as_bytes()).ok()?.try_into().ok()?,
        })
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [&self.number.to_le_bytes()[..], &self.id].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (number, id) = bytes.split_first_chunk()?;
        Some(Self { number: u64::from_le_bytes(*number), id: id.try_into().ok()? })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:020}-{}", self.number, caligo_crypto::hex(&self.id))
    }
}

/// Linearizable registers. One that holds something else than a mark counts as empty, which is refused too.
pub trait Anchors: Send + Sync {
    /// The mark under `name`.
    fn get(&self, name: &str) -> Result<Option<Mark>>;

    /// Replaces `from` by `to`, and says whether `to` is there now.
    fn advance(&self, name: &str, from: Option<Mark>, to: Mark) -> Result<bool>;
}

/// For a cluster of one process. They show a log that was cut short, but go back with a whole backup.
///
/// Each move creates the next numbered blob, so that a late or rival write cannot replace it.
pub struct StoredAnchors(Mutex<Arc<dyn Store>>);

impl StoredAnchors {
    /// Anchors in the cluster's own storage.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self(store.into())
    }
}

/// The numbers of an anchor's blobs, rising.
fn moves(store: &dyn Store, folder: &str) -> Result<Vec<u64>> {
    let number = |name: &str| {
        name.rsplit_once('/')?
            .1
            .parse()
            .ok()
            .filter(|it| *it < u64::MAX && numbered(folder, *it) == name)
    };
    Ok(store.list(folder)?.iter().filter_map(|blob| number(&blob.name)).collect())
}

fn newest(store: &dyn Store, folder: &str) -> Result<(u64, Option<Mark>)> {
    let Some(last) = moves(store, folder)?.pop() else { return Ok((0, None)) };
    Ok((
        last,
        store
            .read(&numbered(folder, last), 0..Mark::LEN as u64 + 1)?
            .and_then(|it| Mark::from_bytes(&it)),
    ))
}

impl Anchors for StoredAnchors {
    fn get(&self, name: &str) -> Result<Option<Mark>> {
        newest(&**self.0.lock(), &format!("anchors/{name}")).map(|(_, mark)| mark)
    }

    fn advance(&self, name: &str, from: Option<Mark>, to: Mark) -> Result<bool> {
        let (store, folder) = (self.0.lock(), format!("anchors/{name}"));
        let (last, found) = newest(&**store, &folder)?;
        if found != from {
            return Ok(found == Some(to));
        }
        let is_first = store.put_if_absent(&numbered(&folder, last + 1), &to.to_bytes())?;
        // The number may have been free only because it was used and deleted.
        let mut moves = moves(&**store, &folder)?;
        if !is_first || moves.pop() != Some(last + 1) {
            return Ok(false);
        }
        // Left there, they would stand in unseen for a newer one that is lost.
        moves.into_iter().try_for_each(|old| store.delete(&numbered(&folder, old)))?;
        Ok(true)
    }
}

pub const LOSS_ADVICE: &str =
    "restore the storage, or give up what is missing with `caligo serve cluster --accept-loss`";

pub fn no_anchor(what: &str) -> caligo_report::Error {
    error!(
        RolledBack,
        "there is no record of how new {what} should be, so a rollback cannot be ruled out; use the etcd that this cluster had, run `caligo check --repair` if its nodes still run, or take the storage as it is with `caligo serve cluster --accept-loss`"
    )
}

#[cfg(test)]
mod tests {
    use caligo_store::MemoryStore;

    use super::*;

    #[test]
    fn of_processes_that_move_a_stored_anchor_at_once_one_succeeds() {
        let store = Arc::new(MemoryStore::default());
        let race = || {
            let anchors = StoredAnchors::new(store.clone());
            let mut won = Vec::new();
            for _ in 0..3000 {
                let from = anchors.get(EPOCH).unwrap();
                won.extend(
                    from.map(Mark::next)
                        .filter(|to| anchors.advance(EPOCH, from, *to).unwrap())
                        .map(|it| it.number),
                );
            }
            won
        };
        StoredAnchors::new(store.clone()).advance(EPOCH, None, Mark::default()).unwrap();
        let mut won = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(race)).map(|it| it.join().unwrap())
        })
        .concat();
        won.sort_unstable();
        assert!(won.len() > 100 && won.is_sorted_by(|one, other| one < other));
    }
}
