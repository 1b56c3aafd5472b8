//! Who writes the vault, and what each writer took over from the one before.

use serde::{Deserialize, Serialize};

use crate::{Epoch, Position};

/// How many terms a slot's head has room for.
pub const MAX_TERMS: usize = 6;
pub const MAX_LABEL_LEN: usize = 40;
const COUNTER_BITS: u32 = 40;

/// One device's time as the writer. Later terms compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Term {
    pub number: u32,
    /// Random, to tell apart two devices that took over at once.
    pub id: [u8; 16],
    /// The last epoch and change of earlier terms that count. What came after them is void.
    pub base: Point,
}

impl Term {
    /// Every change of this term comes after this position.
    pub fn origin(&self) -> Position {
        Position::from(self.number) << COUNTER_BITS
    }
}

/// A point in the vault's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Point {
    pub epoch: Epoch,
    pub position: Position,
}

impl Point {
    pub const END: Self = Self { epoch: Epoch::MAX, position: Position::MAX };

    pub fn is_within(self, bound: Self) -> bool {
        self.epoch <= bound.epoch && self.position <= bound.position
    }

    pub fn clamped_to(self, bound: Self) -> Self {
        Self { epoch: self.epoch.min(bound.epoch), position: self.position.min(bound.position) }
    }
}

/// The present term and those just before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub earlier: Vec<Term>,
    pub term: Term,
    /// The writing device's name, for messages.
    pub label: String,
}

impl Lineage {
    /// The term of the device that creates a vault.
    pub fn first(label: &str) -> Self {
        let term = Term { number: 1, id: caligo_crypto::random(), base: Point::default() };
        Self { earlier: Vec::new(), term, label: shorten(label) }
    }

    /// What a device assumes of a folder in which nothing has been written.
    pub fn unknown() -> Self {
        let term = Term { number: 0, id: [0; 16], base: Point::default() };
        Self { earlier: Vec::new(), term, label: String::new() }
    }

    /// A new term that follows from `base`, numbered above `highest_seen` and the creator's.
    pub fn succeeded(&self, highest_seen: u32, base: Point, label: &str) -> Self {
        let number = highest_seen.max(self.term.number).max(1) + 1;
        let mut earlier: Vec<_> = self.terms().filter(|term| term.number > 0).collect();
        earlier.drain(..earlier.len().saturating_sub(MAX_TERMS - 1));
        let term = Term { number, id: caligo_crypto::random(), base };
        Self { earlier, term, label: shorten(label) }
    }

    /// How much of what `term` wrote counts. `None` if that term is on another branch.
    pub fn bound(&self, term: Term) -> Option<Point> {
        let is_forgotten = self.terms().all(|known| term.number < known.number);
        let later = self.terms().filter(|later| later.number > term.number);
        (is_forgotten || self.terms().any(|known| known == term))
            .then(|| later.fold(Point::END, |bound, later| bound.clamped_to(later.base)))
    }

    fn terms(&self) -> impl Iterator<Item = Term> {
        self.earlier.iter().copied().chain([self.term])
    }
}

fn shorten(label: &str) -> String {
    label[..label.floor_char_boundary(MAX_LABEL_LEN)].to_owned()
}
