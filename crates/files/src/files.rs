//! The tree of one vault, and the ways into it.

use std::sync::Arc;

use caligo_crypto::MasterKey;
use caligo_host::Clock;
use caligo_records::Records;
use caligo_report::{Progress, Result, error, escape};

use crate::root::Root;
use crate::shelf::Shelf;
use crate::view::View;

/// What the tree needs from the device that it runs on.
#[derive(Clone)]
pub struct Host {
    /// Times leases and dates snapshots.
    pub clock: Arc<dyn Clock>,
    /// Watches long work.
    pub progress: Arc<dyn Progress>,
    /// How many threads may work at once.
    pub threads: usize,
    /// The most records to store between two looks at a lease, if the engine is very slow.
    pub longest_put: Option<usize>,
}

/// The files of one vault. Clones share their caches.
#[derive(Clone)]
pub struct Files {
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) host: Host,
    /// The state to show in place of the newest.
    pub(crate) pinned: Option<Arc<Root>>,
}

/// Where a vault's capacity has gone, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Space {
    /// What the user may store.
    pub capacity: u64,
    /// The present files, with their names and attributes.
    pub live: u64,
    /// What only snapshots hold.
    pub snapshots: u64,
    /// What is freed and not yet gone. It does not count against the capacity.
    pub returning: u64,
    /// What an interrupted or running `put` has stored.
    pub unfinished: u64,
    /// How many files, folders and links there are.
    pub inodes: u64,
}

/// A kept state of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    /// Its name.
    pub name: String,
    /// When it was made, in seconds since 1970.
    pub created: u64,
    /// How many of its paths a repair has given up.
    pub losses: u64,
}

pub fn no_such_snapshot(name: &str) -> caligo_report::Error {
    error!(
        NotFound,
        "there is no snapshot \"{}\"; see `caligo snapshot list`",
        escape(name.as_bytes())
    )
}

impl Files {
    /// The tree in `records`. An empty engine holds an empty tree.
    pub fn new(records: Arc<dyn Records>, master: &MasterKey, host: Host) -> Self {
        Self { shelf: Arc::new(Shelf::new(records, master)), host, pinned: None }
    }

    pub(crate) fn root(&self) -> Result<Root> {
        self.pinned.as_deref().cloned().map_or_else(|| Ok(Root::load(&self.shelf)?.0), Ok)
    }

    pub(crate) fn known_root(&self) -> Result<Root> {
        Root::known(&self.shelf)
    }

    pub(crate) fn view_of(&self, root: &Root) -> View {
        View {
            shelf: self.shelf.clone(),
            tree: root.ledger.tree.into(),
            generation: root.ledger.generation,
        }
    }

    /// The length of a file's blocks.
    pub fn block_size(&self) -> u64 {
        self.shelf.block_size as u64
    }

    /// The newest state.
    pub fn view(&self) -> Result<View> {
        Ok(self.view_of(&self.root()?))
    }

    /// The state that a snapshot keeps.
    pub fn snapshot(&self, name: &str) -> Result<View> {
        let root = self.root()?;
        let snapshots = root.ledger.snapshots(&self.shelf)?.items;
        let snapshot =
            snapshots.iter().find(|it| it.name == name).ok_or_else(|| no_such_snapshot(name))?;
        Ok(self.view_of(&root).with_tree(snapshot.tree))
    }

    /// The snapshots, oldest first.
    pub fn snapshots(&self) -> Result<Vec<SnapshotInfo>> {
        let snapshots = self.root()?.ledger.snapshots(&self.shelf)?.items.into_iter();
        Ok(snapshots
            .map(|it| SnapshotInfo {
                name: it.name,
                created: it.created,
                losses: it.accepted_losses,
            })
            .collect())
    }

    /// Where the capacity has gone.
    pub fn space(&self) -> Result<Space> {
        self.space_at(&self.root()?)
    }

    pub(crate) fn space_at(&self, root: &Root) -> Result<Space> {
        let totals = root.ledger.totals;
        let garbage = root.ledger.garbage(&self.shelf)?.items;
        let checkpoints = root.reservations.iter().filter_map(|it| it.checkpoint.as_ref());
        Ok(Space {
            capacity: self.shelf.records.limits().capacity,
            live: totals.stored.saturating_sub(totals.slack + totals.pinned_slack),
            snapshots: totals.retained + totals.pinned_slack,
            returning: totals.slack
                + garbage
                    .iter()
                    .filter(|it| it.generation > root.swept)
                    .map(|it| it.bytes)
                    .sum::<u64>(),
            unfinished: checkpoints.map(|it| it.written_bytes).sum(),
            inodes: totals.inodes.saturating_sub(1),
        })
    }
}
