//! Moves every record into a new generation, under fresh keys and at fresh places.
//!
//! It reads each old level whole, and makes one access for each record that the level has room
//! for. The old generation stands until the new one has its checkpoint.

use std::sync::Arc;

use caligo_crypto::random;
use caligo_host::DiskFile;
use caligo_report::{ErrorKind, Result, Stage, fail};

use super::journal::Journal;
use super::round::{Operation, peel};
use super::session::advance;
use super::survey::Survey;
use super::{Context, Session, checkpoint};
use crate::Settings;
use crate::keys::Name;
use crate::protocol::{SEALED_SUMS_LEN, chunk_slots, level_blob};
use crate::state::State;
use crate::state::cell::Cell;
use crate::state::head::Head;
use crate::state::map::{Map, READ};

/// Far more versions than a lost device can have given out since its checkpoint.
const LOST_VERSIONS: u64 = 1 << 32;

#[derive(Clone, Copy, Default)]
pub struct Rebuild {
    /// In place of the present ones.
    pub settings: Option<Settings>,
    /// Whether to go on from the checkpoint, if this device's state does not go with the servers'.
    pub takes_over: bool,
    pub accepts_rollback: bool,
    pub accepts_loss: bool,
}

struct Mover {
    old: Session,
    new: Session,
    batch: Vec<(Name, Operation)>,
    accepts_loss: bool,
    lost: u64,
}

/// The newest state to be had, with every other device fenced off.
fn source(context: &Arc<Context>, how: Rebuild) -> Result<Session> {
    let loaded = match Journal::load(context) {
        Err(error) if how.takes_over && error.kind() == ErrorKind::Damaged => None,
        loaded => loaded?,
    };
    let survey = Survey::take(context)?;
    let known = match loaded.map(|loaded| Session::resume(context, &survey, loaded)).transpose()? {
        Some(Ok(mut session)) => return session.fence_off().map(|()| session),
        Some(Err(state)) => Some(state.head),
        None => None,
    };
    let newest = survey.newest()?;
    if !how.takes_over {
        let mut session = Session::load(context)?;
        return session.fence_off().map(|()| session);
    }
    // One server that is behind is outvoted. Its levels will show whether it has lost any.
    if let Some(known) =
        known.as_ref().filter(|it| !how.accepts_rollback && it.number > newest.number)
    {
        survey.check_not_before(known)?;
    }
    let mut state = checkpoint::fetch(context, &survey.servers, newest)?;
    let number = newest.number.max(known.map_or(0, |it| it.number)) + 1;
    state.head = Head { number, ..newest.next(false) }.seal(&context.keys);
    advance(context, &survey.servers, |server| survey.sights[server].fence, &state.head)?;
    Ok(Session::new(context, survey.servers, state, None))
}

/// Returns how many records were lost to damage.
pub fn rebuild(context: &Arc<Context>, how: Rebuild) -> Result<u64> {
    let old = source(context, how)?;
    let map = Map::new(how.settings.unwrap_or(old.state.map.settings), random());
    let mut new =
        Session::new(context, old.servers.clone(), State::new(map, old.state.head.clone()), None);
    (new.first_version, new.is_open) =
        (old.first_version + old.state.map.counts.asks + LOST_VERSIONS, true);
    new.state.start_era(random());
    let mut mover = Mover { old, new, batch: Vec::new(), accepts_loss: how.accepts_loss, lost: 0 };
    mover.run()?;
    mover.new.checkpoint(true, true).map(|()| mover.lost)
}

impl Mover {
    fn run(&mut self) -> Result<()> {
        let (context, map) = (self.old.context.clone(), &self.old.state.map);
        let (levels, cached) =
            (Vec::from_iter(map.levels.keys().copied()), map.most_cached(map.counts.asks));
        let rooms: usize = levels.iter().map(|level| map.schedule.room(*level)).sum();
        context
            .device
            .progress
            .begin(Stage::Rebuilding, Some((cached + rooms as u64) * map.settings.block_bytes()));
        let mut cache = std::mem::take(&mut self.old.state.cache).into_iter();
        for _ in 0..cached {
            let name = |handle| self.old.state.map.table.get(handle).expect("it waits").name;
            self.restore(cache.next().map(|(handle, cached)| (name(handle), cached.cell)))?;
        }
        let scratch = Journal::scratch(&context)?;
        for level in levels {
            self.download(level, &*scratch)?;
            self.move_level(level, &*scratch)?;
        }
        self.flush()
    }

    /// Whether it fails does not depend on what a damaged slot held.
    fn download(&self, level: u64, scratch: &dyn DiskFile) -> Result<()> {
        let (Context { keys, device, .. }, map) = (&*self.old.context, &self.old.state.map);
        let (holder, len, slots) =
            (self.old.holder(level), map.settings.slot_len(), map.schedule.slots(level));
        let (server, other, each) =
            (&self.old.servers.0[holder], (holder ^ 1) % 2, chunk_slots(len));
        let (seal, sum_key) =
            (keys.sums_seal(map.seed_of(level), level), &keys.sum_keys(&map.generation)[other]);
        for first in (0..slots).step_by(each) {
            let count = each.min(slots - first);
            let [start, end] = [first, first + count].map(|slot| (slot * SEALED_SUMS_LEN) as u64);
            let name = level_blob(&map.generation, level, Some(first / each));
            let reads = vec![
                (name.clone(), 0..(count * len) as u64),
                (level_blob(&map.generation, level, None), start..end),
            ];
            let mut blobs = device
                .persist(|| server.read(reads.clone()))?
                .into_iter()
                .map(Option::unwrap_or_default);
            let (mut chunk, sums) =
                (blobs.next().unwrap_or_default(), blobs.next().unwrap_or_default());
            let verifies = |((number, slot), sealed): &((usize, &[u8]), _)| {
                seal.open(*number as u16, sealed)
                    .is_some_and(|sums| sums[other] == sum_key.sum(slot))
            };
            let good = (first..)
                .zip(chunk.chunks_exact(len))
                .zip(sums.as_chunks().0.iter().copied())
                .filter(verifies)
                .count();
            if good < count && !self.accepts_loss {
                fail!(
                    Damaged,
                    "{} has lost or altered {name}; `caligo check --repair --accept-loss` gives up what it held",
                    server.name
                );
            }
            chunk.resize(count * len, 0);
            scratch.write_at((first * len) as u64, &chunk)?;
        }
        Ok(())
    }

    fn move_level(&mut self, level: u64, scratch: &dyn DiskFile) -> Result<()> {
        let map = &self.old.state.map;
        let (len, room) = (map.settings.slot_len(), map.schedule.room(level));
        let mut records =
            (0..).zip(map.levels[&level].clone()).filter(|(_, handle)| *handle < READ);
        for _ in 0..room {
            let (map, record) = (&self.old.state.map, records.next());
            let slot = scratch.read_at(record.map_or(0, |(slot, _)| slot) * len as u64, len)?;
            let entry = record.and_then(|(_, handle)| map.table.get(handle));
            let cell =
                peel(&self.old.context.keys, map, slot, Vec::new(), entry.map(|it| &it.trail));
            self.lost += u64::from(entry.is_some() && cell.is_none());
            self.restore(entry.map(|it| it.name).zip(cell))?;
        }
        Ok(())
    }

    fn restore(&mut self, record: Option<(Name, Cell)>) -> Result<()> {
        self.batch.push(record.map_or((Name::default(), Operation::Get), |(name, cell)| {
            (name, Operation::Restore(cell))
        }));
        if self.batch.len() == self.new.state.map.settings.round_len() {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let progress = &self.old.context.device.progress;
        if progress.should_stop() {
            fail!(Interrupted, "stopped; nothing is lost, and the same command starts over");
        }
        progress.advance(self.batch.len() as u64 * self.new.state.map.settings.block_bytes());
        if self.batch.is_empty() {
            Ok(())
        } else {
            self.new.run(std::mem::take(&mut self.batch)).map(drop)
        }
    }
}
