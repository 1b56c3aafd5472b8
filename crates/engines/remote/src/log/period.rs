//! The records that one period of the log has touched.

use std::collections::HashMap;

use caligo_records::{Record, RecordId, Version};
use serde::{Deserialize, Serialize};

use super::checkpoint::Ledger;
use super::entry::Action;
use crate::Position;
use crate::cell::{Cell, State, Tag};

/// What one request came to.
#[derive(Debug)]
pub enum Answer {
    Read(Option<Record>),
    Changed(Version),
    Unchanged,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Period {
    /// Also those that are absent, or the index would be asked for them again.
    pub records: HashMap<RecordId, Cell>,
    /// The tags of their older copies, for a merge to drop.
    pub spent: Vec<Tag>,
}

/// A period that is over, with the ledger as it left it.
#[derive(Serialize, Deserialize)]
pub struct Closed {
    pub period: Period,
    pub ledger: Ledger,
}

impl Period {
    /// Applies one request, given its cell of the result, and keeps the count of `used` records.
    pub fn apply(
        &mut self,
        id: RecordId,
        action: Action,
        posted: Cell,
        position: Position,
        used: &mut u64,
    ) -> Answer {
        let mut proposal = Some(posted);
        let cell = self.records.entry(id).or_insert_with(|| {
            let first = proposal.take().expect("it was just set");
            self.spent.extend(Some(first.head.tag).filter(|tag| *tag != Tag::NONE));
            first
        });
        let before = cell.head.state;
        if !action.changes(before) {
            return Answer::Unchanged;
        }
        if let Some(proposal) = proposal {
            *cell = proposal;
        }
        let version = Version(position + 1);
        cell.head.state =
            if action == Action::Delete { State::Absent } else { State::Present(version) };
        *used = (*used + u64::from(cell.head.state.takes_room()))
            .saturating_sub(before.takes_room().into());
        Answer::Changed(version)
    }
}
