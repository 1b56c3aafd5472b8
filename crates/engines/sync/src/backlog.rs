//! What the journal still has to put into slots, and how much of it to aim for.
//!
//! The writer works towards a *cut*: a prefix of the journal that becomes the next mark. A change
//! that is replaced within the cut is skipped. What is already placed is read off the index, so
//! there is no second record of progress that a crash could leave behind.

use std::collections::{HashSet, VecDeque};

use crate::Position;
use crate::index::Index;
use crate::journal::{Action, Journal, Op};
use crate::knowledge::Knowledge;
use crate::slot::PIECE_OVERHEAD;
use crate::table::{ENTRY_LEN, Replica};

/// The rest of one replica of one change.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub op: &'a Op,
    pub replica: Replica,
    pub start: u32,
}

impl Work<'_> {
    pub fn cost(&self) -> u32 {
        if self.op.action == Action::Delete {
            ENTRY_LEN
        } else {
            PIECE_OVERHEAD + self.op.value.len - self.start
        }
    }
}

pub struct Backlog<'a> {
    journal: &'a Journal,
    work: Vec<Work<'a>>,
    /// What is left to place for a cut after 0, 1, 2... changes.
    remaining: Vec<u64>,
}

fn work_for<'a>(op: &'a Op, index: &Index) -> impl Iterator<Item = Work<'a>> {
    let replicas: &[Replica] = match op.action {
        Action::Put => &[Replica::Only],
        // A record that never reached a slot needs no tombstone.
        Action::Delete if index.entries(op.id).all(|entry| entry.piece.total().is_none()) => &[],
        _ => &[Replica::First, Replica::Second],
    };
    let started = move |replica: &Replica| Work {
        op,
        replica: *replica,
        start: index.covered(op.id, op.position, Some(*replica)),
    };
    replicas.iter().map(started).filter(|work| work.start < op.value.len.max(1))
}

impl<'a> Backlog<'a> {
    /// Looks at the changes up to `through`.
    pub fn new(journal: &'a Journal, index: &Index, through: Position) -> Self {
        let (mut work, mut costs, mut remaining) = (Vec::new(), Vec::new(), vec![0]);
        for op in journal.ops().iter().take_while(|op| op.position <= through) {
            let first = work.len();
            work.extend(work_for(op, index));
            let cost: u64 = work[first..].iter().map(|work| u64::from(work.cost())).sum();
            let replaced =
                op.replaces.and_then(|position| position.checked_sub(journal.start() + 1));
            remaining.push(
                remaining[costs.len()] + cost - replaced.map_or(0, |number| costs[number as usize]),
            );
            costs.push(cost);
        }
        Self { journal, work, remaining }
    }

    pub fn end(&self) -> Position {
        self.journal.start() + self.remaining.len() as u64 - 1
    }

    pub fn remaining(&self, cut: Position) -> u64 {
        self.remaining[(cut - self.journal.start()) as usize]
    }

    /// The latest cut that leaves at most `budget` to place, and never one before `least`.
    pub fn widest_cut(&self, least: Position, budget: u64) -> Position {
        (least..=self.end()).rfind(|cut| self.remaining(*cut) <= budget).unwrap_or(least)
    }

    /// The work for `cut`, in one queue for each replica. Those that must go to two slots are first.
    pub fn queues(&self, cut: Position) -> [VecDeque<Work<'a>>; 3] {
        let replaced: HashSet<Position> = self.ops(cut).filter_map(|op| op.replaces).collect();
        let is_needed =
            |work: &&Work| work.op.position <= cut && !replaced.contains(&work.op.position);
        [Replica::First, Replica::Second, Replica::Only].map(|replica| {
            self.work.iter().filter(is_needed).filter(|it| it.replica == replica).copied().collect()
        })
    }

    pub fn last_swap(&self, cut: Position) -> Option<Position> {
        self.ops(cut).filter(|op| op.action == Action::Swap).map(|op| op.position).last()
    }

    fn ops(&self, cut: Position) -> impl Iterator<Item = &'a Op> {
        self.journal.ops().iter().take_while(move |op| op.position <= cut)
    }
}

impl Knowledge {
    /// What this device has accepted and the folder does not hold.
    pub fn unpublished_bytes(&self) -> u64 {
        let backlog = Backlog::new(&self.journal, &self.index, Position::MAX);
        backlog.remaining(backlog.end()) + self.state.as_ref().map_or(0, |state| state.staged_bytes)
    }

    /// Whether readers have yet to be shown a change that this device has accepted.
    pub fn has_unpublished(&self) -> bool {
        self.state.as_ref().is_some_and(|state| {
            let (committed, released) = (&state.committed, &state.released);
            !self.journal.ops().is_empty()
                || (committed.mark, &committed.charter) != (released.mark, &released.charter)
        })
    }
}
