//! Decides which new keys find room. Only the number of all keys counts, never a shard's.
//!
//! Room goes to requests in the order of their arrival, since the sorted order would tell users
//! where their keys lie. Once one finds none, no later command of the epoch creates a key.

use caligo_oblivious::{Chunk, Mask, Rows};

use super::operation::{Operation, any_in_command};
use super::routing::Routing;
use crate::row::{VERSION, flag, request};

/// Marks the commands that find no room. `room` is negative if there are too many keys already.
pub fn admit(requests: &mut Rows, routing: &Routing, joins_previous: &[Mask], mut room: u64) {
    let (mut version, mut has_stayed) = (0, Mask::NO);
    let effect = |(row, key): (&[Chunk], &super::routing::Key)| {
        let (operation, probed) = (Operation::of(row), row[0].0[request::PROBED]);
        version = key.starts_run.select(probed, version);
        let (exists, writes) = (Mask::nonzero(version), operation.writes_at(version));
        has_stayed = exists & (has_stayed | key.starts_run);
        version = writes.select(row[1].0[VERSION], (!operation.deletes).keep(version));
        let may_create = operation.writes_at(0) & !has_stayed;
        Chunk([writes & !exists, operation.deletes & exists, may_create, Mask::NO].map(Mask::count))
    };
    let mut effects: Vec<_> = requests.iter().zip(&routing.keys).map(effect).collect();
    routing.sorting.undo(&mut effects);

    let mut is_late = Mask::NO;
    let spend = |&Chunk([creates, frees, ..]): &Chunk| {
        room = room.wrapping_add(frees).wrapping_sub(creates);
        is_late |= Mask::from_bit(creates & (room >> 63));
        is_late
    };
    let late = any_in_command(joins_previous, effects.iter().map(spend).collect());
    let needy =
        any_in_command(joins_previous, effects.iter().map(|it| Mask::from_bit(it.0[2])).collect());
    let verdict =
        |(is_late, is_needy)| Chunk([flag(is_late & is_needy, request::FINDS_NO_ROOM), 0, 0, 0]);
    let mut verdicts: Vec<_> = late.into_iter().zip(needy).map(verdict).collect();
    routing.sorting.apply(&mut verdicts);
    for (row, verdict) in requests.iter_mut().zip(verdicts) {
        row[0].0[request::FLAGS] |= verdict.0[0];
    }
}
