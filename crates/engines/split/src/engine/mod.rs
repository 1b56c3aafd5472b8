//! The engine as [`Records`]: calls that wait at the same time share rounds.

mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use caligo_crypto::MasterKey;
use caligo_records::{
    Limits, NewRecord, Padded, ReadOnly, Record, RecordId, Records, Swap, Usage, Version,
};
use caligo_report::{Error, ErrorKind, Result, error, fail};
use parking_lot::{FairMutex, Mutex};

use crate::client::{self, Answer, Context, Operation, Salvage, Session};
use crate::keys::{Keys, Name};
use crate::state::State;
use crate::{Device, Server, Settings};

type Asks = Vec<(Name, Operation)>;
type Ticket = Arc<Mutex<Option<Result<Vec<Answer>>>>>;

/// The one client of a split vault. It may be killed at any time.
///
/// It contacts no server until it is used. Other devices can go on once it is [closed](Self::close).
pub struct SplitEngine {
    context: Arc<Context>,
    /// As at its creation, but for the capacity.
    settings: Settings,
    blocks: AtomicU64,
    least_batch: AtomicUsize,
    queue: Mutex<Vec<(Asks, Ticket)>>,
    /// Fair, so that a caller who has been served leaves before the next rounds begin.
    turn: FairMutex<Turn>,
}

#[derive(Default)]
struct Turn {
    session: Option<Session>,
    /// Whether a session was loaded since the last close, even if a failure has dropped it.
    owes_close: bool,
    /// A check that failed. No access follows it.
    failure: Option<Error>,
}

/// The client's state at a glance.
#[derive(Clone, Copy, Debug)]
pub struct Status {
    /// As they are now.
    pub settings: Settings,
    /// The requests since the vault was created or rebuilt.
    pub accesses: u64,
    /// The blocks that wait on this device for an eviction.
    pub cached_blocks: u64,
}

fn context(sides: [Vec<Server>; 2], master: &MasterKey, device: Device) -> Result<Context> {
    let [first, second] = sides;
    if first.len() != second.len() || first.is_empty() {
        fail!(Invalid, "the two sides must have the same number of servers");
    }
    let servers = first.into_iter().zip(second).flat_map(<[_; 2]>::from).collect();
    Ok(Context { keys: Keys::new(master), device, servers })
}

/// Refuses, with no access, each call that would overfill the vault.
fn admit(state: &State, calls: &mut Vec<(Asks, Ticket)>) {
    let (table, limit) = (&state.map.table, state.map.settings.record_limit());
    let (mut used, mut known) = (table.len(), HashMap::new());
    calls.retain(|(asks, ticket)| {
        let (mut after, mut changes) = (used, HashMap::new());
        for (name, operation) in asks {
            let stored = table.find(name).is_some();
            let existed = changes.get(name).or(known.get(name)).copied().unwrap_or(stored);
            let exists = match operation {
                Operation::Put(_) | Operation::Swap(None, _) | Operation::Restore(_) => true,
                Operation::Delete => false,
                Operation::Get | Operation::Swap(..) => existed,
            };
            after = after + u64::from(exists) - u64::from(existed);
            changes.insert(*name, exists);
        }
        if after > limit {
            *ticket.lock() = Some(Err(error!(
                Full,
                "the vault is full; remove something, or run `caligo grow`"
            )));
            return false;
        }
        used = after;
        known.extend(changes);
        true
    });
}

fn dummy() -> (Name, Operation) {
    (Name::default(), Operation::Get)
}

fn serve(session: &mut Session, calls: &mut Vec<(Asks, Ticket)>, least_batch: usize) -> Result<()> {
    admit(&session.state, calls);
    let lens: Vec<_> = calls.iter().map(|(asks, _)| asks.len()).collect();
    let mut asks = Vec::from_iter(calls.iter_mut().flat_map(|(asks, _)| std::mem::take(asks)));
    asks.resize_with(asks.len().max(least_batch), dummy);
    let mut asks = asks.into_iter();
    let (round_len, mut answers) = (session.state.map.settings.round_len(), Vec::new());
    while asks.len() > 0 {
        answers.extend(session.run(asks.by_ref().take(round_len).collect())?);
    }
    let mut answers = answers.into_iter();
    for ((_, ticket), len) in calls.drain(..).zip(lens) {
        *ticket.lock() = Some(Ok(answers.by_ref().take(len).collect()));
    }
    Ok(())
}

impl SplitEngine {
    /// Starts an empty vault. It uploads a few hundred bytes.
    pub fn create(
        sides: [Vec<Server>; 2],
        master: &MasterKey,
        settings: Settings,
        device: Device,
    ) -> Result<()> {
        client::create(&context(sides, master, device)?, settings)
    }

    /// A client of the vault that was created with `settings`.
    pub fn new(
        sides: [Vec<Server>; 2],
        master: &MasterKey,
        settings: Settings,
        device: Device,
    ) -> Result<Self> {
        let (context, (queue, turn)) =
            (Arc::new(context(sides, master, device)?), Default::default());
        Ok(Self {
            context,
            settings,
            blocks: settings.blocks.into(),
            least_batch: 0.into(),
            queue,
            turn,
        })
    }

    fn in_turn<T>(
        &self,
        turn: &mut Turn,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let mut session = turn
            .session
            .take()
            .map_or_else(|| Session::load(&self.context, turn.owes_close), Ok)?;
        self.blocks.store(session.state.map.settings.blocks, Relaxed);
        turn.owes_close = true;
        let value = work(&mut session)?;
        turn.session = Some(session);
        Ok(value)
    }

    fn with_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.in_turn(&mut self.turn.lock(), work)
    }

    /// For work that may read slots.
    fn accessing(
        &self,
        turn: &mut Turn,
        work: impl FnOnce(&mut Session) -> Result<()>,
    ) -> Result<()> {
        turn.failure.clone().map_or(Ok(()), Err)?;
        self.in_turn(turn, work).inspect_err(|error| {
            turn.failure = (error.kind() == ErrorKind::Damaged).then(|| error.clone())
        })
    }

    fn run(&self, asks: Asks) -> Result<Vec<Answer>> {
        let ticket = Ticket::default();
        self.queue.lock().push((asks, ticket.clone()));
        let mut turn = self.turn.lock();
        if ticket.lock().is_none() {
            let (mut calls, least) =
                (std::mem::take(&mut *self.queue.lock()), self.least_batch.load(Relaxed));
            if let Err(error) =
                self.accessing(&mut turn, |session| serve(session, &mut calls, least))
            {
                calls.iter().for_each(|(_, ticket)| *ticket.lock() = Some(Err(error.clone())));
            }
        }
        ticket.lock().take().expect("it was served")
    }

    /// Makes no access. It fails if this device may not go on.
    pub fn status(&self) -> Result<Status> {
        self.with_session(|Session { state, .. }| {
            Ok(Status {
                settings: state.map.settings,
                accesses: state.map.counts.asks,
                cached_blocks: state.map.waiting.len() as u64,
            })
        })
    }

    /// The most layers that any stored block has now. It looks at every record, and is for tests.
    pub fn most_layers(&self) -> Result<usize> {
        self.with_session(|it| {
            Ok(it.state.map.table.iter().map(|(_, it)| it.trail.slots.len()).max().unwrap_or(0))
        })
    }

    /// Publishes, and lets any device go on. The next access opens the vault again.
    pub fn close(&self) -> Result<()> {
        let mut turn = self.turn.lock();
        if turn.owes_close {
            self.accessing(&mut turn, |session| session.publish(true))?;
        }
        (turn.session, turn.owes_close) = (None, false);
        Ok(())
    }

    /// Downloads the whole vault, with no access and no write, and passes over damage.
    pub fn salvage(&self) -> Result<impl Records + use<>> {
        let _turn = self.turn.lock();
        Salvage::take(&self.context).map(ReadOnly)
    }

    /// Whether its last call failed, so that a [close](Self::close) would first have to start over.
    pub fn has_failed(&self) -> bool {
        let turn = self.turn.lock();
        turn.owes_close && turn.session.is_none()
    }
}

impl Records for SplitEngine {
    fn get(&self, ids: &[RecordId]) -> Result<Vec<Option<Record>>> {
        let answers =
            self.run(ids.iter().map(|id| (self.context.keys.name(id), Operation::Get)).collect())?;
        Ok(answers
            .into_iter()
            .map(|it| {
                if let Answer::Read(record) = it {
                    record
                } else {
                    unreachable!("a read is answered")
                }
            })
            .collect())
    }

    fn put(&self, records: Vec<NewRecord>) -> Result<()> {
        records.iter().try_for_each(|record| self.limits().check_len(&record.value))?;
        self.run(
            records
                .into_iter()
                .map(|it| (self.context.keys.name(&it.id), Operation::Put(it.value)))
                .collect(),
        )
        .map(drop)
    }

    fn delete(&self, ids: &[RecordId]) -> Result<()> {
        self.run(ids.iter().map(|id| (self.context.keys.name(id), Operation::Delete)).collect())
            .map(drop)
    }

    fn swap(&self, id: RecordId, expected: Option<Version>, value: Vec<u8>) -> Result<Swap> {
        self.limits().check_len(&value)?;
        Ok(
            match self.run(vec![(self.context.keys.name(&id), Operation::Swap(expected, value))])?
                [0]
            {
                Answer::Changed(version) => Swap::Won(version),
                _ => Swap::Lost,
            },
        )
    }

    fn publish(&self) -> Result<()> {
        self.accessing(&mut self.turn.lock(), |session| session.publish(false))
    }

    fn usage(&self) -> Result<Usage> {
        self.with_session(|session| Ok(session.state.usage()))
    }

    fn limits(&self) -> Limits {
        Settings { blocks: self.blocks.load(Relaxed), ..self.settings }.limits()
    }

    fn cover(&self) -> Result<()> {
        self.run(vec![dummy()]).map(drop)
    }
}

impl Padded for SplitEngine {
    fn pad_to(&self, len: usize) {
        self.least_batch.store(len, Relaxed);
    }
}
