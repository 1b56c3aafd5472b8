//! Orders parcels between the servers, and verifies each from checksums alone (the paper's figure 5).

use std::time::Duration;

use caligo_host::{cores, map_in_parallel};
use caligo_report::{Error, Result, error};

use super::Session;
use super::servers::Call;
use crate::keys::Sums;
use crate::protocol::{
    Arrival, Attempt, Extra, Fate, MAX_PATIENCE, Order, Parcel, ParcelKey, Pick, Reply, Request,
    SEALED_SUMS_LEN, digest_of,
};

/// For working out how long one server may have to wait for the other.
const SLOWEST_UPLOAD: usize = 16 << 10;
const SLOWEST_SHUFFLE: usize = 1 << 20;
const LEAST_PATIENCE: u64 = 20;

pub struct Hop {
    /// For messages.
    pub step: String,
    pub sender: usize,
    pub picks: Vec<(u64, Vec<u16>)>,
    /// [`Extra::Held`] is the hop before this one.
    pub extra: Extra,
    pub slots: usize,
    pub key: ParcelKey,
    pub fate: Fate,
}

impl Hop {
    /// Its key is fresh, so it must be made anew for each try.
    pub fn passing(step: String, sender: usize, picks: Vec<(u64, Vec<u16>)>, fate: Fate) -> Self {
        let (extra, key) = (Extra::Blocks(Default::default()), ParcelKey(caligo_crypto::random()));
        let hop = Self { step, sender, picks, extra, slots: 0, key, fate };
        Self { slots: hop.picked().count(), ..hop }
    }

    pub fn picked(&self) -> impl Iterator<Item = (u64, u16)> {
        self.picks.iter().flat_map(|(level, slots)| slots.iter().map(|slot| (*level, *slot)))
    }

    fn blocks(&self) -> &[u8] {
        if let Extra::Blocks(blocks) = &self.extra { blocks } else { &[] }
    }
}

fn xor([a, b]: Sums, [c, d]: Sums) -> Sums {
    [a ^ c, b ^ d]
}

impl Session {
    fn orders(&self, attempt: Attempt, round: Option<u64>, hops: &[Hop]) -> Vec<Call> {
        let (map, servers) = (&self.state.map, &self.servers);
        let (schedule, slot_len) = (map.schedule, map.settings.slot_len());
        let uploaded: usize = hops.iter().map(|hop| hop.blocks().len()).sum();
        let shuffled: usize = hops.iter().map(|hop| hop.slots * slot_len).sum();
        let patience =
            (LEAST_PATIENCE + (uploaded / SLOWEST_UPLOAD) as u64).min(MAX_PATIENCE.as_secs());
        let order = |server: usize| {
            let sent_by = |sender| hops.iter().filter(move |hop| hop.sender == sender);
            let parcel = |hop: &Hop| Parcel {
                picks: hop
                    .picks
                    .iter()
                    .map(|(level, slots)| Pick::new(*level, slots, schedule.slots(*level)))
                    .collect(),
                extra: hop.extra.clone(),
                slots: hop.slots as u32,
                key: hop.key,
            };
            let arrival = |(parcel, hop): (u32, &Hop)| Arrival {
                parcel,
                slots: hop.slots as u32,
                fate: hop.fate,
            };
            let dead = self.dead.iter().filter(|level| self.holder(**level) == server);
            let order = Order {
                attempt,
                generation: map.generation,
                round,
                slot_len: slot_len as u32,
                peer: servers.0[server ^ 1].introduction.clone(),
                patience: patience as u32,
                sum_secret: self.context.keys.sum_secrets(&map.generation)[server % 2],
                dead: dead.map(|level| (*level, schedule.slots(*level) as u16)).collect(),
                parcels: sent_by(server).map(parcel).collect(),
                arrivals: (0..).zip(sent_by(server ^ 1)).map(arrival).collect(),
            };
            Call {
                server,
                expected: sent_by(server).flat_map(Hop::picked).count() * SEALED_SUMS_LEN
                    + 32 * order.arrivals.len(),
                request: Request::Order(Box::new(order)),
                wait: Duration::from_secs(patience + (shuffled / SLOWEST_SHUFFLE) as u64),
            }
        };
        servers.all().map(order).collect()
    }

    pub(super) fn holder(&self, level: u64) -> usize {
        let schedule = self.state.map.schedule;
        self.servers.of(schedule.partition(level), schedule.side(level))
    }

    /// For each hop, the checksums of its pads, and those of the blocks that it evicts.
    fn own_sums(&self, hops: &[Hop]) -> Vec<[Vec<Sums>; 2]> {
        let slot_len = self.state.map.settings.slot_len();
        let keys = self.context.keys.sum_keys(&self.state.map.generation, slot_len);
        let sums = |bytes: &[u8]| keys.each_ref().map(|key| key.sum(bytes));
        let of_hop = |hop: &Hop| {
            let (pads, mut pad) = (hop.key.pads(), vec![0; slot_len]);
            let of_pad = |slot| {
                pad.fill(0);
                pads.apply(slot, &mut pad);
                sums(&pad)
            };
            Ok::<_, ()>([
                (0..hop.slots as u32).map(of_pad).collect(),
                hop.blocks().chunks(slot_len).map(sums).collect(),
            ])
        };
        map_in_parallel(cores(), hops, of_hop).expect("it cannot fail")
    }

    /// Has the servers make `hops`. If each verifies, it returns the checksums of its slots.
    pub(super) fn pass(
        &mut self,
        round: Option<u64>,
        hops: &[Hop],
    ) -> Result<(Attempt, Vec<Vec<Sums>>)> {
        let attempt = self.next_attempt();
        let flight = self.servers.start(self.orders(attempt, round, hops));
        let (own_sums, servers, mut reports) = (self.own_sums(hops), &self.servers.0, Vec::new());
        for (server, reply) in servers.iter().zip(flight.land()?) {
            let Reply::Report { sums, digests } = reply else { return Err(server.nonsense()) };
            reports.push((sums.as_chunks().0.to_vec().into_iter(), digests.into_iter()));
        }
        let mut outputs: Vec<Vec<Sums>> = Vec::new();
        for (hop, [pads, blocks]) in hops.iter().zip(own_sums) {
            let (sender, receiver, mut inputs) = (hop.sender, hop.sender ^ 1, Vec::new());
            for (level, slots) in &hop.picks {
                let seal = self.context.keys.sums_seal(self.state.map.seed_of(*level), *level);
                for slot in slots {
                    let sums =
                        reports[sender].0.next().and_then(|sealed| seal.open(*slot, &sealed));
                    inputs.push(sums.ok_or_else(|| {
                        failed(
                            &hop.step,
                            format!(
                                "{} has altered the checksums of level {level}",
                                servers[sender].name
                            ),
                        )
                    })?);
                }
            }
            inputs.extend(if let Extra::Held = hop.extra {
                &outputs[outputs.len() - 1]
            } else {
                &blocks
            });
            inputs.resize(hop.slots, [0; 2]);
            let order = hop.key.order(hop.slots).into_iter();
            let output: Vec<_> =
                order.zip(pads).map(|(input, pad)| xor(inputs[input as usize], pad)).collect();
            if reports[receiver].1.next()
                != Some(digest_of(output.iter().map(|sums| sums[receiver % 2])))
            {
                let (sender, receiver) = (&servers[sender].name, &servers[receiver].name);
                return Err(failed(
                    &hop.step,
                    format!(
                        "either {sender} sent the wrong blocks, or {receiver} reported them wrongly"
                    ),
                ));
            }
            outputs.push(output);
        }
        Ok((attempt, outputs))
    }
}

pub fn failed(step: &str, evidence: String) -> Error {
    error!(Damaged, "{step} failed its check: {evidence}")
}
