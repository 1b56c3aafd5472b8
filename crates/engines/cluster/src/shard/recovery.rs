//! Reads a shard back from its snapshot and its log, as of the cluster's anchor.
//!
//! Each entry names the one before, and each part the entry that it was saved after. So the anchor
//! vouches for all of them.

use std::collections::{BTreeMap, BTreeSet};

use caligo_oblivious::Rows;
use caligo_report::{Error, ErrorKind, Result, error};

use super::archive::{Archive, Listing};
use super::table::Table;
use crate::anchors::{EPOCH, Mark};
use crate::protocol::Step;
use crate::{Shape, Storage};

/// What was found. Unless `findings` is empty, it is only the best that can be had.
pub struct Recovered {
    pub parts: Vec<Mark>,
    /// Those of the last entry, if it was replayed on every part.
    pub answers: Option<Rows>,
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

    pub fn part_epochs(&self) -> Vec<u64> {
        self.parts.iter().map(|mark| mark.number).collect()
    }
}

/// Without a table, it only verifies. With one, it stops replaying at a finding, unless losses are accepted.
pub fn recover(
    archive: &Archive,
    anchor: Mark,
    listing: &Listing,
    mut table: Option<&mut Table>,
) -> Result<Recovered> {
    let mut found = Recovered {
        parts: vec![Mark::default(); archive.shape.parts()],
        answers: None,
        findings: Vec::new(),
    };
    // Newest first. An older one serves if the log still reaches back to it.
    for &(part, mark) in listing.parts.iter().rev() {
        if found.parts[part].number == 0
            && let Some(slots) = found.note(archive.read_part(part, mark))?
        {
            table.iter_mut().for_each(|table| table.part_mut(part).copy_from_slice(slots.bytes()));
            found.parts[part] = mark;
        }
    }
    for step in history(archive, anchor, listing, &mut found) {
        let (orders, may_replay) = (
            found.note(archive.read_entry(step))?,
            found.findings.is_empty() || archive.storage.accepts_loss,
        );
        if let (Some(table), Some(mut orders)) =
            (table.as_deref_mut().filter(|_| may_replay), orders)
        {
            let is_due = |part: usize| found.parts[part].number < step.to.number;
            let overflows = table.apply(&table.bins(&orders)?, &mut orders, is_due);
            // Public, as when the batch first ran.
            let is_whole =
                step.to == anchor && (0..found.parts.len()).all(is_due) && !overflows.declassify();
            found.answers = is_whole.then_some(orders);
        }
    }
    Ok(found)
}

/// The entries from the oldest part to the anchor. Across a gap, it goes on from the newest that there is.
fn history(archive: &Archive, anchor: Mark, listing: &Listing, found: &mut Recovered) -> Vec<Step> {
    let (name, oldest) = (&archive.name, found.part_epochs().into_iter().min().unwrap_or(0));
    let entries: BTreeMap<_, _> = listing.entries.iter().map(|step| (step.to, *step)).collect();
    let (mut steps, mut mark) = (Vec::new(), anchor);
    while mark.number > oldest {
        if !entries.contains_key(&mark) {
            found.findings.push(match steps.is_empty() {
                true => error!(
                    RolledBack,
                    "{name} was rolled back: it lacks epoch {}, which the cluster has reached",
                    mark.number
                ),
                false => error!(
                    Damaged,
                    "{name} lacks epoch {} in its log, or else a part of its snapshot", mark.number
                ),
            });
        }
        let earlier =
            || entries.values().rfind(|step| (oldest + 1..mark.number).contains(&step.to.number));
        let Some(step) = entries.get(&mark).or_else(earlier) else { break };
        steps.push(*step);
        mark = step.from;
    }
    let is_known = |part: &Mark| *part == anchor || steps.iter().any(|step| step.from == *part);
    if !found.parts.iter().all(is_known)
        || listing.entries.iter().any(|it| it.from.number > anchor.number)
    {
        found.findings.push(error!(RolledBack, "{name} is from a fork of the cluster's history, or the cluster's anchor was rolled back"));
    }
    steps.reverse();
    steps
}

/// If the anchor is gone or behind, puts it at the newest epoch that every shard has stored. One
/// that is a single epoch behind cannot be told from an epoch that was never committed.
pub fn accept_lost_anchor(storage: &Storage, shape: Shape) -> Result<()> {
    let (anchor, mut holders) = (storage.anchors.get(EPOCH)?, BTreeMap::<Mark, u32>::new());
    let mut committed = Mark::default();
    for shard in 0..shape.settings.shards {
        let (archive, is_ahead) = (Archive::new(storage.clone(), shape, shard), |mark: Mark| {
            Some(mark.number) > anchor.map(|it| it.number)
        });
        let mut listing = archive.list()?;
        listing
            .parts
            .retain(|&(part, mark)| is_ahead(mark) && archive.read_part(part, mark).is_ok());
        listing.entries.retain(|&step| is_ahead(step.to) && archive.read_entry(step).is_ok());
        committed = listing.committed().fold(committed, Ord::max);
        let own: BTreeSet<_> =
            listing.committed().chain(listing.entries.iter().map(|it| it.to)).collect();
        own.into_iter().for_each(|mark| *holders.entry(mark).or_default() += 1);
    }
    if anchor.is_none_or(|anchor| anchor.number < committed.number) {
        let everywhere = holders.into_iter().rfind(|(mark, holders)| {
            *holders == shape.settings.shards && mark.number > committed.number
        });
        storage.anchors.advance(EPOCH, anchor, everywhere.map_or(committed, |(mark, _)| mark))?;
        storage
            .progress
            .notice("the cluster's anchor was gone or behind, and now follows the storage");
    }
    Ok(())
}
