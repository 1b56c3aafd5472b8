//! What must hold for any bytes that a server is sent, or that a checkpoint holds.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use caligo_crypto::MasterKey;
use caligo_report::Result;
use caligo_store::MemoryStore;

use crate::keys::Keys;
use crate::protocol::{Link, Pull, Reply, Request, decode, encode};
use crate::state::State;
use crate::state::head::Head;
use crate::state::map::Map;
use crate::state::stream::Unpacker;
use crate::{Node, Settings, Wishes};

/// Larger orders are sound, and would take most of the time.
const MAX_ORDER_BYTES: u64 = 1 << 20;

/// A peer whose slots are all zeros.
struct Blank;

impl Link for Blank {
    fn call(&self, _: &[u8], longest: usize, _: Duration) -> Result<Vec<u8>> {
        Ok(vec![0; longest])
    }
}

/// A request to a new server, whose peer then pulls what was ordered for it.
pub fn request(input: &[u8]) -> Option<()> {
    let node = Node::new(Arc::new(MemoryStore::default()), Box::new(|_| Ok(Arc::new(Blank))));
    // Or a pull would wait for its order.
    node.stop();
    assert!(matches!(node.answer_peer(input).last(), Some(0 | 1)));
    let order = match decode(input)? {
        Request::Order(order) => order,
        _ => {
            return decode::<Result<Reply>>(&node.answer(input))
                .expect("it answers")
                .ok()
                .map(drop);
        }
    };
    let parcels = order.parcels.iter().map(|it| u64::from(it.slots));
    let slots: u64 = parcels.chain(order.arrivals.iter().map(|it| it.slots.into())).sum();
    if slots.saturating_mul(order.slot_len.into()) > MAX_ORDER_BYTES {
        return None;
    }
    decode::<Result<Reply>>(&node.answer(input)).expect("it answers").ok()?;
    for (parcel, ordered) in (0..).zip(&order.parcels) {
        let pull = Pull { attempt: order.attempt, parcel, chunk: 0, patience: 0 };
        if let [slots @ .., 0] = &node.answer_peer(&encode(&Some(pull)))[..] {
            assert_eq!(slots.len(), ordered.slots as usize * order.slot_len as usize);
        }
    }
    Some(())
}

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    Settings::choose(&Wishes { capacity: Some(64 << 10), block_size: Some(4 << 10) })
        .expect("they are the least")
});

/// Unpacks `input` into a new vault's state. Zeros follow it, to stand for its blocks.
fn unpacked(
    input: &[u8],
    unpack: impl FnOnce(&mut State, &Keys, &mut Unpacker<'_>) -> Result<()>,
) -> Option<State> {
    let (settings, generation, keys) =
        (*SETTINGS, Default::default(), Keys::new(&MasterKey::from_bytes([0; 32])));
    let head = Head {
        number: 0,
        is_closed: true,
        settings,
        generation,
        first_version: 1,
        checkpoints: 0..0,
        chain: [0; 32],
        asks: 0,
        partial_bytes: 0,
    };
    let mut state = State::new(Map::new(settings, generation), head.seal(&keys));
    let mut parts = std::iter::once(input.into()).chain((0..100).map(|_| vec![0; 4 << 10]));
    let mut source = || Ok(parts.next().unwrap_or_default());
    unpack(&mut state, &keys, &mut Unpacker::new(&mut source)).ok()?;
    assert!(state.map.waiting.iter().all(|(_, handle)| state.cache.contains_key(handle)));
    assert!(state.usage().used <= settings.record_limit() * settings.block_bytes());
    Some(state)
}

/// A full checkpoint, as also starts a device's journal. Every waiting record has its block.
pub fn full_checkpoint(input: &[u8]) -> Option<()> {
    unpacked(input, |state, _, unpacker| state.unpack_whole(unpacker)).map(drop)
}

/// A partial checkpoint. After its rounds, each record that left the client is where the map says.
pub fn partial_checkpoint(input: &[u8]) -> Option<()> {
    let map = unpacked(input, State::unpack_changes)?.map;
    for (handle, entry) in map.table.iter() {
        assert!(match entry.trail.stops(map.schedule).last() {
            Some((level, slot)) => map.levels[&level][usize::from(slot)] == handle,
            None => map.waiting.contains(&(entry.trail.start, handle)),
        });
    }
    Some(())
}
