//! Serves one bin of a batch from one segment, whose slots are in no order.
//!
//! Only tags are compared, each with each. The slots that are wanted, and enough free ones, are
//! swept into the segment's first rows, its *hand*. Those are sorted so that slot i faces order i.

use caligo_oblivious::{Ahead, Chunk, Compaction, Kernel, Mask, Sorting};

use crate::row::{VERSION, has, order, same_tag};

/// So many slots are compared while the next are fetched.
const TILE: usize = 256;
/// In rows up to this width, fetching the heads fetches most of the rest anyway.
const NARROW: usize = 16;

fn heads(slots: &[Chunk], width: usize) -> Vec<Chunk> {
    slots.iter().step_by(width).copied().collect()
}

fn look_up(needles: &[Chunk], entries: &[Chunk]) -> Vec<u64> {
    Kernel::chosen().look_up(needles, entries)
}

/// The heads of each tile, and one chunk in `step` of the tile after it.
fn tiles(
    segment: &[Chunk],
    width: usize,
    step: usize,
) -> impl Iterator<Item = (Vec<Chunk>, Ahead<'_>)> {
    let tiles = segment.chunks(TILE * width);
    let following = tiles.clone().skip(1).chain([&[][..]]);
    tiles.zip(following).map(move |(tile, chunks)| (heads(tile, width), Ahead { chunks, step }))
}

fn is_taken(head: &Chunk) -> Mask {
    Mask::nonzero(head.0[VERSION])
}

/// Puts each key's version into its probe, and returns how many keys the segment has.
pub fn probe(segment: &[Chunk], width: usize, probes: &mut [Chunk]) -> u64 {
    let (mut versions, mut keys) = (vec![0; probes.len()], 0);
    for (heads, ahead) in tiles(segment, width, width) {
        Kernel::chosen().look_up_more(probes, &heads, &mut versions, ahead);
        keys += heads.iter().map(|head| is_taken(head).count()).sum::<u64>();
    }
    probes.iter_mut().zip(versions).for_each(|(probe, version)| probe.0[order::PROBED] = version);
    keys
}

/// Carries out orders for distinct keys, and gives each the slot that its key had before. Returns
/// whether a new key found no free slot.
pub fn apply(segment: &mut [Chunk], width: usize, orders: &mut [Chunk]) -> Mask {
    let entry = |(order, number): (&[Chunk], u64)| {
        let is_real = has(order[0].0[order::FLAGS], order::IS_REAL);
        Chunk([order[1].0[0], order[1].0[1], is_real.keep(number), order[0].0[order::FLAGS]])
    };
    let wanted: Vec<_> = orders.chunks_exact(1 + width).zip(1..).map(entry).collect();
    choose_slots(segment, width, &wanted).apply_few(segment, wanted.len().next_power_of_two());

    let hand = &mut segment[..wanted.len() * width];
    Sorting::of(&mut partners(&heads(hand, width), &wanted)).apply(hand);
    let (mut before, mut overflows) = (vec![Chunk::default(); width], Mask::NO);
    for (slot, row) in hand.chunks_exact_mut(width).zip(orders.chunks_exact_mut(1 + width)) {
        let (Chunk(control), new) = row.split_first_mut().expect("a row has a control chunk");
        let flags = control[order::FLAGS];
        let is_own = has(flags, order::IS_REAL) & is_taken(&slot[0]) & same_tag(slot[0], new[0]);
        let writes = has(flags, order::PUTS);
        let fits = is_own | !is_taken(&slot[0]);
        overflows |= writes & !fits;
        before.copy_from_slice(slot);
        (writes & fits).copy(slot, new);
        (has(flags, order::DELETES) & is_own).clear(slot);
        new.copy_from_slice(&before);
        (!is_own).clear(new);
    }
    overflows
}

/// The slots of the wanted keys, and a free one for each other order, as far as there are any.
fn choose_slots(segment: &[Chunk], width: usize, wanted: &[Chunk]) -> Compaction {
    let (mut found, mut taken) =
        (vec![0; segment.len() / width], Vec::with_capacity(segment.len() / width));
    for ((heads, ahead), found) in
        tiles(segment, width, if width <= NARROW { 2 } else { width }).zip(found.chunks_mut(TILE))
    {
        Kernel::chosen().look_up_more(&heads, wanted, found, ahead);
        taken.extend(heads.iter().map(is_taken));
    }
    // It wraps only for a tag of zeros, which every free slot has, and no balancer derives.
    let mut room =
        (wanted.len() as u64).wrapping_sub(found.iter().map(|it| Mask::nonzero(*it).count()).sum());
    let choose = |(is_taken, found): (Mask, u64)| {
        let is_spare = !is_taken & Mask::nonzero(room);
        room -= is_spare.count();
        is_spare | Mask::nonzero(found)
    };
    taken.into_iter().zip(found).map(choose).collect()
}

/// For each slot of the hand, the number of the order that it must face. Slots and orders that do
/// not match are paired off, with free slots and writes first.
fn partners(hand: &[Chunk], wanted: &[Chunk]) -> Vec<Chunk> {
    let (matches, versions) = (look_up(hand, wanted), look_up(wanted, hand));
    let slots = hand.iter().zip(&matches).map(|(head, it)| (!Mask::nonzero(*it), !is_taken(head)));
    let orders = wanted
        .iter()
        .zip(&versions)
        .map(|(Chunk([.., flags]), version)| (!Mask::nonzero(*version), has(*flags, order::PUTS)));
    let pairs = look_up(&queue(slots), &queue(orders));
    matches.iter().zip(pairs).map(|(matched, paired)| Chunk([matched | paired, 0, 0, 0])).collect()
}

/// Numbers those that are left from one, the urgent first, as entries that give their own number.
fn queue(items: impl Iterator<Item = (Mask, Mask)> + Clone) -> Vec<Chunk> {
    let mut urgent = 0;
    let mut others: u64 =
        items.clone().map(|(is_left, is_urgent)| (is_left & is_urgent).count()).sum();
    let entry = |((is_left, is_urgent), number): ((Mask, Mask), u64)| {
        urgent += (is_left & is_urgent).count();
        others += (is_left & !is_urgent).count();
        Chunk([is_left.keep(is_urgent.select(urgent, others)), 0, is_left.keep(number), 0])
    };
    items.zip(1..).map(entry).collect()
}
