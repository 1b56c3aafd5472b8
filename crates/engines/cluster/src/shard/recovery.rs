//! Reads a shard back from its snapshot and its log, and checks them against its anchor.
//!
//! Each entry names the one before, and each part the entry that it was saved after. So the anchor
//! vouches for all of them.

use caligo_oblivious::Rows;
use caligo_report::{Error, ErrorKind, Result, error};

use super::archive::{Archive, Listing};
use super::table::Table;
use crate::anchors::{Mark, no_anchor};
use crate::protocol::Ticket;

/// What was found. Unless `findings` is empty, it is only the best that can be had.
pub struct Recovered {
    pub anchor: Option<Mark>,
    pub head: Mark,
    /// No entry, part or anchor has a higher number.
    pub highest: u64,
    pub part_epochs: Vec<u64>,
    pub tickets: Vec<Ticket>,
    /// For each seat, the answers to its newest batch, if that was replayed on every part.
    pub answers: Vec<Option<Rows>>,
    pub findings: Vec<Error>,
}

impl Recovered {
    fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if error.kind() == ErrorKind::Damaged => self.findings.push(error),
            outcome => return outcome.map(Some),
        }
        Ok(None)
    }
}

/// What the anchor and the store say there is.
#[derive(PartialEq, Eq)]
pub struct Survey(Option<Mark>, Listing);

impl Survey {
    pub fn of(archive: &Archive) -> Result<Self> {
        Ok(Self(archive.storage.anchors.get(&archive.name)?, archive.list()?))
    }
}

/// Without a table, it only verifies. With one, it stops replaying at a finding, unless losses are accepted.
pub fn recover(
    archive: &Archive,
    survey: &Survey,
    mut table: Option<&mut Table>,
) -> Result<Recovered> {
    let &Survey(anchor, ref listing) = survey;
    let seats = archive.shape.settings.balancers as usize;
    let numbers = listing.parts.iter().map(|it| it.1).chain(listing.entries.iter().copied());
    let mut found = Recovered {
        anchor,
        head: Mark::default(),
        highest: numbers.chain(anchor.map(|it| it.number)).max().unwrap_or(0),
        part_epochs: vec![0; archive.shape.parts()],
        tickets: vec![Ticket::default(); seats],
        answers: vec![None; seats],
        findings: Vec::from_iter(anchor.is_none().then(|| no_anchor(&archive.name))),
    };
    // A part is saved only once it is anchored, and only the last entry can be ahead of that.
    if let Some(Mark { number, .. }) = anchor
        && (listing.parts.iter().any(|it| it.1 > number) || found.highest > number + 1)
    {
        found.findings.push(error!(
            RolledBack,
            "{} is past its anchor, so it is a fork, or the anchor was rolled back", archive.name
        ));
    }
    let mut marks = read_parts(archive, listing, table.as_deref_mut(), &mut found)?;
    marks.extend(anchor);
    replay(archive, listing, table, &marks, &mut found)?;
    Ok(found)
}

fn read_parts(
    archive: &Archive,
    listing: &Listing,
    mut table: Option<&mut Table>,
    found: &mut Recovered,
) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    // Newest first. An older one serves if the log still reaches back to it.
    for &(part, epoch) in listing.parts.iter().rev() {
        if found.part_epochs[part] == 0 {
            let slots = table.as_mut().map(|it| it.part_mut(part));
            if let Some(mark) = found.note(archive.read_part(part, epoch, slots))? {
                found.part_epochs[part] = epoch;
                marks.push(mark);
            }
        }
    }
    Ok(marks)
}

fn replay(
    archive: &Archive,
    listing: &Listing,
    mut table: Option<&mut Table>,
    marks: &[Mark],
    found: &mut Recovered,
) -> Result<()> {
    let name = &archive.name;
    let oldest = found.part_epochs.iter().copied().min().unwrap_or(0);
    let mut next = oldest.max(1);
    for &number in listing.entries.iter().filter(|number| **number >= oldest) {
        if number != next {
            let missing = archive.entry_name(next);
            found.findings.push(error!(
                Damaged,
                "{missing} is missing, or else a part of that shard's snapshot is"
            ));
        }
        next = number + 1;
        let entry = archive.read_entry(number).and_then(|it| {
            it.ok_or_else(|| error!(Damaged, "{} is missing", archive.entry_name(number)))
        });
        let Some((head, mut orders)) = found.note(entry)? else { continue };
        let follows = head.previous == found.head || found.head.number + 1 != number;
        let contradicts = |mark: &Mark| {
            [head.mark, head.previous].iter().any(|own| own.number == mark.number && own != mark)
        };
        if !follows || marks.iter().any(contradicts) {
            found.findings.push(error!(
                RolledBack,
                "{} is from a fork of that shard's log",
                archive.entry_name(number)
            ));
        }
        let (may_replay, mut answers) =
            (found.findings.is_empty() || archive.storage.accepts_loss, None);
        if let Some(table) = table.as_deref_mut().filter(|_| may_replay && !orders.is_empty()) {
            let is_due = |part: usize| found.part_epochs[part] < number;
            let overflows = table.apply(&table.bins(&orders)?, &mut orders, is_due);
            // Public, as when the batch first ran.
            answers = ((0..found.part_epochs.len()).all(is_due) && !overflows.declassify())
                .then_some(orders);
        }
        found.answers[head.seat] = answers;
        (found.head, found.tickets) = (head.mark, head.tickets);
    }
    if next <= found.highest {
        let (reached, highest) = (next - 1, found.highest);
        found.findings.push(error!(
            RolledBack,
            "{name} was rolled back: its log ends before epoch {}, and it had reached {highest}",
            reached + 1
        ));
    }
    Ok(())
}
