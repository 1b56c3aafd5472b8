//! A shard's blobs: a log of batches, and a snapshot in parts, each as of an epoch of its own.
//!
//! Names say which epoch a blob is of, and which came before. They are bound to the contents.

use caligo_oblivious::{Rows, classify};
use caligo_report::{Context, Error, Result, error};

use crate::anchors::Mark;
use crate::protocol::{MAX_MESSAGE_LEN, Step};
use crate::storage::{Draft, Opened};
use crate::{Shape, Storage};

#[derive(Clone)]
pub struct Archive {
    pub storage: Storage,
    pub shape: Shape,
    /// The shard's folder.
    pub name: String,
}

/// What the store says it has, oldest first. Not every entry was committed.
#[derive(Default, PartialEq, Eq)]
pub struct Listing {
    pub parts: Vec<(usize, Mark)>,
    pub entries: Vec<Step>,
}

impl Listing {
    /// Nothing is built on an epoch, or saved as of it, before it is committed.
    pub fn committed(&self) -> impl Iterator<Item = Mark> {
        self.parts.iter().map(|it| it.1).chain(self.entries.iter().map(|it| it.from))
    }
}

fn misfit(name: &str) -> Error {
    error!(Damaged, "{name} does not fit this cluster")
}

impl Archive {
    pub fn new(storage: Storage, shape: Shape, shard: u32) -> Self {
        Self { storage, shape, name: format!("shard-{shard}") }
    }

    fn entry_name(&self, Step { from, to }: Step) -> String {
        format!("{}/log/{to}-{}", self.name, caligo_crypto::hex(&from.id))
    }

    fn part_name(&self, part: usize, mark: Mark) -> String {
        format!("{}/parts/{mark}-{part}", self.name)
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for blob in self.storage.store.list(&self.name).context(|| &self.name)? {
            let file = blob.name.rsplit_once('/').and_then(|(_, file)| file.rsplit_once('-'));
            let Some((to @ Mark { number: 1.., .. }, rest)) =
                file.and_then(|(mark, rest)| Some((Mark::parse(mark)?, rest)))
            else {
                continue;
            };
            let step =
                Mark::parse(&format!("{}-{rest}", to.number - 1)).map(|from| Step { from, to });
            listing.entries.extend(step.filter(|it| blob.name == self.entry_name(*it)));
            let part = rest
                .parse()
                .ok()
                .filter(|it| *it < self.shape.parts() && blob.name == self.part_name(*it, to));
            listing.parts.extend(part.map(|part| (part, to)));
        }
        Ok(listing)
    }

    fn write(&self, name: &str, draft: Draft) -> Result<()> {
        self.storage
            .store
            .put(name, &self.storage.seal(&self.shape.vault, name, draft))
            .context(|| name)
    }

    fn read(&self, name: &str, longest: usize) -> Result<Opened> {
        let opened = self.storage.open(&self.shape.vault, name, longest)?;
        opened
            .inspect(|it| classify(it.bytes()))
            .ok_or_else(|| error!(Damaged, "{name} is missing"))
    }

    pub fn write_entry(&self, step: Step, orders: &Rows) -> Result<()> {
        self.write(&self.entry_name(step), Draft::of(orders.bytes()))
    }

    pub fn read_entry(&self, step: Step) -> Result<Rows> {
        let name = self.entry_name(step);
        let orders = Rows::from_bytes(
            self.read(&name, MAX_MESSAGE_LEN)?.bytes(),
            self.shape.settings.request_width(),
        );
        orders.filter(|it| !it.bytes().is_empty()).ok_or_else(|| misfit(&name))
    }

    pub fn write_part(&self, part: usize, mark: Mark, slots: Draft) -> Result<()> {
        self.write(&self.part_name(part, mark), slots)
    }

    pub fn read_part(&self, part: usize, mark: Mark) -> Result<Opened> {
        let (name, len) = (self.part_name(part, mark), self.shape.part_range(part).len());
        Some(self.read(&name, len)?)
            .filter(|it| it.bytes().len() == len)
            .ok_or_else(|| misfit(&name))
    }

    pub fn delete(&self, Listing { parts, entries }: &Listing) -> Result<()> {
        let parts = parts.iter().map(|(part, mark)| self.part_name(*part, *mark));
        let names: Vec<_> = parts.chain(entries.iter().map(|it| self.entry_name(*it))).collect();
        self.storage
            .store
            .delete_many(&Vec::from_iter(names.iter().map(String::as_str)))
            .context(|| &self.name)
    }

    /// Deletes all that a snapshot with parts of these epochs makes needless.
    pub fn tidy(&self, epochs: &[u64]) -> Result<()> {
        let mut stale = self.list()?;
        stale.parts.retain(|(part, mark)| mark.number < epochs[*part]);
        stale.entries.retain(|step| epochs.iter().all(|epoch| step.to.number <= *epoch));
        self.delete(&stale)
    }
}
