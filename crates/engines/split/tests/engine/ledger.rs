//! Watches all messages for what may happen only once: a pad's use, and a slot's read.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use caligo_crypto::{Digest, checksum};
use caligo_report::Result;
use caligo_split::protocol::{Extra, Fate, Fence, Generation, Order, Pick};
use parking_lot::Mutex;

use crate::rig::Message;

type Level = (Generation, u64);

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    orders: HashMap<(usize, Fence, u64), Order>,
    sizes: HashMap<Level, usize>,
    /// The round that has read each slot.
    reads: HashMap<Level, HashMap<u16, Option<u64>>>,
    rounds: HashMap<(usize, Generation, Option<u64>), Vec<Vec<Pick>>>,
    evicted: HashMap<[u8; 32], Digest>,
    padded: HashMap<([u8; 32], u32), Digest>,
    breaches: BTreeSet<&'static str>,
    repeats: usize,
}

/// Whether `key` has had another value.
fn differs<K: Hash + Eq, V: PartialEq + Clone>(
    known: &mut HashMap<K, V>,
    key: K,
    value: V,
) -> bool {
    *known.entry(key).or_insert(value.clone()) != value
}

impl Entries {
    fn note_order(&mut self, server: usize, order: &Order) {
        self.orders.insert((server, order.attempt.fence, order.attempt.number), order.clone());
        let is_check = order.arrivals.iter().all(|it| it.fate != Fate::Held);
        if is_check {
            return;
        }
        // A rebuild's rounds have no numbers, and count as one before all others.
        let round = order.round;
        for arrival in &order.arrivals {
            if let Fate::Stored(level) = arrival.fate {
                self.sizes.insert((order.generation, level), arrival.slots as usize);
            }
        }
        let (key, picks) =
            ((server, order.generation, round), order.parcels.iter().map(|it| it.picks.clone()));
        self.repeats += usize::from(self.rounds.contains_key(&key));
        if round.is_some() && differs(&mut self.rounds, key, picks.collect()) {
            self.breaches.insert("a round was tried again with other slots");
        }
        for (number, parcel) in order.parcels.iter().enumerate() {
            if let Extra::Blocks(blocks) = &parcel.extra
                && differs(&mut self.evicted, parcel.key.0, checksum(blocks))
            {
                self.breaches.insert("an eviction was sealed twice");
            }
            for pick in &parcel.picks {
                let (level, slots) = ((order.generation, pick.level()), pick.slots());
                let read = self.reads.entry(level).or_default();
                if slots.iter().any(|slot| read.get(slot).is_some_and(|it| *it < round)) {
                    self.breaches.insert("a slot was read twice");
                }
                // A shuffle, or a read of all that is left, singles out no slot.
                let unread = self.sizes[&level]
                    - read.values().filter(|it| it.is_none() || **it < round).count();
                if number == 0 && slots.len() < unread {
                    read.extend(slots.into_iter().map(|slot| (slot, round)));
                }
            }
        }
    }
}

impl Ledger {
    /// Delivers `message`, and takes note of it and of its reply.
    pub fn deliver(&self, message: &Message<'_>) -> Result<Vec<u8>> {
        if let Some(order) = message.order() {
            self.0.lock().note_order(message.server, &order);
        }
        let reply = message.deliver()?;
        if let (Some(pull), Some(0)) = (message.pull(), reply.last()) {
            let entries = &mut *self.0.lock();
            let order = &entries.orders[&(message.server, pull.attempt.fence, pull.attempt.number)];
            if differs(
                &mut entries.padded,
                (order.parcels[pull.parcel as usize].key.0, pull.chunk),
                checksum(&reply),
            ) {
                entries.breaches.insert("a pad covered two messages");
            }
        }
        Ok(reply)
    }

    pub fn breaches(&self) -> Vec<&'static str> {
        self.0.lock().breaches.iter().copied().collect()
    }

    /// The orders for a round that the server had been given before.
    pub fn repeats(&self) -> usize {
        self.0.lock().repeats
    }
}
