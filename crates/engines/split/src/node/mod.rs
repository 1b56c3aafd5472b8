//! A server's side of the protocol. It keeps nothing in memory that a restart would lose for good.

mod task;

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::hex;
use caligo_host::map_in_parallel;
use caligo_report::{Error, Result, error, fail};
use caligo_store::Store;
use parking_lot::{Condvar, Mutex, RwLock};
use serde_bytes::ByteBuf;

use crate::protocol::{
    Attempt, CHECKPOINTS, CHUNK_LEN, Fence, Finish, HEAD, LEVELS, Link, MARK, MAX_PATIENCE, Needed,
    Order, Pull, Reply, Request, decode, encode, fence_of, level_blob,
};
use task::Task;

/// Enough to keep a disk's syncs and the peer's round trips from adding up.
const THREADS: usize = 6;
const MAX_HEAD_LEN: u64 = 4096;
const MAX_READ_LEN: u64 = 4 * CHUNK_LEN as u64;

/// Gives the link to the peer that a client has named.
pub type Dial = dyn Fn(&str) -> Result<Arc<dyn Link>> + Send + Sync;

/// One server of one side.
pub struct Node {
    store: Arc<dyn Store>,
    dial: Box<Dial>,
    peer: Mutex<Option<(String, Arc<dyn Link>)>>,
    /// Held for writing to change the head or the task, and for reading to store on their behalf.
    gate: RwLock<()>,
    current: Mutex<Current>,
    changed: Condvar,
}

#[derive(Default)]
struct Current {
    task: Option<Arc<Task>>,
    is_stopping: bool,
}

fn malformed() -> Error {
    error!(Invalid, "a malformed request")
}

fn overtaken() -> Error {
    error!(NotNow, "the round was cut short, by a restart or by a later try")
}

impl Node {
    /// A server that keeps its levels in `store`.
    pub fn new(store: Arc<dyn Store>, dial: Box<Dial>) -> Self {
        let (peer, gate, current, changed) = Default::default();
        Self { store, dial, peer, gate, current, changed }
    }

    /// Answers a client.
    pub fn answer(&self, request: &[u8]) -> Vec<u8> {
        encode(&decode(request).ok_or_else(malformed).and_then(|it| self.perform(it)))
    }

    /// Answers a peer. It gets only what a client has ordered to be given to it.
    pub fn answer_peer(&self, request: &[u8]) -> Vec<u8> {
        let give = |pull: Pull| self.wait_for_task(&pull)?.pack(self, pull.parcel, pull.chunk);
        let pull: Result<Option<Pull>> = decode(request).ok_or_else(malformed);
        let (mut reply, status) = match pull.and_then(|pull| pull.map_or(Ok(Vec::new()), give)) {
            Ok(slots) => (slots, 0),
            Err(error) => (encode(&error), 1),
        };
        reply.push(status);
        reply
    }

    /// Ends all waiting.
    pub fn stop(&self) {
        self.current.lock().is_stopping = true;
        self.changed.notify_all();
    }

    fn perform(&self, request: Request) -> Result<Reply> {
        match request {
            Request::Read(reads) => {
                let lens = reads.iter().map(|(_, range)| range.end.saturating_sub(range.start));
                if lens.fold(0, u64::saturating_add) > MAX_READ_LEN {
                    return Err(malformed());
                }
                let reads: Vec<_> =
                    reads.iter().map(|(name, range)| (&**name, range.clone())).collect();
                let blobs = self.store.read_many(&reads)?.into_iter();
                return Ok(Reply::Blobs(blobs.map(|blob| blob.map(ByteBuf::from)).collect()));
            }
            Request::Greet(peer) => task::pull(&*self.link_to(&peer)?, None, 0).map(drop)?,
            Request::Advance(from, head) => {
                let _gate = self.gate.write();
                self.check_fence(fence_of(&head)).or_else(|_| self.check_fence(from))?;
                self.store.put(HEAD, &head)?;
                self.set_task(None);
            }
            Request::Put(fence, name, bytes) => {
                let _gate = self.gate.read();
                self.check_fence(fence)?;
                self.store.put(&name, &bytes)?;
            }
            Request::Sweep(fence, needed) => self.sweep(fence, &needed)?,
            Request::Order(order) => return self.begin(*order)?.run(self),
            Request::Finish(finish) => return self.finish(&finish),
        }
        Ok(Reply::Done)
    }

    fn check_fence(&self, fence: Fence) -> Result<()> {
        if fence_of(&self.store.read(HEAD, 0..MAX_HEAD_LEN)?.unwrap_or_default()) != fence {
            fail!(NotAllowed, "another device has opened the vault, or taken it over");
        }
        Ok(())
    }

    fn link_to(&self, peer: &str) -> Result<Arc<dyn Link>> {
        let mut known = self.peer.lock();
        match &*known {
            Some((line, link)) if line == peer => Ok(link.clone()),
            _ => Ok(known.insert((peer.into(), (self.dial)(peer)?)).1.clone()),
        }
    }

    fn set_task(&self, task: Option<Arc<Task>>) {
        self.current.lock().task = task;
        self.changed.notify_all();
    }

    fn begin(&self, order: Order) -> Result<Arc<Task>> {
        let (attempt, mark) =
            (order.attempt, order.round.map(|round| encode(&(order.generation, round))));
        let task = Arc::new(Task::new(self.link_to(&order.peer)?, order).ok_or_else(malformed)?);
        let _gate = self.gate.write();
        self.check_fence(attempt.fence)?;
        if self.current.lock().task.as_ref().is_some_and(|it| it.attempt().number >= attempt.number)
        {
            return Err(overtaken());
        }
        if let Some(mark) = mark {
            self.store.put(MARK, &mark)?;
        }
        self.set_task(Some(task.clone()));
        Ok(task)
    }

    fn task(&self, attempt: Attempt) -> Result<Arc<Task>> {
        self.current.lock().task.clone().filter(|it| it.attempt() == attempt).ok_or_else(overtaken)
    }

    fn wait_for_task(&self, Pull { attempt, patience, .. }: &Pull) -> Result<Arc<Task>> {
        let deadline = Instant::now() + Duration::from_secs((*patience).into()).min(MAX_PATIENCE);
        let is_early = |current: &mut Current| {
            let newest = current.task.as_ref().map(|it| it.attempt());
            !current.is_stopping
                && newest.is_none_or(|it| it.fence != attempt.fence || it.number < attempt.number)
        };
        self.changed.wait_while_until(&mut self.current.lock(), is_early, deadline);
        self.task(*attempt)
    }

    /// A slow peer must not get to replace, under an old try, what a later one has verified.
    fn while_current(
        &self,
        attempt: Attempt,
        write: impl FnOnce(&dyn Store) -> std::io::Result<()>,
    ) -> Result<()> {
        let _gate = self.gate.read();
        self.task(attempt)?;
        Ok(write(&*self.store)?)
    }

    fn finish(&self, Finish { attempt, downloads, sums }: &Finish) -> Result<Reply> {
        let task = self.task(*attempt)?;
        map_in_parallel(THREADS, sums, |(level, sealed)| {
            self.while_current(*attempt, |store| {
                store.put(&level_blob(task.generation(), *level, None), sealed)
            })
        })?;
        task.download(downloads).map(Reply::Blobs)
    }

    fn sweep(&self, fence: Fence, needed: &Needed) -> Result<()> {
        let _gate = self.gate.read();
        self.check_fence(fence)?;
        let own = hex(&needed.generation);
        let is_needed = |name: &str| {
            let (folder, rest) = name.split_once('/')?;
            let number =
                rest.strip_prefix(&own)?.strip_prefix('/')?.split_once('-')?.0.parse().ok()?;
            Some(match folder {
                LEVELS => {
                    needed.levels.last() < Some(&number)
                        || needed.levels.binary_search(&number).is_ok()
                }
                _ => number >= needed.checkpoint,
            })
        };
        let blobs = [self.store.list(LEVELS)?, self.store.list(CHECKPOINTS)?].concat();
        let names = blobs.iter().map(|blob| &*blob.name);
        Ok(self
            .store
            .delete_many(&names.filter(|name| is_needed(name) != Some(true)).collect::<Vec<_>>())?)
    }
}
