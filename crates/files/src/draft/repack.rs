//! Takes back the room of packs that have grown mostly empty, by moving what is left in them.

use std::collections::HashMap;

use caligo_report::Result;

use super::{Draft, Intent};
use crate::item::{BYTES_PER_NAME, Extent, Pack};
use crate::key::Key;
use crate::ledger::Totals;
use crate::shelf::{Counter, decode};

type Members = Vec<(Vec<u8>, Extent)>;

impl Draft {
    /// Commits by itself, so the draft must have no changes. After an error it must be dropped.
    pub(super) fn repack(&mut self) -> Result<()> {
        let packs = self.choose_packs()?;
        let mut members = self.find_members(&packs)?;
        let node_cost = self.pen.limits.cost(self.view.shelf.node_len, true);
        for (counter, pack) in packs {
            let nodes = self.view.tree.dirty_nodes() as u64 * node_cost;
            if nodes + u64::from(pack.live) + self.view.block_size() > self.pen.room_for_data() {
                self.commit_repacked()?;
            }
            let (keys, extents): (Vec<_>, Vec<_>) =
                members.remove(&counter).unwrap_or_default().into_iter().unzip();
            // A pack that cannot be read stays where it is, for `check` to name.
            let Ok(contents) = self.view.shelf.read(&extents) else { continue };
            for ((key, extent), bytes) in keys.iter().zip(extents).zip(contents) {
                let (counter, offset_in_pack) = self.store_bytes(bytes.to_vec())?;
                self.set(Key::decode(key)?, &Extent { counter, offset_in_pack, ..extent })?;
            }
        }
        self.commit_repacked()
    }

    fn commit_repacked(&mut self) -> Result<()> {
        if self.view.tree.is(self.base) { Ok(()) } else { self.commit_as(Intent::Repack) }
    }

    pub(super) fn tolerated_slack(&self, totals: Totals) -> u64 {
        (totals.used() / 5).max(2 * self.view.block_size()).min(self.pen.limits.headroom / 4)
    }

    /// Under a drip, what is moved holds up the user's next changes, and reading the tree is cheap.
    fn slack_worth_a_scan(&self, totals: Totals) -> u64 {
        let tolerated = self.tolerated_slack(totals);
        let least = 2 * totals.inodes * BYTES_PER_NAME;
        if self.pen.limits.counts_bytes() {
            least.clamp(tolerated / 16, tolerated / 2)
        } else {
            tolerated / 2
        }
    }

    /// The emptiest packs, if there is enough slack to pay for reading the whole tree.
    fn choose_packs(&self) -> Result<Vec<(Counter, Pack)>> {
        let ledger = self.files.known_root()?.ledger;
        let (mut slack, tolerated) = (ledger.totals.slack, self.tolerated_slack(ledger.totals));
        if slack <= tolerated || ledger.tree != self.base {
            return Ok(Vec::new());
        }
        let newest = ledger.snapshots(&self.view.shelf)?.items.pop();
        let mut packs: Vec<_> = self.view.packs().collect::<Result<_>>()?;
        packs.retain(|(counter, pack)| {
            pack.slack() > 0 && !newest.as_ref().is_some_and(|it| it.holds(*counter))
        });
        packs.sort_by_key(|(_, pack)| (u64::from(pack.live) << 32) / u64::from(pack.len));
        let goal = tolerated - self.slack_worth_a_scan(ledger.totals);
        let needed = packs.iter().take_while(|(_, pack)| {
            let is_needed = slack > goal;
            slack = slack.saturating_sub(pack.slack());
            is_needed
        });
        packs.truncate(needed.count());
        // In their old order, so that files that were stored together stay together.
        packs.sort_by_key(|(counter, _)| *counter);
        Ok(packs)
    }

    fn find_members(&self, packs: &[(Counter, Pack)]) -> Result<HashMap<Counter, Members>> {
        let mut members: HashMap<_, _> =
            packs.iter().map(|(counter, _)| (*counter, Members::new())).collect();
        if members.is_empty() {
            return Ok(members);
        }
        let note = |key: &[u8], value: &[u8]| {
            if let Key::Extent(..) = Key::decode(key)? {
                let extent: Extent = decode(value)?;
                members.entry(extent.counter).and_modify(|list| list.push((key.to_vec(), extent)));
            }
            Ok(())
        };
        self.view.tree.scan(&self.view.shelf, &[], &[], note).collect::<Result<()>>()?;
        Ok(members)
    }
}
