//! The bookkeeping of a commit. It is read off the two trees, so that no edit can get it wrong.

use std::collections::{BTreeMap, HashMap};

use caligo_records::Limits;
use caligo_report::Result;

use crate::btree::{Diff, Tree};
use crate::item::{Extent, Pack};
use crate::key::Key;
use crate::ledger::{Snapshot, Totals};
use crate::shelf::{Counter, Shelf, decode, encode, malformed};
use crate::view::View;

/// The record that an entry of the tree keeps alive, and its length. Packed extents keep none.
pub fn owned_record(key: Key, value: &[u8]) -> Result<Option<(Counter, u32)>> {
    Ok(match key {
        Key::Pack(counter) => Some((counter, decode::<Pack>(value)?.len)),
        Key::Extent(..) => {
            let extent: Extent = decode(value)?;
            extent.offset_in_pack.is_none().then_some((extent.counter, extent.len))
        }
        _ => None,
    })
}

/// Brings the table of packs in `new` up to date, and the slack in `totals` with it.
pub fn settle_packs(
    old: &View,
    new: &mut View,
    newest: Option<&Snapshot>,
    totals: &mut Totals,
) -> Result<()> {
    let mut growth = BTreeMap::<Counter, i64>::new();
    Diff::new(&old.shelf, &old.tree, &new.tree)?.entries(&old.shelf, |key, before, after| {
        match Key::decode(key)? {
            Key::Pack(counter) => _ = growth.entry(counter).or_default(),
            Key::Extent(..) => {
                for (value, sign) in [(before, -1), (after, 1)] {
                    let extent: Option<Extent> = value.map(decode).transpose()?;
                    if let Some(extent) = extent.filter(|it| it.offset_in_pack.is_some()) {
                        *growth.entry(extent.counter).or_default() += sign * i64::from(extent.len);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    for (counter, growth) in growth {
        let key = Key::Pack(counter);
        let (before, mut pack): (Option<Pack>, Pack) =
            (old.value(key)?, new.value(key)?.ok_or_else(malformed)?);
        pack.live = u32::try_from(i64::from(pack.live) + growth)
            .ok()
            .filter(|it| *it <= pack.len)
            .ok_or_else(malformed)?;
        let after = (pack.live > 0).then_some(pack);
        new.tree.set(&old.shelf, &key.encode(), after.as_ref().map(encode).as_deref())?;
        let slack = totals.slack_of(counter, newest);
        *slack = (*slack + after.map_or(0, |it| it.slack()))
            .saturating_sub(before.map_or(0, |it| it.slack()));
    }
    Ok(())
}

/// Sorts the slack of all packs again, after the newest snapshot changed.
pub fn recount_slack(view: &View, newest: Option<&Snapshot>, totals: &mut Totals) -> Result<()> {
    (totals.slack, totals.pinned_slack) = (0, 0);
    for pack in view.packs() {
        let (counter, pack) = pack?;
        *totals.slack_of(counter, newest) += pack.slack();
    }
    Ok(())
}

/// The records that only one of two stored trees reaches.
#[derive(Default)]
pub struct Delta {
    /// Each record's cost: negative if it is the old tree's.
    costs: HashMap<Counter, i64>,
    pub inodes: i64,
}

impl Delta {
    pub fn between(shelf: &Shelf, limits: Limits, old: &Tree, new: &Tree) -> Result<Self> {
        let (diff, mut delta) = (Diff::new(shelf, old, new)?, Self::default());
        for (links, sign) in diff.nodes.iter().zip([-1, 1]) {
            delta.costs.extend(
                links
                    .iter()
                    .map(|link| (link.counter, sign * limits.cost(link.len as usize, true) as i64)),
            );
        }
        diff.entries(shelf, |key, before, after| {
            let key = Key::decode(key)?;
            for (value, sign) in [(before, -1), (after, 1)] {
                let Some(value) = value else { continue };
                delta.inodes += sign * i64::from(matches!(key, Key::Inode(_)));
                if let Some((counter, len)) = owned_record(key, value)? {
                    *delta.costs.entry(counter).or_default() +=
                        sign * limits.cost(len as usize, false) as i64;
                }
            }
            Ok(())
        })?;
        Ok(delta)
    }

    pub fn added(&self) -> impl Iterator<Item = (Counter, u64)> {
        self.costs
            .iter()
            .filter(|(_, cost)| **cost > 0)
            .map(|(counter, cost)| (*counter, cost.unsigned_abs()))
    }

    pub fn removed(&self) -> impl Iterator<Item = (Counter, u64)> {
        self.costs
            .iter()
            .filter(|(_, cost)| **cost < 0)
            .map(|(counter, cost)| (*counter, cost.unsigned_abs()))
    }
}
