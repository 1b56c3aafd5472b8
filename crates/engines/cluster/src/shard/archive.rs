//! A shard's blobs: a log of batches, and a snapshot in parts, each as of an epoch of its own.

use caligo_oblivious::{Rows, classify};
use caligo_report::{Context, Result, error};
use serde::{Deserialize, Serialize};

use crate::anchors::Mark;
use crate::protocol::{MAX_MESSAGE_LEN, Ticket, decode, encode};
use crate::storage::Draft;
use crate::{Shape, Storage};

#[derive(Clone)]
pub struct Archive {
    pub storage: Storage,
    pub shape: Shape,
    /// The shard's folder, and its anchor.
    pub name: String,
}

/// What a log entry says besides its orders.
#[derive(Clone, Serialize, Deserialize)]
pub struct EntryHead {
    pub mark: Mark,
    pub previous: Mark,
    /// Each seat's newest batch, this one included.
    pub tickets: Vec<Ticket>,
    /// Whose batch this is.
    pub seat: usize,
}

/// What the store says it has.
#[derive(Default, PartialEq, Eq)]
pub struct Listing {
    /// Each part's number and epoch.
    pub parts: Vec<(usize, u64)>,
    pub entries: Vec<u64>,
}

pub fn shard_name(shard: u32) -> String {
    format!("shard-{shard}")
}

impl Archive {
    pub fn entry_name(&self, number: u64) -> String {
        format!("{}/log/{number:020}", self.name)
    }

    pub fn part_name(&self, part: usize, epoch: u64) -> String {
        format!("{}/parts/{part:06}-{epoch:020}", self.name)
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for blob in self.storage.store.list(&self.name).context(|| &self.name)? {
            let file = blob.name.rsplit('/').next().unwrap_or_default();
            let (part, number) = file.split_once('-').unwrap_or(("0", file));
            let (Ok(part), Ok(number @ ..=0xff_ffff_ffff)) = (part.parse(), number.parse::<u64>())
            else {
                continue;
            };
            if blob.name == self.entry_name(number) {
                listing.entries.push(number);
            } else if blob.name == self.part_name(part, number) && part < self.shape.parts() {
                listing.parts.push((part, number));
            }
        }
        Ok(listing)
    }

    pub fn seal_entry(&self, head: &EntryHead, orders: &[u8]) -> Vec<u8> {
        let draft = Draft::of([&encode(head)[..], orders]);
        self.storage.seal(&self.shape.vault, &self.entry_name(head.mark.number), draft)
    }

    pub fn read_entry(&self, number: u64) -> Result<Option<(EntryHead, Rows)>> {
        let name = self.entry_name(number);
        let Some(opened) = self.storage.open(&self.shape.vault, &name, MAX_MESSAGE_LEN)? else {
            return Ok(None);
        };
        let (head, orders) = decode(opened.bytes()).context(|| &name)?;
        let orders = Rows::from_bytes(orders, self.shape.settings.request_width());
        let orders = orders.ok_or_else(|| error!(Damaged, "{name} does not fit this cluster"))?;
        classify(orders.chunks());
        Ok(Some((head, orders)))
    }

    /// A copy, so that the slots may change while it is sealed and stored.
    pub fn draft_part(mark: Mark, slots: &[u8]) -> Draft {
        Draft::of([&mark.to_bytes()[..], slots])
    }

    pub fn write_part(&self, part: usize, epoch: u64, draft: Draft) -> Result<()> {
        let name = self.part_name(part, epoch);
        let blob = self.storage.seal(&self.shape.vault, &name, draft);
        self.storage.store.put(&name, &blob).context(|| &name)
    }

    /// Verifies a part, copies its slots if there is a place for them, and returns the part's mark.
    pub fn read_part(&self, part: usize, epoch: u64, into: Option<&mut [u8]>) -> Result<Mark> {
        let (name, len) = (self.part_name(part, epoch), self.shape.segment_len());
        let opened = self.storage.open(
            &self.shape.vault,
            &name,
            Mark::LEN + self.shape.part_segments * len,
        )?;
        let opened = opened.ok_or_else(|| error!(Damaged, "{name} is missing"))?;
        let (mark, slots) = opened.bytes().split_at(Mark::LEN);
        if let Some(into) = into {
            into.copy_from_slice(slots);
            classify(into);
        }
        Ok(Mark::from_bytes(mark).expect("it has that length"))
    }

    pub fn delete(&self, Listing { parts, entries }: &Listing) -> Result<()> {
        let parts = parts.iter().map(|(part, epoch)| self.part_name(*part, *epoch));
        let names: Vec<_> = parts.chain(entries.iter().map(|it| self.entry_name(*it))).collect();
        self.storage
            .store
            .delete_many(&Vec::from_iter(names.iter().map(String::as_str)))
            .context(|| &self.name)
    }

    /// Deletes all that a snapshot with parts of these epochs makes needless.
    pub fn tidy(&self, epochs: &[u64]) -> Result<()> {
        let mut stale = self.list()?;
        stale.parts.retain(|(part, epoch)| *epoch < epochs[*part]);
        stale.entries.retain(|number| epochs.iter().all(|epoch| number < epoch));
        self.delete(&stale)
    }
}
