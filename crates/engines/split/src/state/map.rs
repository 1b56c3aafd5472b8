//! Where every block is, and how a round moves them. Nothing here sees a block or a server.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use caligo_report::{Error, Result, error};
use serde::{Deserialize, Serialize};

use super::table::{Handle, Table, Trail};
use crate::Settings;
use crate::keys::{Dice, Keys, Name, Seed};
use crate::protocol::Generation;
use crate::schedule::Schedule;
use crate::settings::{ASKS_PER_REFRESH, BATCH};

/// In place of a handle: a slot that holds no record, and one that was read.
pub const DUMMY: Handle = Handle::MAX;
pub const READ: Handle = Handle::MAX - 1;

/// The part of a map whose size is public.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Counts {
    pub asks: u64,
    pub rounds: u64,
    /// Each seed, with the first level that was built under it.
    eras: Vec<(u64, Seed)>,
}

pub struct Map {
    pub settings: Settings,
    pub schedule: Schedule,
    pub generation: Generation,
    pub counts: Counts,
    pub table: Table,
    /// What each slot of each live level holds.
    pub levels: BTreeMap<u64, Vec<Handle>>,
    /// The blocks on the client, by the partition that each waits for.
    pub waiting: BTreeSet<(u64, Handle)>,
}

/// Where an access finds its record.
#[derive(Clone)]
pub enum Source {
    Nowhere,
    /// With the partition that it waited for.
    Cache(Handle, u64),
    Stored(Trail),
    /// With this earlier access of the round.
    Earlier(usize),
}

pub struct Access {
    /// `None` for a refresh that finds no record.
    pub name: Option<Name>,
    pub source: Source,
    pub partition: u64,
}

pub struct Shuffle {
    pub level: u64,
    /// The slots that are taken of each input.
    pub picks: Vec<(u64, Vec<u16>)>,
    /// Dummies make up the batch.
    pub evicted: Vec<Handle>,
}

pub struct Plan {
    pub round: u64,
    /// The requests, and then the refreshes.
    pub accesses: Vec<Access>,
    pub reads: Vec<(u64, Vec<u16>)>,
    pub shuffles: Vec<Shuffle>,
}

fn overflow() -> Error {
    error!(
        Damaged,
        "a partition or the cache has overflowed, against all odds; `caligo grow` or `caligo takeover` rebuilds the vault"
    )
}

fn slots_where(tenants: &[Handle], is_wanted: impl Fn(Handle) -> bool) -> Vec<u16> {
    (0..=u16::MAX).zip(tenants).filter(|(_, it)| is_wanted(**it)).map(|(slot, _)| slot).collect()
}

/// Adds unread dummies to `slots` until there are `count`, and sorts them.
fn pad(tenants: &[Handle], mut slots: Vec<u16>, count: usize, dice: &mut Dice) -> Vec<u16> {
    let (mut dummies, real) = (slots_where(tenants, |it| it == DUMMY), slots.len());
    for turn in 0..count {
        let pick = dice.below(dummies.len().max(1) as u64) as usize;
        slots.extend((turn >= real).then(|| dummies.swap_remove(pick)));
    }
    slots.sort_unstable();
    slots
}

impl Map {
    pub fn new(settings: Settings, generation: Generation) -> Self {
        let (counts, table, levels, waiting) = Default::default();
        Self {
            settings,
            schedule: Schedule::new(&settings),
            generation,
            counts,
            table,
            levels,
            waiting,
        }
    }

    pub fn evictions(&self) -> u64 {
        self.settings.evictions_after(self.counts.asks)
    }

    pub fn layer_bound(&self) -> usize {
        self.settings.layer_bound(self.evictions())
    }

    pub fn start_era(&mut self, seed: Seed) {
        let now = self.evictions();
        // A level outlasts the refreshing of its blocks by at most a cycle.
        let horizon = now.saturating_sub(
            self.settings.longest_stay() + self.settings.cycle() * self.schedule.partitions,
        );
        let eras = &mut self.counts.eras;
        eras.drain(..eras.partition_point(|(first, _)| *first <= horizon).saturating_sub(1));
        eras.pop_if(|(first, _)| *first == now);
        eras.push((now, seed));
    }

    pub fn has_era(&self) -> bool {
        !self.counts.eras.is_empty()
    }

    pub fn seed_of(&self, level: u64) -> &Seed {
        let eras = &self.counts.eras;
        &eras[eras.partition_point(|(first, _)| *first <= level) - 1].1
    }

    /// Plans a round, and makes all its changes that do not wait for its outcome.
    pub fn begin(&mut self, keys: &Keys, names: &[Name]) -> Result<Plan> {
        let (round, asks, evictions) = (self.counts.rounds, self.counts.asks, self.evictions());
        let mut dice = keys.dice(b'b', self.seed_of(u64::MAX), round);
        let turns = asks / ASKS_PER_REFRESH..(asks + names.len() as u64) / ASKS_PER_REFRESH;
        let due = turns.map(|turn| {
            self.table.get((turn % self.settings.record_limit()) as Handle).map(|it| it.name)
        });
        let targets: Vec<_> = names.iter().copied().map(Some).chain(due).collect();
        let (mut accesses, mut firsts) = (Vec::new(), HashMap::new());
        for (number, name) in targets.into_iter().enumerate() {
            let source = match name.map(|name| (name, *firsts.entry(name).or_insert(number))) {
                Some((_, first)) if first < number => Source::Earlier(first),
                Some((name, _)) => self.take_out(&name),
                None => Source::Nowhere,
            };
            let any = dice.below(self.schedule.partitions);
            let partition = match &source {
                Source::Stored(trail) => self.schedule.partition(trail.start / BATCH),
                // Not a fresh one, or recent blocks would favour the partitions of recent evictions.
                Source::Cache(_, partition) => *partition,
                Source::Nowhere | Source::Earlier(_) => any,
            };
            accesses.push(Access { name, source, partition });
        }
        let reads = self.plan_reads(&accesses, &mut dice);
        (self.counts.rounds, self.counts.asks) = (round + 1, asks + names.len() as u64);
        let shuffles =
            (evictions..self.evictions()).map(|level| self.evict(keys, level, &mut dice));
        Ok(Plan { round, accesses, reads, shuffles: shuffles.collect::<Result<_>>()? })
    }

    fn take_out(&mut self, name: &Name) -> Source {
        let Some(handle) = self.table.find(name) else { return Source::Nowhere };
        let trail = std::mem::take(self.table.trail_mut(handle));
        if trail.slots.is_empty() {
            self.waiting.remove(&(trail.start, handle));
            return Source::Cache(handle, trail.start);
        }
        Source::Stored(trail)
    }

    fn plan_reads(&mut self, accesses: &[Access], dice: &mut Dice) -> Vec<(u64, Vec<u16>)> {
        let (mut counts, mut wanted) = (BTreeMap::<_, usize>::new(), HashMap::<_, Vec<_>>::new());
        for Access { source, partition, .. } in accesses {
            *counts.entry(*partition).or_default() += 1;
            if let Source::Stored(trail) = source {
                let (level, slot) = trail.stops(self.schedule).last().expect("it is stored");
                wanted.entry(level).or_default().push(slot);
            }
        }
        let mut reads = Vec::new();
        for (partition, count) in counts {
            for level in self.schedule.live(partition, self.evictions()) {
                let (tenants, wanted) = (
                    self.levels.get_mut(&level).expect("it is live"),
                    wanted.remove(&level).unwrap_or_default(),
                );
                let unread = slots_where(tenants, |it| it != READ);
                // Public. A level that has run out of dummies passes on all that it has left.
                if tenants.len() - unread.len() + count > self.schedule.spare(level) {
                    wanted.iter().for_each(|slot| tenants[usize::from(*slot)] = DUMMY);
                    reads.push((level, unread));
                } else {
                    let slots = pad(tenants, wanted, count, dice);
                    slots.iter().for_each(|slot| tenants[usize::from(*slot)] = READ);
                    reads.push((level, slots));
                }
            }
        }
        reads
    }

    fn evict(&mut self, keys: &Keys, level: u64, dice: &mut Dice) -> Result<Shuffle> {
        let (schedule, mut picks, mut inputs) = (self.schedule, Vec::new(), Vec::new());
        for input in schedule.inputs(level) {
            let tenants = self.levels.remove(&input).expect("it is live");
            let slots =
                pad(&tenants, slots_where(&tenants, |it| it < READ), schedule.room(input), dice);
            inputs.extend(slots.iter().map(|slot| tenants[usize::from(*slot)]));
            picks.push((input, slots));
        }
        let partition = schedule.partition(level);
        let queue = self.waiting.range((partition, 0)..(partition + 1, 0));
        let evicted: Vec<_> = queue.map(|(_, handle)| *handle).take(BATCH as usize).collect();
        for (start, handle) in (level * BATCH..).zip(&evicted) {
            self.waiting.remove(&(partition, *handle));
            self.table.trail_mut(*handle).start = start;
        }
        inputs.extend(&evicted);
        let order = keys.shuffle(self.seed_of(level), level).order(schedule.slots(level));
        let tenants: Vec<_> = order
            .iter()
            .map(|input| inputs.get(*input as usize).copied().unwrap_or(DUMMY))
            .collect();
        let records = slots_where(&tenants, |it| it != DUMMY);
        if records.len() > schedule.room(level) {
            return Err(overflow());
        }
        records
            .into_iter()
            .for_each(|slot| self.table.trail_mut(tenants[usize::from(slot)]).push(slot));
        self.levels.insert(level, tenants);
        Ok(Shuffle { level, picks, evicted })
    }

    /// Gives each record that exists after its accesses a fresh partition. For each first access
    /// to such a record, it returns the handle.
    pub fn end(
        &mut self,
        keys: &Keys,
        plan: &Plan,
        exists: &[bool],
    ) -> Result<Vec<Option<Handle>>> {
        let mut dice = keys.dice(b'e', self.seed_of(u64::MAX), plan.round);
        let first_name =
            |access: &Access| access.name.filter(|_| !matches!(access.source, Source::Earlier(_)));
        // First, so that handles stay below the limit on records.
        for (access, _) in plan.accesses.iter().zip(exists).filter(|(_, exists)| !**exists) {
            if let Some(handle) = first_name(access).and_then(|name| self.table.find(&name)) {
                self.table.remove(handle);
            }
        }
        let place = |(access, exists): (&Access, &bool)| {
            let partition = dice.below(self.schedule.partitions);
            let name = first_name(access).filter(|_| *exists)?;
            let handle = self.table.find(&name).unwrap_or_else(|| self.table.add(name));
            self.table.trail_mut(handle).start = partition;
            self.waiting.insert((partition, handle));
            Some(handle)
        };
        let handles = plan.accesses.iter().zip(exists).map(place).collect();
        if self.waiting.len() > self.settings.cache_bound as usize {
            Err(overflow())
        } else {
            Ok(handles)
        }
    }
}
