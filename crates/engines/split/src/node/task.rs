//! One order: the parcels that it gives, and those that it takes.

use std::sync::Arc;
use std::time::Duration;

use caligo_crypto::{Digest, SumKey};
use caligo_host::map_in_parallel;
use caligo_report::{Error, Result, error};
use caligo_store::Read;
use parking_lot::Mutex;
use serde_bytes::ByteBuf;

use super::{Node, THREADS, malformed};
use crate::protocol::{
    Arrival, Attempt, Extra, Fate, Generation, Link, Order, PEER, Pull, Reply, SEALED_SUMS_LEN,
    chunk_slots, decode, digest_of, encode, level_blob, relayed,
};

const SLOT_LENS: std::ops::RangeInclusive<u32> = 4096..=1 << 19;
const MAX_ORDER_SLOTS: u64 = 1 << 24;
const MAX_HELD_BYTES: u64 = 4 << 30;
const MAX_ERROR_LEN: usize = 4096;

pub struct Task {
    order: Order,
    peer: Arc<dyn Link>,
    /// For each parcel, the level and the slot of each pick.
    picks: Vec<Vec<(u64, u16)>>,
    /// It is set once. Two versions under one pad would show the peer where its slots went.
    held: Mutex<Option<Arc<Taken>>>,
}

struct Taken {
    digest: Digest,
    /// Empty unless the arrival is held.
    chunks: Vec<Vec<u8>>,
}

/// Exactly `len` bytes from the peer.
pub fn pull(peer: &dyn Link, pull: Option<Pull>, len: usize) -> Result<Vec<u8>> {
    let wait = Duration::from_secs(pull.map_or(0, |it| it.patience.into()));
    let mut reply = peer.call(&encode(&pull), len.max(MAX_ERROR_LEN) + 1, wait)?;
    let wrong = || error!(Damaged, "{PEER} sent slots that are too short or too long");
    match reply.pop() {
        Some(0) if reply.len() == len => Ok(reply),
        Some(1) => Err(decode::<Error>(&reply).map_or_else(wrong, |it| relayed(PEER, &it))),
        _ => Err(wrong()),
    }
}

fn whole((name, range): &Read<'_>, blob: Option<Vec<u8>>) -> Result<Vec<u8>> {
    let blob = blob.filter(|it| it.len() as u64 == range.end - range.start);
    blob.ok_or_else(|| error!(Damaged, "{name} is missing or cut short"))
}

impl Task {
    /// `None` if the order is outside its limits.
    pub fn new(peer: Arc<dyn Link>, order: Order) -> Option<Self> {
        let sizes =
            order.parcels.iter().map(|it| it.slots).chain(order.arrivals.iter().map(|it| it.slots));
        let mut held = order.arrivals.iter().filter(|it| it.fate == Fate::Held);
        let held_bytes =
            held.next().map_or(0, |it| u64::from(it.slots) * u64::from(order.slot_len));
        if !SLOT_LENS.contains(&order.slot_len)
            || sizes.map(u64::from).sum::<u64>() > MAX_ORDER_SLOTS
            || held_bytes > MAX_HELD_BYTES
            || held.next().is_some()
        {
            return None;
        }
        let mut picks = Vec::new();
        for parcel in &order.parcels {
            let all = parcel
                .picks
                .iter()
                .flat_map(|pick| pick.slots().into_iter().map(|slot| (pick.level(), slot)));
            let listed: Vec<_> = all.take(parcel.slots as usize + 1).collect();
            picks.push(Some(listed).filter(|it| it.len() <= parcel.slots as usize)?);
        }
        Some(Self { order, peer, picks, held: Mutex::default() })
    }

    pub fn attempt(&self) -> Attempt {
        self.order.attempt
    }

    pub fn generation(&self) -> &Generation {
        &self.order.generation
    }

    fn slot_len(&self) -> usize {
        self.order.slot_len as usize
    }

    pub fn run(&self, node: &Node) -> Result<Reply> {
        let take = |arrival: &Arrival| match arrival.fate {
            Fate::Held => self.held(node).map(|it| it.digest),
            _ => self.take(node, arrival).map(|it| it.digest),
        };
        let (digests, sums) = std::thread::scope(|scope| {
            let sums = scope.spawn(|| self.delete_dead(node).and_then(|()| self.read_sums(node)));
            (
                map_in_parallel(THREADS, &self.order.arrivals, take),
                sums.join().expect("reading does not panic"),
            )
        });
        Ok(Reply::Report { sums: sums?.into(), digests: digests? })
    }

    fn delete_dead(&self, node: &Node) -> Result<()> {
        let blobs = |(level, slots): &(u64, u16)| {
            let (level, chunks) =
                (*level, usize::from(*slots).div_ceil(chunk_slots(self.slot_len())));
            (0..chunks)
                .map(Some)
                .chain([None])
                .map(move |it| level_blob(self.generation(), level, it))
        };
        let names: Vec<_> = self.order.dead.iter().flat_map(blobs).collect();
        let names: Vec<_> = names.iter().map(|name| &**name).collect();
        node.while_current(self.attempt(), |store| store.delete_many(&names))
    }

    fn read_sums(&self, node: &Node) -> Result<Vec<u8>> {
        let runs: Vec<_> = self
            .picks
            .iter()
            .flat_map(|picks| picks.chunk_by(|a, b| a.0 == b.0 && a.1 < b.1))
            .collect();
        let start = |slot: u16| usize::from(slot) * SEALED_SUMS_LEN;
        let names: Vec<_> =
            runs.iter().map(|run| level_blob(self.generation(), run[0].0, None)).collect();
        let span = |run: &[(u64, u16)]| {
            start(run[0].1) as u64..(start(run[run.len() - 1].1) + SEALED_SUMS_LEN) as u64
        };
        let reads: Vec<_> =
            names.iter().zip(&runs).map(|(name, run)| (&**name, span(run))).collect();
        let mut sums = Vec::new();
        for ((run, read), blob) in runs.iter().zip(&reads).zip(node.store.read_many(&reads)?) {
            let blob = whole(read, blob)?;
            run.iter().for_each(|(_, slot)| {
                sums.extend(&blob[start(slot - run[0].1)..][..SEALED_SUMS_LEN])
            });
        }
        Ok(sums)
    }

    fn take(&self, node: &Node, Arrival { parcel, slots, fate }: &Arrival) -> Result<Taken> {
        let Order { attempt, patience, sum_secret, .. } = self.order;
        let key = SumKey::new(sum_secret, self.slot_len());
        let (slots, each) = (*slots as usize, chunk_slots(self.slot_len()));
        let take_chunk = |chunk: &usize| {
            let wanted = Pull { attempt, parcel: *parcel, chunk: *chunk as u32, patience };
            let bytes =
                pull(&*self.peer, Some(wanted), each.min(slots - chunk * each) * self.slot_len())?;
            if let Fate::Stored(level) = fate {
                node.while_current(attempt, |store| {
                    store.put(&level_blob(self.generation(), *level, Some(*chunk)), &bytes)
                })?;
            }
            let sums: Vec<_> = bytes.chunks(self.slot_len()).map(|slot| key.sum(slot)).collect();
            Ok::<_, Error>((sums, if *fate == Fate::Held { bytes } else { Vec::new() }))
        };
        let chunks = Vec::from_iter(0..slots.div_ceil(each));
        let (sums, chunks): (Vec<_>, _) =
            map_in_parallel(2, &chunks, take_chunk)?.into_iter().unzip();
        Ok(Taken { digest: digest_of(sums.into_iter().flatten()), chunks })
    }

    fn held(&self, node: &Node) -> Result<Arc<Taken>> {
        let mut held = self.held.lock();
        if let Some(taken) = &*held {
            return Ok(taken.clone());
        }
        let arrival =
            self.order.arrivals.iter().find(|it| it.fate == Fate::Held).ok_or_else(malformed)?;
        Ok(held.insert(Arc::new(self.take(node, arrival)?)).clone())
    }

    fn slot_in<'a>(&self, taken: &'a Taken, slot: usize) -> Option<&'a [u8]> {
        let each = chunk_slots(self.slot_len());
        taken.chunks.get(slot / each)?.chunks(self.slot_len()).nth(slot % each)
    }

    pub fn download(&self, slots: &[u32]) -> Result<Vec<Option<ByteBuf>>> {
        let held = self.held.lock().clone();
        let slot =
            |slot: &u32| Some(Some(ByteBuf::from(self.slot_in(held.as_ref()?, *slot as usize)?)));
        let is_sorted = slots.is_sorted_by(|a, b| a < b);
        slots
            .iter()
            .map(|it| slot(it).filter(|_| is_sorted))
            .collect::<Option<_>>()
            .ok_or_else(malformed)
    }

    /// One chunk of a parcel, with room for one more byte.
    pub fn pack(&self, node: &Node, number: u32, chunk: u32) -> Result<Vec<u8>> {
        let parcel = self.order.parcels.get(number as usize).ok_or_else(malformed)?;
        let (picks, len, each) =
            (&self.picks[number as usize], self.slot_len(), chunk_slots(self.slot_len()));
        let order = parcel.key.order(parcel.slots as usize);
        let inputs = order.chunks(each).nth(chunk as usize).ok_or_else(malformed)?;
        let held = matches!(parcel.extra, Extra::Held).then(|| self.held(node)).transpose()?;
        let extra = |slot: usize| match &parcel.extra {
            Extra::Blocks(blocks) => blocks.chunks_exact(len).nth(slot),
            Extra::Held => self.slot_in(held.as_ref()?, slot),
        };
        let place = |(level, slot): &(u64, u16)| {
            let start = (usize::from(*slot) % each * len) as u64;
            (
                level_blob(self.generation(), *level, Some(usize::from(*slot) / each)),
                start..start + len as u64,
            )
        };
        let places: Vec<_> =
            inputs.iter().filter_map(|input| picks.get(*input as usize)).map(place).collect();
        let reads: Vec<_> = places.iter().map(|(name, range)| (&**name, range.clone())).collect();
        let mut stored = reads.iter().zip(node.store.read_many(&reads)?);
        let (mut bytes, pads) = (Vec::with_capacity(inputs.len() * len + 1), parcel.key.pads());
        for (slot, input) in (chunk * each as u32..).zip(inputs) {
            let start = bytes.len();
            match (*input as usize).checked_sub(picks.len()) {
                None => bytes.extend(
                    stored
                        .next()
                        .map_or_else(|| Err(malformed()), |(read, blob)| whole(read, blob))?,
                ),
                Some(beyond) => bytes.extend(extra(beyond).unwrap_or_default()),
            }
            bytes.resize(start + len, 0);
            pads.apply(slot, &mut bytes[start..]);
        }
        Ok(bytes)
    }
}
