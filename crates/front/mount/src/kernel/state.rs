//! What all requests share, under one lock. File data is fetched and synced outside it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use caligo_files::{Attributes, Files, Inode, Kind, ROOT, View, check_name};
use caligo_report::{Error, ErrorKind, Progress, Result};
use fuser::{Errno, FileAttr};
use parking_lot::Mutex;

use super::attributes::file_attr;
use super::cache::BlockCache;
use super::crew::Crew;
use super::listing::Cursor;
use super::nodes::{MAX_TREES, NodeId, Nodes, Place};
use super::{Outcome, Refusal, errno, everyday_errno};
use crate::live::{FRESH_FOR, Live};
use crate::{Arrivals, Backing, Reach};

/// A folder in the top one that no listing shows. A real entry of this name comes first.
pub const SNAPSHOTS: &[u8] = b".snapshots";
/// How long the kernel may trust what it will be told about if it changes.
const LONG: Duration = Duration::from_secs(3600);

const MAX_CATCH_UPS: usize = 16;

pub enum Tree {
    Writing(Box<Live>),
    /// The newest state that has arrived, or why there is none.
    Following(Arc<dyn Arrivals>, Result<View>),
    Closed,
}

/// Something for the kernel to forget. It may wait for requests, so no request's thread tells it.
pub enum Invalidation {
    Name(NodeId, Vec<u8>),
    Attributes(NodeId),
    Pages(NodeId, Range<u64>),
    /// Is dropped once all before it have been told.
    Done(#[expect(dead_code, reason = "dropping it is the signal")] Sender<()>),
}

pub struct Shared {
    pub state: Mutex<State>,
    pub crew: Crew,
    pub(super) cache: BlockCache,
    pub(super) block_size: u64,
    pub(super) backing: Option<Arc<dyn Backing>>,
    progress: Arc<dyn Progress>,
    last_trouble: Mutex<Option<Error>>,
}

pub struct State {
    pub tree: Tree,
    pub(super) files: Files,
    pub(super) reach: Reach,
    pub(super) nodes: Nodes,
    /// Those that were looked into. The first is tree 1.
    snapshots: Vec<View>,
    pub(super) cursors: HashMap<u64, Cursor>,
    pub(super) next_handle: u64,
    pub invalidations: Sender<Invalidation>,
}

/// What a name stands for, as a reply gives it.
pub struct Found {
    pub attr: FileAttr,
    pub attr_ttl: Duration,
    pub name_ttl: Duration,
}

impl Shared {
    pub fn new(
        state: State,
        backing: Option<Arc<dyn Backing>>,
        progress: Arc<dyn Progress>,
    ) -> Self {
        let (block_size, reach) = (state.files.block_size(), state.reach);
        Self {
            state: state.into(),
            crew: Crew::new(super::THREADS),
            cache: BlockCache::new(block_size, reach),
            block_size,
            backing,
            progress,
            last_trouble: Mutex::default(),
        }
    }

    /// A program gets only a number, so the user is told the rest, once.
    pub(super) fn errno(&self, refusal: Refusal) -> Errno {
        match refusal {
            Refusal::Plain(errno) => errno,
            Refusal::Vault(error) => {
                if everyday_errno(error.kind()).is_none() {
                    self.tell(&error);
                }
                errno(error.kind())
            }
        }
    }

    pub fn tell(&self, error: &Error) {
        if self.last_trouble.lock().replace(error.clone()).as_ref() != Some(error) {
            self.progress.notice(&error.to_string());
        }
    }
}

impl State {
    pub fn new(
        tree: Tree,
        files: Files,
        reach: Reach,
        invalidations: Sender<Invalidation>,
    ) -> Self {
        Self {
            tree,
            files,
            reach,
            nodes: Nodes::new(),
            snapshots: Vec::new(),
            cursors: HashMap::new(),
            next_handle: 1,
            invalidations,
        }
    }

    /// Moves a read-only mount on to the newest state.
    pub(super) fn follow(&mut self) {
        if let Tree::Following(arrivals, view) = &mut self.tree {
            match arrivals.take_in() {
                Ok(false) if view.is_ok() => {}
                taken => *view = taken.and_then(|_| self.files.view()),
            }
        }
    }

    /// Nothing keeps a read-only mount's tree from being freed. If it was, `call` gets the newest.
    pub(super) fn outrunning<T>(
        &mut self,
        mut call: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        for _ in 0..MAX_CATCH_UPS {
            match (call(self), &mut self.tree) {
                (Err(Refusal::Vault(error)), Tree::Following(_, Ok(view)))
                    if error.kind() == ErrorKind::Damaged && self.reach == Reach::Shared =>
                {
                    let newest = self.files.view()?;
                    if newest.is_same_as(view) {
                        return Err(error.into());
                    }
                    *view = newest;
                }
                (outcome, _) => return outcome,
            }
        }
        Err(Errno::EAGAIN.into())
    }

    /// Moves a writing mount on to what other devices have committed.
    pub(super) fn freshen(&mut self) -> Outcome<()> {
        Ok(self.with_live(Live::freshen).map(drop)?)
    }

    pub(super) fn view(&self, tree: u32) -> Outcome<&View> {
        match (&self.tree, tree.checked_sub(1)) {
            (Tree::Closed, _) => Err(Errno::ENOTCONN.into()),
            (_, Some(snapshot)) => Ok(&self.snapshots[snapshot as usize]),
            (Tree::Writing(live), None) => Ok(live.view()),
            (Tree::Following(_, view), None) => Ok(view.as_ref().map_err(Error::clone)?),
        }
    }

    pub(super) fn live_at(&self, place: Place) -> Option<&Live> {
        match &self.tree {
            Tree::Writing(live) if place.tree == 0 && place != Place::SNAPSHOTS => Some(live),
            _ => None,
        }
    }

    pub fn inode_at(&self, place: Place) -> Outcome<Option<Inode>> {
        if place == Place::SNAPSHOTS {
            let mut inode = Inode::new(
                Kind::Dir,
                Attributes { mode: 0o555, ..self.view(0)?.inode(ROOT)?.attributes },
            );
            inode.names = 1;
            return Ok(Some(inode));
        }
        match self.live_at(place) {
            Some(live) => Ok(live.inode(place.ino)?),
            None => Ok(self.view(place.tree)?.find_inode(place.ino)?),
        }
    }

    /// Whether a follower's node stands for content that has been replaced.
    fn is_outdated(&self, id: NodeId, inode: &Inode) -> bool {
        matches!(self.tree, Tree::Following(..))
            && self.nodes.get(id).is_ok_and(|node| node.version != inode.version())
    }

    pub(super) fn inode(&self, id: NodeId) -> Outcome<(Place, Inode)> {
        let node = self.nodes.get(id)?;
        let removed = |last: &Inode| {
            let mut inode = *last;
            inode.names = 0;
            inode
        };
        let inode = self.inode_at(node.place)?.or(node.remains.as_deref().map(removed));
        Ok((node.place, inode.filter(|inode| !self.is_outdated(id, inode)).ok_or(Errno::ESTALE)?))
    }

    fn ttl(&self, place: Place) -> Duration {
        match self.live_at(place) {
            Some(_) if self.reach == Reach::Shared => FRESH_FOR,
            None if place.tree == 0 => Duration::ZERO,
            _ => LONG,
        }
    }

    pub(super) fn attr(&self, id: NodeId) -> Outcome<(Duration, FileAttr)> {
        let (place, inode) = self.inode(id)?;
        Ok((self.ttl(place), file_attr(self.nodes.get(id)?.number, &inode)))
    }

    /// Describes an entry of `dir`. If `is_taken` says so, the kernel has one more reference to it.
    pub(super) fn offer(
        &mut self,
        dir: Place,
        place: Place,
        is_taken: impl FnOnce(&Found) -> bool,
    ) -> Outcome<Found> {
        let inode = self.inode_at(place)?.ok_or(Errno::EIO)?;
        if self.nodes.id_of(place).is_some_and(|id| self.is_outdated(id, &inode)) {
            self.nodes.retire(place);
        }
        let id = self.nodes.id_for(place);
        // This reply has one field for the id and the number. Where they differ, the kernel must ask again.
        let attr_ttl = if id == place.number() { self.ttl(place) } else { Duration::ZERO };
        let found = Found { attr: file_attr(id, &inode), attr_ttl, name_ttl: self.ttl(dir) };
        if is_taken(&found) {
            self.nodes.look_up(place, inode.version());
        }
        Ok(found)
    }

    /// For a name that does not exist, it gives how long the kernel may remember that.
    pub(super) fn look_up(
        &mut self,
        parent: NodeId,
        name: &[u8],
    ) -> Outcome<Result<Found, Duration>> {
        self.follow();
        let dir = self.nodes.get(parent)?.place;
        check_name(name)?;
        let place = if dir == Place::SNAPSHOTS {
            self.snapshot(name)?
        } else {
            let entry = self.view(dir.tree)?.lookup(dir.ino, name)?;
            let snapshots =
                (dir == Place::present(ROOT) && name == SNAPSHOTS).then_some(Place::SNAPSHOTS);
            entry.map(|entry| Place { ino: entry.ino, ..dir }).or(snapshots)
        };
        match place {
            Some(place) => self.offer(dir, place, |_| true).map(Ok),
            None => Ok(Err(self.ttl(dir))),
        }
    }

    pub(super) fn snapshot(&mut self, name: &[u8]) -> Outcome<Option<Place>> {
        let view = match str::from_utf8(name).map(|name| self.files.snapshot(name)) {
            Ok(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            Ok(Ok(view)) => view,
            _ => return Ok(None),
        };
        let known = self.snapshots.iter().position(|known| known.is_same_as(&view));
        let index = known.unwrap_or(self.snapshots.len());
        if index + 1 >= MAX_TREES {
            return Err(Errno::ENFILE.into());
        }
        self.snapshots.extend(known.is_none().then_some(view));
        Ok(Some(Place { tree: index as u32 + 1, ino: ROOT }))
    }

    /// Whether this is a node of a snapshot that has been deleted.
    pub(super) fn is_of_deleted_snapshot(&self, id: NodeId) -> bool {
        let tree = self.nodes.get(id).map_or(0, |node| node.place.tree);
        let Some(view) = tree.checked_sub(1).map(|index| &self.snapshots[index as usize]) else {
            return false;
        };
        let is_it = |name: &str| self.files.snapshot(name).is_ok_and(|it| it.is_same_as(view));
        self.files.snapshots().is_ok_and(|all| !all.iter().any(|it| is_it(&it.name)))
    }
}

impl Found {
    /// Node 0 tells the kernel that there is none.
    pub fn nothing(ttl: Duration) -> Self {
        let attr = file_attr(0, &Inode::new(Kind::File, Attributes::default()));
        Self { attr, attr_ttl: ttl, name_ttl: ttl }
    }
}
