//! One round of accesses, in two trips: order and verify all hops, and only then download.

use std::collections::{BTreeMap, HashMap};

use caligo_crypto::TAG_LEN;
use caligo_host::{cores, map_in_parallel};
use caligo_records::{Record, Version};
use caligo_report::{Result, error};

use super::Session;
use super::hop::{Hop, failed};
use super::journal::{Journal, Step};
use super::servers::Call;
use crate::keys::{Keys, Name, Sums};
use crate::protocol::{Extra, Fate, Finish, ParcelKey, Request};
use crate::settings::BATCH;
use crate::state::Round;
use crate::state::cell::Cell;
use crate::state::map::{Map, Shuffle, Source};
use crate::state::table::Trail;

pub enum Operation {
    Get,
    Put(Vec<u8>),
    Delete,
    Swap(Option<Version>, Vec<u8>),
    /// From an earlier generation.
    Restore(Cell),
}

pub enum Answer {
    Read(Option<Record>),
    Changed(Version),
    Unchanged,
}

/// The pads that a slot has been given on its way to the client.
type Layers = Vec<(ParcelKey, u32)>;

/// One slot of a read's second hop, and the access that wants it, if any does.
struct Download {
    slot: u32,
    sums: Sums,
    layers: Layers,
    access: Option<usize>,
}

/// Takes off every layer. It does the same work for any trail, and for none.
pub fn peel(
    keys: &Keys,
    map: &Map,
    mut slot: Vec<u8>,
    mut layers: Layers,
    trail: Option<&Trail>,
) -> Option<Cell> {
    let stops = trail.into_iter().flat_map(|trail| trail.stops(map.schedule));
    let mut stops = stops.fuse();
    let (mut scratch, newest) = (slot.clone(), map.evictions().saturating_sub(1));
    for _ in 0..map.layer_bound() + 2 {
        let stop = stops.next();
        let (level, number) = stop.unwrap_or((newest, 0));
        let shuffle = (keys.shuffle(map.seed_of(level), level), u32::from(number));
        let layer = stop.map(|_| shuffle).or_else(|| layers.pop());
        let (key, number) = layer.unwrap_or(shuffle);
        key.pads().apply(
            number,
            std::hint::black_box(if layer.is_some() { &mut slot } else { &mut scratch }),
        );
    }
    let start = trail.map_or(newest * BATCH, |trail| trail.start);
    let nonce = keys.nonce(map.seed_of(start / BATCH), start / BATCH, (start % BATCH) as u32);
    keys.block.open_owned(nonce, b"", slot).ok().map(Cell)
}

impl Session {
    /// At most a round's worth of requests.
    pub fn run(&mut self, asks: Vec<(Name, Operation)>) -> Result<Vec<Answer>> {
        self.open()?;
        let (names, operations): (Vec<_>, Vec<_>) = asks.into_iter().unzip();
        self.note(&Step::Begin(names.clone()))?;
        let versions = (self.first_version + self.state.map.counts.asks..).map(Version);
        let mut round = self.fetch(&names)?;
        let apply = |((access, operation), version)| {
            let first = round.first(access);
            let cell = &mut round.cells[first];
            match operation {
                Operation::Get => return Answer::Read(cell.clone().into_record()),
                Operation::Swap(expected, _) if expected != cell.version() => {
                    return Answer::Unchanged;
                }
                Operation::Put(value) | Operation::Swap(_, value) => cell.set(version, &value),
                Operation::Delete => cell.set(Version(0), &[]),
                Operation::Restore(old) => *cell = old,
            }
            Answer::Changed(version)
        };
        let answers: Vec<_> = operations.into_iter().enumerate().zip(versions).map(apply).collect();
        self.end(
            round,
            answers.iter().filter(|it| matches!(it, Answer::Changed(_))).count() as u16,
        )?;
        if let Some(journal) = &mut self.journal {
            if journal.is_long() {
                *journal = Journal::create(&self.context, &self.state)?;
            }
            if self.state.unsaved_asks() >= self.state.map.settings.checkpoint_interval() {
                self.checkpoint(false, false)?;
            }
        }
        Ok(answers)
    }

    /// The same messages again, as plain reads: none of its writes was acknowledged.
    pub(super) fn replay(&mut self, names: &[Name]) -> Result<()> {
        self.fetch(names).and_then(|round| self.end(round, 0))
    }

    fn end(&mut self, round: Round, writes: u16) -> Result<()> {
        let cells = round.cells.iter().map(|cell| cell.0.clone().into());
        self.note(&Step::End(cells.collect(), writes.to_le_bytes()))?;
        let named_by_checkpoint = self.state.map.settings.evictions_after(self.state.saved_asks());
        let inputs = round.plan.shuffles.iter().flat_map(|shuffle| &shuffle.picks);
        self.dead =
            inputs.map(|(level, _)| *level).filter(|level| *level >= named_by_checkpoint).collect();
        self.state.end(&self.context.keys, round, writes.into())
    }

    fn fetch(&mut self, names: &[Name]) -> Result<Round> {
        let context = self.context.clone();
        let mut round = self.state.begin(&context.keys, names)?;
        for (access, cell) in context.device.persist(|| self.try_round(&round))? {
            round.cells[access] = cell;
        }
        Ok(round)
    }

    /// Two for each pair of servers. The side with fewer slots starts, and gets them all back.
    fn read_hops(&self, round: &Round) -> Vec<Hop> {
        let pair = |first: usize| {
            let mut both = [first, first + 1].map(|server| {
                let picks =
                    round.plan.reads.iter().filter(|(level, _)| self.holder(*level) == server);
                Hop::passing(
                    "the first hop of a read".into(),
                    server,
                    picks.cloned().collect(),
                    Fate::Held,
                )
            });
            both.sort_by_key(|hop| hop.slots);
            let [out, back] = both;
            let back = Hop {
                step: "the second hop of a read".into(),
                extra: Extra::Held,
                slots: out.slots + back.slots,
                ..back
            };
            [out, back]
        };
        self.servers.all().step_by(2).flat_map(pair).collect()
    }

    fn shuffle_hop(&self, Shuffle { level, picks, .. }: &Shuffle, evicted: &[Cell]) -> Hop {
        let (keys, map, mut blocks) = (&self.context.keys, &self.state.map, Vec::new());
        for (index, Cell(cell)) in (0..).zip(evicted) {
            let start = blocks.len();
            blocks.extend(cell);
            blocks.extend([0; TAG_LEN]);
            keys.block.seal_in_place(
                keys.nonce(map.seed_of(*level), *level, index),
                b"",
                &mut blocks[start..],
            );
        }
        Hop {
            step: format!("the shuffle into level {level}"),
            sender: self.holder(*level) ^ 1,
            picks: picks.clone(),
            extra: Extra::Blocks(blocks.into()),
            slots: map.schedule.slots(*level),
            key: keys.shuffle(map.seed_of(*level), *level),
            fate: Fate::Stored(*level),
        }
    }

    /// The slots that accesses want, and others to make one for each access. Any set of inputs
    /// comes out at uniform places, for the server that does not know the order.
    fn downloads(&self, round: &Round, out: &Hop, back: &Hop, sums: &[Sums]) -> Vec<Download> {
        let (schedule, pair) = (self.state.map.schedule, out.sender & !1);
        let accesses = round
            .plan
            .accesses
            .iter()
            .enumerate()
            .filter(|(_, it)| self.servers.of(it.partition, 0) == pair);
        let place = |source: &Source| {
            if let Source::Stored(trail) = source { trail.stops(schedule).last() } else { None }
        };
        let wanted: HashMap<_, _> = accesses
            .clone()
            .filter_map(|(number, it)| Some((place(&it.source)?, number)))
            .collect();
        let sent: Vec<_> = out.picked().collect();
        let passed = (0..)
            .zip(out.key.order(out.slots))
            .map(|(slot, input)| (sent[input as usize], Some((out.key, slot))));
        let inputs: Vec<_> = back.picked().map(|place| (place, None)).chain(passed).collect();
        let mut by_input: Vec<_> = back.key.order(back.slots).into_iter().zip(0..).collect();
        by_input.sort_unstable();
        let (mut spare, mut chosen) = (accesses.count() - wanted.len(), BTreeMap::new());
        for ((place, first_layer), (_, slot)) in inputs.into_iter().zip(by_input) {
            let access = wanted.get(&place).copied();
            if access.is_some() || spare > 0 {
                spare -= usize::from(access.is_none());
                let layers = first_layer.into_iter().chain([(back.key, slot)]).collect();
                chosen.insert(slot, Download { slot, sums: sums[slot as usize], layers, access });
            }
        }
        chosen.into_values().collect()
    }

    /// Returns the record of each access that found it on a server.
    fn try_round(&mut self, round: &Round) -> Result<Vec<(usize, Cell)>> {
        let mut hops = self.read_hops(round);
        hops.extend(
            round
                .plan
                .shuffles
                .iter()
                .zip(&round.evicted)
                .map(|(it, evicted)| self.shuffle_hop(it, evicted)),
        );
        // A rebuild leaves the old generation's mark, which a journal from a backup must still meet.
        let mark = self.journal.as_ref().map(|_| round.plan.round);
        let (attempt, outputs) = self.pass(mark, &hops)?;

        let (keys, map, servers) = (&self.context.keys, &self.state.map, &self.servers);
        let downloads = |server: usize| {
            let (out, back) = (server & !1, server | 1);
            if hops[out].sender == server {
                self.downloads(round, &hops[out], &hops[back], &outputs[back])
            } else {
                Vec::new()
            }
        };
        let downloads: Vec<_> = servers.all().map(downloads).collect();
        let finish = |(server, downloads): (usize, &Vec<Download>)| {
            let sealed = |(hop, sums): (&Hop, &Vec<Sums>)| {
                let Fate::Stored(level) = hop.fate else { return None };
                let seal = keys.sums_seal(map.seed_of(level), level);
                let sealed =
                    (0..=u16::MAX).zip(sums).flat_map(|(slot, sums)| seal.seal(slot, *sums));
                Some((level, sealed.collect::<Vec<_>>().into()))
            };
            let sums = hops
                .iter()
                .zip(&outputs)
                .filter(|(hop, _)| hop.sender == server ^ 1)
                .filter_map(sealed)
                .collect();
            let finish =
                Finish { attempt, downloads: downloads.iter().map(|it| it.slot).collect(), sums };
            Call {
                expected: downloads.len() * map.settings.slot_len(),
                ..Call::new(server, Request::Finish(finish))
            }
        };
        let replies = servers.start(downloads.iter().enumerate().map(finish)).land()?;

        let (sum_keys, mut arrived) =
            (keys.sum_keys(&map.generation, map.settings.slot_len()), Vec::new());
        for ((server, downloads), reply) in downloads.into_iter().enumerate().zip(replies) {
            let (other, name) = ((server ^ 1) % 2, &servers.0[server].name);
            for (slot, download) in
                servers.0[server].blobs(reply, downloads.len())?.into_iter().zip(downloads)
            {
                let is_right = |slot: &Vec<u8>| {
                    slot.len() == map.settings.slot_len()
                        && sum_keys[other].sum(slot) == download.sums[other]
                };
                let slot = slot.filter(is_right).ok_or_else(|| {
                    failed("the download", format!("{name} sent the wrong block"))
                })?;
                arrived.push((slot, download));
            }
        }
        let open = |(slot, Download { layers, access, .. }): &(Vec<u8>, Download)| {
            let trail = access.and_then(|it| {
                if let Source::Stored(trail) = &round.plan.accesses[it].source {
                    Some(trail)
                } else {
                    None
                }
            });
            match (peel(keys, map, slot.clone(), layers.clone(), trail), access) {
                (None, Some(_)) => Err(error!(
                    Damaged,
                    "a block passed every check and does not open, so the two sides have worked together to alter it"
                )),
                (cell, access) => Ok(access.zip(cell)),
            }
        };
        Ok(map_in_parallel(cores(), &arrived, open)?.into_iter().flatten().collect())
    }
}
