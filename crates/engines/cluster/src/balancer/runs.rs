//! Folds the requests for one key into one order, and unfolds its answer into their replies.
//!
//! They take effect in the order of their arrival. After a plain write or a deletion the run is
//! *settled*: the balancer knows the key's state. Before that, one conditional write is *chosen*
//! for the shard to decide, and the others lose.

use caligo_oblivious::{Chunk, Mask, Rows};

use super::operation::Operation;
use super::routing::Key;
use crate::row::{VERSION, flag, order, reply, request};

#[derive(Clone, Copy, Default)]
struct Fold {
    is_settled: Mask,
    /// Once settled.
    version: u64,
    /// How good the chosen write's claim is.
    claim: u64,
    expected: u64,
    chosen: u64,
}

impl Fold {
    /// Says whether the request's value is now the one to send.
    fn take(&mut self, row: &[Chunk], starts_run: Mask) -> Mask {
        let (operation, own, stays) = (Operation::of(row), row[1].0[VERSION], !starts_run);
        self.is_settled = (self.is_settled & stays) | operation.settles();
        (self.claim, self.chosen) = (stays.keep(self.claim), stays.keep(self.chosen));
        let writes = self.is_settled & operation.writes_at(self.version);
        self.version = writes.select(own, (!operation.deletes).keep(self.version));
        // Another balancer may delete the key after the probe, so "absent" keeps a lesser claim.
        let fits_probe = Mask::equal(operation.expected, row[0].0[request::PROBED]);
        let claim = fits_probe.select(2, Mask::equal(operation.expected, 0).count());
        let is_chosen = operation.writes & !self.is_settled & Mask::less(self.claim, claim);
        self.claim = is_chosen.select(claim, self.claim);
        self.expected = is_chosen.select(operation.expected, self.expected);
        self.chosen = is_chosen.select(own, self.chosen);
        writes | is_chosen
    }

    fn control(self, place: u64) -> Chunk {
        let (exists, mut control) = (Mask::nonzero(self.version), [0; 4]);
        control[order::EXPECTED] = self.expected;
        control[order::CHOSEN] = self.chosen;
        control[order::PLACE] = place;
        control[order::FLAGS] = flag(Mask::YES, order::IS_REAL)
            | flag(self.is_settled & exists, order::PUTS)
            | flag(self.is_settled & !exists, order::DELETES)
            | flag(!self.is_settled & Mask::nonzero(self.chosen), order::SWAPS);
        Chunk(control)
    }
}

/// For each request, the order that stands for its run so far.
pub fn fold(requests: &Rows, keys: &[Key]) -> Rows {
    let (mut orders, mut fold) = (Rows::zeroed(requests.len(), requests.width()), Fold::default());
    let mut slot = vec![Chunk::default(); requests.width() - 1];
    for ((order, row), key) in orders.iter_mut().zip(requests.iter()).zip(keys) {
        (fold.take(row, key.starts_run) | key.starts_run).copy(&mut slot, &row[1..]);
        order[0] = fold.control(key.place);
        order[1..].copy_from_slice(&slot);
    }
    orders
}

/// Turns each request into its reply, and returns by how much the number of keys has changed.
pub fn unfold(requests: &mut Rows, answers: &Rows, keys: &[Key]) -> u64 {
    let mut current = vec![Chunk::default(); requests.width()];
    let (mut own, mut is_settled, mut growth) = (current[1..].to_vec(), Mask::NO, 0u64);
    for ((row, answer), key) in requests.iter_mut().zip(answers.iter()).zip(keys) {
        key.starts_run.copy(&mut current, answer);
        let (operation, flags) = (Operation::of(row), row[0].0[request::FLAGS]);
        let (Chunk(control), slot) = current.split_first_mut().expect("a row has a control chunk");
        own.copy_from_slice(&row[1..]);
        is_settled = (is_settled & !key.starts_run) | operation.settles();
        let (before, version) = (slot[0].0[VERSION], own[0].0[VERSION]);
        let writes = operation.writes_at(before)
            & (is_settled | Mask::equal(version, control[order::CHOSEN]));
        let (existed, is_served) =
            (Mask::nonzero(before), operation.reads | operation.writes | operation.deletes);

        row[1..].copy_from_slice(slot);
        (!operation.reads).clear(&mut row[1..]);
        row[1].0[..3]
            .copy_from_slice(&[slot[0].0[3], slot[1].0[0], 0].map(|it| is_served.keep(it)));
        row[0] = Chunk::default();
        row[0].0[reply::FLAGS] = flags;
        row[0].0[reply::VERSION_BEFORE] = is_served.keep(before);
        row[0].0[reply::VERSION_WRITTEN] = writes.keep(version);

        writes.copy(slot, &own);
        operation.deletes.clear(slot);
        growth = growth
            .wrapping_add((writes & !existed).count())
            .wrapping_sub((operation.deletes & existed).count());
    }
    growth
}
