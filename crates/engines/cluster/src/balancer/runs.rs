//! Folds the requests for one key into one order, and unfolds its answer into their replies.
//!
//! They take effect in the order of their arrival. The probe has told the key's version, so the
//! balancer knows which conditional writes win.

use caligo_oblivious::{Chunk, Mask, Rows};

use super::operation::Operation;
use super::routing::Key;
use crate::row::{VERSION, flag, nonce_start, order, reply, request};

/// For each request, the order that stands for its run so far.
pub fn fold(requests: &Rows, keys: &[Key]) -> Rows {
    let mut orders = Rows::zeroed(requests.len(), requests.width());
    let (mut slot, mut version, mut has_changed) =
        (vec![Chunk::default(); requests.width() - 1], 0, Mask::NO);
    for ((order, row), key) in orders.iter_mut().zip(requests.iter()).zip(keys) {
        version = key.starts_run.select(row[0].0[request::PROBED], version);
        let operation = Operation::of(row);
        let writes = operation.writes_at(version);
        version = writes.select(row[1].0[VERSION], (!operation.deletes).keep(version));
        has_changed = (has_changed & !key.starts_run) | writes | operation.deletes;
        (writes | key.starts_run).copy(&mut slot, &row[1..]);

        let exists = Mask::nonzero(version);
        order[0].0[order::PLACE] = key.place;
        order[0].0[order::FLAGS] = flag(Mask::YES, order::IS_REAL)
            | flag(has_changed & exists, order::PUTS)
            | flag(has_changed & !exists, order::DELETES);
        order[1..].copy_from_slice(&slot);
    }
    orders
}

/// Turns each request into its reply, and returns by how much the number of keys has changed.
pub fn unfold(requests: &mut Rows, answers: &Rows, keys: &[Key]) -> u64 {
    let mut slot = vec![Chunk::default(); requests.width() - 1];
    let (mut own, mut growth) = (slot.clone(), 0u64);
    for ((row, answer), key) in requests.iter_mut().zip(answers.iter()).zip(keys) {
        key.starts_run.copy(&mut slot, &answer[1..]);
        own.copy_from_slice(&row[1..]);
        let (operation, flags, before) =
            (Operation::of(row), row[0].0[request::FLAGS], slot[0].0[VERSION]);
        let (writes, existed) = (operation.writes_at(before), Mask::nonzero(before));
        let is_served = operation.reads | operation.writes | operation.deletes;
        // A swap that is sent again finds its own value, and is told so.
        let ([first, second], [own_first, own_second]) = (nonce_start(&slot), nonce_start(&own));
        let had_written =
            operation.writes & !Mask::nonzero((first ^ own_first) | (second ^ own_second));

        row[1..].copy_from_slice(&slot);
        (!operation.reads).clear(&mut row[1..]);
        // The tag is for nodes alone.
        row[1].0[..=VERSION].fill(0);
        row[0] = Chunk::default();
        row[0].0[reply::FLAGS] = flags | flag(is_served & existed, reply::EXISTED);
        row[0].0[reply::VERSION] =
            writes.select(own[0].0[VERSION], (operation.reads | had_written).keep(before));

        writes.copy(&mut slot, &own);
        operation.deletes.clear(&mut slot);
        growth = growth
            .wrapping_add((writes & !existed).count())
            .wrapping_sub((operation.deletes & existed).count());
    }
    growth
}
