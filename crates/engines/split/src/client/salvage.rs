//! Levels that are downloaded whole, which tells a server nothing and changes nothing there.

use std::collections::HashMap;
use std::sync::Arc;

use caligo_host::DiskFile;
use caligo_records::{Frozen, Limits, Record, RecordId, Usage};
use caligo_report::{Context as _, Error, Result, Stage, error, fail, show_path};

use super::journal::Journal;
use super::round::peel;
use super::survey::Survey;
use super::{Context, Session, checkpoint};
use crate::protocol::{SEALED_SUMS_LEN, chunk_slots, level_blob};

/// All of a vault that verifies, in a file on this device. It can only be read.
pub struct Salvage {
    session: Session,
    file: Arc<dyn DiskFile>,
    /// Of each level, in the file.
    starts: HashMap<u64, u64>,
}

/// A file for downloaded levels, which is gone once it is closed.
pub fn scratch(Context { device, .. }: &Context) -> Result<Arc<dyn DiskFile>> {
    let path = device.state_dir.join("split-journal.scratch");
    device.disk.scratch(&path).context(|| show_path(&path))
}

impl Session {
    /// Writes a level to `file`, and returns its first damage, whatever the damaged slot held.
    pub(super) fn download(
        &self,
        level: u64,
        file: &dyn DiskFile,
        start: u64,
    ) -> Result<Option<Error>> {
        let (Context { keys, device, .. }, map) = (&*self.context, &self.state.map);
        let (holder, len, slots) =
            (self.holder(level), map.settings.slot_len(), map.schedule.slots(level));
        let (server, other, each) = (&self.servers.0[holder], (holder ^ 1) % 2, chunk_slots(len));
        let (seal, sum_key) = (
            keys.sums_seal(map.seed_of(level), level),
            &keys.sum_keys(&map.generation, map.settings.slot_len())[other],
        );
        let mut damage = None;
        for first in (0..slots).step_by(each) {
            let count = each.min(slots - first);
            let [from, to] = [first, first + count].map(|slot| (slot * SEALED_SUMS_LEN) as u64);
            let name = level_blob(&map.generation, level, Some(first / each));
            let reads = vec![
                (name.clone(), 0..(count * len) as u64),
                (level_blob(&map.generation, level, None), from..to),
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
            let slots =
                (first..).zip(chunk.chunks_exact(len)).zip(sums.as_chunks().0.iter().copied());
            if slots.filter(verifies).count() < count {
                damage.get_or_insert(error!(Damaged, "{} has lost or altered {name}", server.name));
            }
            chunk.resize(count * len, 0);
            file.write_at(start + (first * len) as u64, &chunk)?;
        }
        Ok(damage)
    }
}

impl Salvage {
    /// As this device knows the vault, or else as the newest checkpoint has it.
    pub fn take(context: &Arc<Context>) -> Result<Self> {
        let (survey, progress) = (Survey::seating(context, true)?, &context.device.progress);
        let loaded =
            Journal::load(context).inspect_err(|error| progress.notice(&error.to_string()));
        let own = loaded.ok().flatten().filter(|it| {
            survey.has_none_newer_than(&it.state)
                && survey.is_covered_by(&it.state, it.unfinished.is_some())
        });
        let state = match own {
            Some(loaded) => loaded.state,
            None => {
                progress.notice(
                    "reading the last checkpoint, without anything that was pending after it",
                );
                checkpoint::fetch(context, &survey.servers, survey.newest()?)?
            }
        };
        let (session, file) =
            (Session::new(context, survey.servers, state, None), scratch(context)?);
        let (map, mut starts, mut end) = (&session.state.map, HashMap::new(), 0);
        let len = |tenants: &Vec<_>| (tenants.len() * map.settings.slot_len()) as u64;
        progress.begin(Stage::Checking, Some(map.levels.values().map(len).sum()));
        for (level, tenants) in &map.levels {
            if progress.should_stop() {
                fail!(Interrupted, "stopped");
            }
            session
                .download(*level, &*file, end)?
                .inspect(|damage| progress.notice(&damage.to_string()));
            starts.insert(*level, end);
            end += len(tenants);
            progress.advance(len(tenants));
        }
        Ok(Self { session, file, starts })
    }
}

impl Frozen for Salvage {
    fn record(&self, id: &RecordId) -> Result<Option<Record>> {
        let (keys, state) = (&self.session.context.keys, &self.session.state);
        let (map, len) = (&state.map, state.map.settings.slot_len());
        let Some(handle) = map.table.find(&keys.name(id)) else { return Ok(None) };
        let trail = &map.table.get(handle).expect("it was found").trail;
        let Some((level, slot)) = trail.stops(map.schedule).last() else {
            return Ok(state.cache[&handle].cell.clone().into_record());
        };
        let slot = self.file.read_at(self.starts[&level] + u64::from(slot) * len as u64, len)?;
        let cell = peel(keys, map, slot, Vec::new(), Some(trail));
        Ok(cell.ok_or_else(|| error!(Damaged, "a block in level {level} is lost"))?.into_record())
    }

    fn usage_and_limits(&self) -> (Usage, Limits) {
        let state = &self.session.state;
        (state.usage(), state.map.settings.limits())
    }
}
