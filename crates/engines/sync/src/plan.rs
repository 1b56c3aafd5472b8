//! Decides what a batch's slots will hold. It reads nothing and writes nothing.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use caligo_crypto::Nonce;
use caligo_report::Result;

use crate::backlog::{Backlog, Work};
use crate::device::Context;
use crate::journal::{Action, Value};
use crate::knowledge::Knowledge;
use crate::lineage::Point;
use crate::slot::PIECE_OVERHEAD;
use crate::state::{Anchor, StagedSlot, WriterState};
use crate::table::{Content, Head, Mark, Piece, Replica, Table};
use crate::{Epoch, Position, SlotNumber};

/// Bounds the disk space that staging takes.
const MAX_BATCH_BYTES: u64 = 2 << 30;

/// How many epochs a batch has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    OneEpoch,
    /// As many as the cut needs.
    Burst,
    /// As many as the cut needs, and then enough to bring the whole burst to a size class.
    LastOfBurst {
        epochs_before: u64,
    },
}

/// Rounds up to 1, 2, ... 8, 10, 12, 14, 16, 20, 24...: four classes to each doubling.
pub fn size_class(epochs: u64) -> u64 {
    epochs.next_multiple_of(1 << epochs.max(4).ilog2().saturating_sub(2))
}

/// Where a new piece's bytes come from.
pub enum Source {
    OldPiece(usize),
    Journal(Value),
    /// A tombstone has none.
    Nowhere,
}

/// A slot's next content, before its head is known.
pub struct Draft {
    pub slot: SlotNumber,
    pub old: Option<Arc<Table>>,
    pub pieces: Vec<(Piece, Source)>,
    pub needs: Point,
}

pub struct Rewrite {
    pub old: Option<Arc<Table>>,
    pub new: Arc<Table>,
    pub sources: Vec<Source>,
}

/// Slots that are written together, and the writer's state once they are staged.
pub struct Batch {
    pub rewrites: Vec<Rewrite>,
    pub next: WriterState,
}

impl Batch {
    /// Every slot is labelled with the last epoch, since none of the earlier ones is ever whole.
    pub fn new(drafts: Vec<Draft>, state: &WriterState, epoch: Epoch, mark: Mark) -> Self {
        let charter = &state.committed.charter;
        let finish = |Draft { slot, old, mut pieces, needs }| {
            pieces.sort_by_key(|(piece, _)| piece.id);
            let (pieces, sources) = pieces.into_iter().unzip();
            let head = Head {
                slot,
                epoch,
                marks: [state.committed.mark, mark],
                needs,
                charter: charter.clone(),
            };
            Rewrite { old, new: Arc::new(Table::new(Nonce::random(), head, pieces)), sources }
        };
        let rewrites: Vec<_> = drafts.into_iter().map(finish).collect();
        let mut next = state.clone();
        next.committed = Anchor { charter: charter.clone(), epoch, mark };
        next.staged = (rewrites.iter())
            .map(|Rewrite { old, new, .. }| StagedSlot {
                slot: new.head.slot,
                salt: new.salt,
                replaces: old.as_ref().map(|old| old.salt),
            })
            .collect();
        Self { rewrites, next }
    }
}

/// Plans the next batch, from the journal's changes up to `through`.
pub fn plan(
    context: &Context,
    known: &Knowledge,
    length: Length,
    through: Position,
) -> Result<Batch> {
    let state = known.writable()?;
    let backlog = Backlog::new(&known.journal, &known.index, through.max(state.cut));
    let room = context.settings.usable_room(state.committed.charter.slots());
    let is_crowded = known.index.occupied() + backlog.remaining(backlog.end()) > room * 2 / 3;
    let (floor, budget) = if is_crowded {
        // Until the cut is published, what it replaces must stay beside it.
        (state.committed.point(), room.saturating_sub(known.index.live(known.position())) * 3 / 4)
    } else {
        (state.past_grace(context.device.clock.now(), context.settings.grace.as_secs()), u64::MAX)
    };
    let planner = Planner { context, known, state, backlog: &backlog, floor };

    let is_under_way = state.cut > known.journal.start();
    if is_under_way && length == Length::OneEpoch {
        // A cut that kept growing would never be reached. So it grows only as far as this epoch
        // still finishes it. Cut ends and second copies waste some room, hence several tries.
        let owed = backlog.remaining(state.cut);
        let spare = planner.room_in_next_epoch()?.min(budget).saturating_sub(owed);
        for eighths in [8, 7, 4].into_iter().filter(|_| spare > 0) {
            let cut = backlog.widest_cut(state.cut, owed + spare * eighths / 8);
            let batch = planner.fill(cut, length)?;
            if batch.next.journal_start() == cut {
                return Ok(batch);
            }
        }
        return planner.fill(backlog.widest_cut(state.cut, owed), length);
    }
    let least = state.cut.max(known.journal.start() + 1).min(backlog.end());
    planner.fill(backlog.widest_cut(least, budget), length)
}

struct Planner<'a> {
    context: &'a Context,
    known: &'a Knowledge,
    state: &'a WriterState,
    backlog: &'a Backlog<'a>,
    /// What was replaced by this point may be dropped.
    floor: Point,
}

impl Planner<'_> {
    fn room_in_next_epoch(&self) -> Result<u64> {
        let Anchor { charter, epoch, .. } = &self.state.committed;
        let slots = self.context.schedule(charter).slots_of(epoch + 1).into_iter();
        slots.map(|slot| Ok(u64::from(self.room_in(&self.keep_live_pieces(slot)?)))).sum()
    }

    fn room_in(&self, draft: &Draft) -> u32 {
        self.context.settings.slot_room()
            - draft.pieces.iter().map(|(it, _)| it.cost()).sum::<u32>()
    }

    fn fill(&self, cut: Position, length: Length) -> Result<Batch> {
        let Anchor { charter, epoch: last_epoch, mark } = &self.state.committed;
        let schedule = self.context.schedule(charter);
        let most_slots = (MAX_BATCH_BYTES / u64::from(self.context.settings.slot_size))
            .min(charter.slots().into());
        let mut queues = self.backlog.queues(cut);
        let (mut drafts, mut chosen, mut epoch, mut placed) =
            (Vec::new(), HashSet::new(), *last_epoch, 0);
        let is_placed = loop {
            epoch += 1;
            for slot in schedule.slots_of(epoch).into_iter().filter(|slot| chosen.insert(*slot)) {
                let mut draft = self.keep_live_pieces(slot)?;
                placed += self.add_work(&mut draft, &mut queues);
                drafts.push(draft);
            }
            let is_placed = queues.iter().all(VecDeque::is_empty);
            let is_full = drafts.len() as u64 >= most_slots;
            let is_done = match length {
                Length::OneEpoch => true,
                Length::LastOfBurst { epochs_before } if is_placed && cut == self.backlog.end() => {
                    let total = epochs_before + epoch - last_epoch;
                    total == size_class(total)
                        || (is_full && drafts.len() < charter.slots() as usize)
                }
                _ => is_placed || is_full,
            };
            if is_done {
                break is_placed;
            }
        };
        let mark = if is_placed && cut > self.known.journal.start() {
            let last_swap = self.backlog.last_swap(cut).unwrap_or(mark.last_swap);
            Mark { point: Point { epoch, position: cut }, last_swap }
        } else {
            *mark
        };
        let mut batch = Batch::new(drafts, self.state, epoch, mark);
        (batch.next.cut, batch.next.staged_bytes) = (cut, placed);
        Ok(batch)
    }

    fn keep_live_pieces(&self, slot: SlotNumber) -> Result<Draft> {
        if let Some(fault) = self.known.view.faults.get(&slot) {
            return Err(fault.at(slot));
        }
        let mut draft = Draft { slot, old: None, pieces: Vec::new(), needs: Point::default() };
        let Some(old) = self.known.view.tables.get(&slot) else { return Ok(draft) };
        (draft.old, draft.needs) = (Some(old.table.clone()), old.table.head.needs);
        for (number, mut piece) in old.table.pieces.iter().copied().enumerate() {
            if piece.version > old.bound.position {
                continue;
            }
            let others = || self.known.index.entries(piece.id).map(|entry| entry.piece);
            let replacement =
                others().map(|other| other.version).filter(|it| *it > piece.version).min();
            if let Some(replacement) = replacement.filter(|it| *it <= self.floor.position) {
                draft.needs.position = draft.needs.position.max(replacement);
                continue;
            }
            if let Content::Tombstone { clear_since } = &mut piece.content {
                let hides_values =
                    others().any(|other| other.version < piece.version && other.total().is_some());
                if hides_values {
                    *clear_since = 0;
                } else if *clear_since == 0 || *clear_since > old.bound.epoch {
                    *clear_since = self.state.committed.epoch;
                }
                let cleared = Point { epoch: *clear_since, position: piece.version };
                if !hides_values && cleared.is_within(self.floor) {
                    draft.needs.epoch = draft.needs.epoch.max(cleared.epoch);
                    continue;
                }
            }
            draft.pieces.push((piece, Source::OldPiece(number)));
        }
        Ok(draft)
    }

    /// Fills a slot from the queues, and returns the room that this took.
    fn add_work(&self, draft: &mut Draft, queues: &mut [VecDeque<Work>; 3]) -> u64 {
        let free = self.room_in(draft);
        let mut twins = Twins::default();
        let unpublished =
            draft.pieces.iter().filter(|(piece, _)| piece.version > self.known.position());
        unpublished.for_each(|(piece, _)| twins.note(piece));
        let mut room = free;
        for queue in queues {
            while let Some(work) = queue.front_mut() {
                let Some(piece) = self.cut_piece(work, room, twins.next_held(work)) else { break };
                room -= piece.cost();
                twins.note(&piece);
                let source = piece
                    .total()
                    .map_or(Source::Nowhere, |_| Source::Journal(work.op.value.clone()));
                draft.pieces.push((piece, source));
                work.start = piece.span().end;
                if work.start < work.op.value.len {
                    break;
                }
                queue.pop_front();
            }
        }
        (free - room).into()
    }

    /// As much of `work` as fits in `room` and ends by `limit`.
    fn cut_piece(&self, work: &Work, room: u32, limit: u32) -> Option<Piece> {
        let Work { op, replica, start } = *work;
        let fits =
            work.cost() <= room || room >= PIECE_OVERHEAD + self.context.settings.min_piece();
        if !fits || limit <= start {
            return None;
        }
        let content = if op.action == Action::Delete {
            Content::Tombstone { clear_since: 0 }
        } else {
            let len = (op.value.len.min(limit) - start).min(room - PIECE_OVERHEAD);
            Content::Bytes { start, len, total: op.value.len }
        };
        Some(Piece { id: op.id, version: op.position, replica, content })
    }
}

/// The parts of twice-kept records that one slot holds, so that it never gets both copies.
#[derive(Default)]
struct Twins(HashMap<Position, Vec<(Replica, Range<u32>)>>);

impl Twins {
    fn note(&mut self, piece: &Piece) {
        if piece.replica != Replica::Only {
            self.0.entry(piece.version).or_default().push((piece.replica, piece.span()));
        }
    }

    /// Where, at or after the start of `work`, this slot holds the other replica.
    fn next_held(&self, work: &Work) -> u32 {
        let held = self.0.get(&work.op.position).into_iter().flatten();
        let in_the_way =
            held.filter(|(replica, span)| *replica != work.replica && span.end > work.start);
        in_the_way.map(|(_, span)| span.start).min().unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::size_class;

    #[test]
    fn size_classes_add_at_most_a_quarter() {
        let mut classes: Vec<_> = (0..=32).map(size_class).collect();
        classes.dedup();
        assert_eq!(classes, [0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32]);
        assert!((1..10_000).all(|epochs| (epochs..=epochs * 5 / 4).contains(&size_class(epochs))));
    }
}
