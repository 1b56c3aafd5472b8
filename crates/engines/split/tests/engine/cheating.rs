//! One server cheats once. The client must stop at that step, whichever block it wanted.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use caligo_crypto::SumKey;
use caligo_records::Records;
use caligo_report::{ErrorKind, Result};
use caligo_split::SplitEngine;
use caligo_split::protocol::{
    Extra, Order, Parcel, Pick, Reply, Request, SEALED_SUMS_LEN, decode, encode,
};
use caligo_testkit::records_suite::{id, record};
use parking_lot::Mutex;

use crate::rig::{Message, SLOT_LEN, Vault, assert_fails, assert_filled, device};

const STORED: u64 = 150;

type Want = fn(&SplitEngine, u64) -> Result<()>;

/// A block on a server, one that is mostly in the cache, one that is absent, and a write.
const WANTS: [Want; 4] = [
    |engine, turn| engine.get(&[id(turn % STORED)]).map(drop),
    |engine, _| engine.get(&[id(7)]).map(drop),
    |engine, _| engine.get(&[id(1000)]).map(drop),
    |engine, turn| engine.put(vec![record(STORED + turn % 9, "new")]),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    FirstHop,
    SecondHop,
    Shuffle,
}

const STEPS: [(Step, &str); 3] = [
    (Step::FirstHop, "the first hop"),
    (Step::SecondHop, "the second hop"),
    (Step::Shuffle, "the shuffle"),
];

fn step_of(number: usize, parcel: &Parcel) -> Step {
    match (number, &parcel.extra) {
        (0, Extra::Held) => Step::SecondHop,
        (0, _) => Step::FirstHop,
        _ => Step::Shuffle,
    }
}

/// All that the cheat knows. It returns a reply of its own, or `None` to stay honest for now.
type Cheat = dyn Fn(&Message<'_>, &Order) -> Option<Result<Vec<u8>>> + Send + Sync;

fn assert_caught(server: usize, want: Want, words: &str, cheat: Box<Cheat>) {
    let (vault, device) = (Vault::small(), device());
    let (engine, orders) = (vault.filled(&device, STORED), Mutex::new(HashMap::new()));
    let (has_cheated, later_finishes) =
        (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)));
    let (cheated, finishes) = (has_cheated.clone(), later_finishes.clone());
    vault.tap(move |message| {
        let attempt = match (message.request(), message.pull()) {
            (Some(Request::Order(order)), _) if message.server == server => {
                orders.lock().entry(order.attempt.number).or_insert(*order).attempt
            }
            (Some(Request::Finish(finish)), _) => {
                finishes.fetch_add(cheated.load(Relaxed).into(), Relaxed);
                finish.attempt
            }
            // An honest answer waits for the order.
            (_, Some(pull)) => message.deliver().map(|_| pull.attempt)?,
            _ => return message.deliver(),
        };
        let order =
            orders.lock().get(&attempt.number).cloned().filter(|_| message.server == server);
        let lie = order.and_then(|order| cheat(message, &order));
        lie.inspect(|_| cheated.store(true, Relaxed)).unwrap_or_else(|| message.deliver())
    });
    let outcome = (0..2000).map(|turn| want(&engine, turn)).find(|_| has_cheated.load(Relaxed));
    assert_fails(outcome.expect("it found a chance to cheat"), ErrorKind::Damaged, words);
    assert_fails(engine.cover(), ErrorKind::Damaged, words);
    assert!(
        words == "the download" || later_finishes.load(Relaxed) == 0,
        "a wanted index was revealed"
    );

    vault.tap(|message| message.deliver());
    assert_filled(&vault.client(&device), 0..STORED);
}

fn on_either_side_whatever_is_wanted(words: &str, cheat: impl Fn() -> Box<Cheat>) {
    (0..2).for_each(|server| {
        WANTS.iter().for_each(|want| assert_caught(server, *want, words, cheat()))
    });
}

/// The cheat changes the slots of a parcel as they leave it.
fn assert_caught_at_each_hop(
    alter: impl Fn(&mut Vec<Vec<u8>>, &Parcel, &Order) + Clone + Send + Sync + 'static,
) {
    for (step, words) in STEPS {
        on_either_side_whatever_is_wanted(words, || {
            let alter = alter.clone();
            Box::new(move |message, order| {
                let number = message.pull()?.parcel as usize;
                let parcel = Some(&order.parcels[number])
                    .filter(|it| step_of(number, it) == step && it.slots > 1)?;
                let honest: Vec<_> =
                    message.deliver().ok()?.chunks_exact(SLOT_LEN).map(Vec::from).collect();
                let mut slots = honest.clone();
                alter(&mut slots, parcel, order);
                (slots != honest).then(|| Ok([slots.concat(), vec![0]].concat()))
            })
        });
    }
}

/// A change that the cheat's own checksum does not see.
fn alter_unseen(slot: &mut [u8], order: &Order) {
    let (key, first) = (SumKey::new(order.sum_secret, slot.len()), [7; 16]);
    // The sum of one block is that block times the square of the hash key.
    let third = SumKey::new(order.sum_secret, 16).sum(&first).to_le_bytes();
    let (before, change) = (key.sum(slot), [first, [0; 16], third].concat());
    slot.iter_mut().zip(change).for_each(|(byte, change)| *byte ^= change);
    assert_eq!(key.sum(slot), before);
}

fn toggle_pads(slots: &mut [Vec<u8>], parcel: &Parcel) {
    (0..).zip(slots).for_each(|(number, slot)| parcel.key.pads().apply(number, slot));
}

#[test]
fn a_slot_that_is_altered() {
    // A shuffle's last input is always a dummy, and its first is mostly a record.
    for is_last in [false, true] {
        assert_caught_at_each_hop(move |slots, parcel, _| {
            let input = if is_last { parcel.slots - 1 } else { 0 };
            let slot = parcel.key.order(slots.len()).iter().position(|it| *it == input).unwrap();
            slots[slot][SLOT_LEN - 1] ^= 1;
        });
    }
}

#[test]
fn a_slot_that_is_altered_and_keeps_the_cheats_own_checksum() {
    assert_caught_at_each_hop(|slots, _, order| alter_unseen(&mut slots[0], order));
}

#[test]
fn a_wrong_permutation() {
    assert_caught_at_each_hop(|slots, parcel, _| {
        toggle_pads(slots, parcel);
        slots.rotate_left(1);
        toggle_pads(slots, parcel);
    });
}

#[test]
fn a_layer_that_is_skipped() {
    assert_caught_at_each_hop(|slots, parcel, _| toggle_pads(&mut slots[..1], parcel));
}

#[test]
fn a_parcel_that_is_replayed() {
    let earlier = Arc::new(Mutex::new(HashMap::new()));
    assert_caught_at_each_hop(move |slots, _, order| {
        let mut earlier = earlier.lock();
        slots.clone_from(earlier.entry((order.generation, slots.len())).or_insert(slots.clone()));
    });
}

#[test]
fn a_parcel_with_zeros_before_it() {
    for (step, _) in STEPS {
        // The receiver refuses it, before there is a checksum to verify.
        on_either_side_whatever_is_wanted("long", || {
            Box::new(move |message, order| {
                let number = message.pull()?.parcel as usize;
                let longer = |honest| [vec![0; 16], honest].concat();
                (step_of(number, &order.parcels[number]) == step)
                    .then(|| message.deliver().map(longer))
            })
        });
    }
}

#[test]
fn another_slot_than_the_one_asked_for_with_its_own_checksums() {
    for (step, words) in STEPS {
        on_either_side_whatever_is_wanted(words, || {
            Box::new(move |message, _| {
                let mut order = message.order()?;
                let (_, parcel) = order
                    .parcels
                    .iter_mut()
                    .enumerate()
                    .find(|(number, it)| step_of(*number, it) == step)?;
                let pick = parcel.picks.first_mut()?;
                let mut slots = pick.slots();
                slots[0] = slots[0].checked_sub(1)?;
                *pick = Pick::Few(pick.level(), slots);
                Some(
                    Message { bytes: &encode(&Request::Order(order.into())), ..*message }.deliver(),
                )
            })
        });
    }
}

fn reply_of(message: &Message<'_>) -> Option<Reply> {
    decode::<Result<Reply>>(&message.deliver().ok()?)?.ok()
}

fn as_reply(reply: Reply) -> Option<Result<Vec<u8>>> {
    Some(Ok(encode(&Result::<_>::Ok(reply))))
}

#[test]
fn a_report_that_is_false() {
    on_either_side_whatever_is_wanted("reported them wrongly", || {
        Box::new(|message, _| {
            let Reply::Report { sums, mut digests } =
                message.order().and_then(|_| reply_of(message))?
            else {
                panic!()
            };
            digests[0][0] ^= 1;
            as_reply(Reply::Report { sums, digests })
        })
    });
}

#[test]
fn checksums_that_are_replayed_from_another_slot() {
    on_either_side_whatever_is_wanted("has altered the checksums", || {
        Box::new(|message, order| {
            order.parcels.iter().flat_map(|it| &it.picks).nth(1)?;
            let Reply::Report { mut sums, digests } =
                message.order().and_then(|_| reply_of(message))?
            else {
                panic!()
            };
            sums.rotate_left(SEALED_SUMS_LEN);
            as_reply(Reply::Report { sums, digests })
        })
    });
}

#[test]
fn a_download_that_is_altered_longer_or_of_the_wrong_index() {
    let alterations: [fn(&mut Vec<u8>, &Order); 3] = [
        |slot, _| slot[0] ^= 1,
        |slot, order| alter_unseen(slot, order),
        |slot, _| drop(slot.splice(..0, [0; 16])),
    ];
    for alter in alterations {
        on_either_side_whatever_is_wanted("the download", || {
            Box::new(move |message, order| {
                let Request::Finish(_) = message.request()? else { return None };
                let Reply::Blobs(mut slots) = reply_of(message)? else { panic!() };
                alter(slots.first_mut()?.as_mut()?, order);
                as_reply(Reply::Blobs(slots))
            })
        });
    }
    on_either_side_whatever_is_wanted("the download", || {
        Box::new(|message, _| {
            let Request::Finish(mut finish) = message.request()? else { return None };
            finish.downloads[0] = finish.downloads.first()?.checked_sub(1)?;
            Some(Message { bytes: &encode(&Request::Finish(finish)), ..*message }.deliver())
        })
    });
}
