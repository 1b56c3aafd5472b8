//! Decides which new keys find room. Only the number of all keys counts, never a shard's.
//!
//! Room goes to requests in the order of their arrival, since the sorted order would tell users
//! where their keys lie. Once one finds none, no later command of the epoch creates a key. Rules
//! have some room of their own, so that a full store cannot keep a right from being taken away.

use caligo_oblivious::{Chunk, Mask, Rows};

use super::operation::{Operation, any_in_command};
use super::routing::{Key, Routing};
use crate::Settings;
use crate::row::{VERSION, request};

/// Which commands find no room beside `keys` others, in order of arrival.
pub fn refusals(
    requests: &Rows,
    routing: &Routing,
    joins_previous: &[Mask],
    (settings, mut keys): (Settings, u64),
) -> Vec<Mask> {
    let (mut version, mut has_stayed) = (0, Mask::NO);
    let effect = |(row, key): (&[Chunk], &Key)| {
        let (operation, is_rule) = (Operation::of(row), Mask::nonzero(row[0].0[request::SPACE]));
        version = key.starts_run.select(row[0].0[request::PROBED], version);
        let (exists, writes) = (Mask::nonzero(version), operation.writes_at(version));
        has_stayed = exists & (has_stayed | key.starts_run);
        version = writes.select(row[1].0[VERSION], (!operation.deletes).keep(version));
        let may_create = operation.writes_at(0) & !has_stayed;
        Chunk([writes & !exists, operation.deletes & exists, may_create, is_rule].map(Mask::count))
    };
    let mut effects: Vec<_> = requests.iter().zip(&routing.keys).map(effect).collect();
    routing.sorting.undo(&mut effects);

    // Rules do not count on deletions, whose command may yet be refused.
    let (mut data_is_late, mut rules_are_late, mut at_most) = (Mask::NO, Mask::NO, keys);
    let spend = |Chunk(effect): &Chunk| {
        let [creates, frees, _, is_rule] = effect.map(Mask::from_bit);
        data_is_late |= creates & !is_rule & !Mask::less(keys, settings.key_limit());
        rules_are_late |= creates
            & is_rule
            & !Mask::less(at_most, settings.key_limit() + settings.rule_reserve());
        let is_late = (is_rule & rules_are_late) | (!is_rule & data_is_late);
        at_most = at_most.wrapping_add((creates & !is_late).count());
        keys = keys.wrapping_add((creates & !is_late).count()).wrapping_sub(frees.count());
        is_late
    };
    let late = any_in_command(joins_previous, effects.iter().map(spend).collect());
    let needy =
        any_in_command(joins_previous, effects.iter().map(|it| Mask::from_bit(it.0[2])).collect());
    late.into_iter().zip(needy).map(|(is_late, is_needy)| is_late & is_needy).collect()
}
