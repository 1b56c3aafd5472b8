//! All that an open engine knows: the folder, this device's own files, and what follows from both.

use std::collections::BTreeMap;
use std::sync::Arc;

use caligo_host::unless_missing;
use caligo_records::RecordId;
use caligo_report::{Error, Result, error, escape, fail};

use crate::device::Context;
use crate::folder::{Folder, read_table};
use crate::index::Index;
use crate::journal::{Action, Journal};
use crate::lineage::Point;
use crate::state::{Anchor, WriterState};
use crate::table::{Mark, Replica, Table};
use crate::view::{Trusted, View};
use crate::{Position, Reading, SlotNumber, cache};

pub struct Knowledge {
    pub reading: Reading,
    pub folder: Folder,
    pub seen: Option<Anchor>,
    /// Present if this device is the writer, or once was.
    pub state: Option<WriterState>,
    pub staged: BTreeMap<SlotNumber, Arc<Table>>,
    pub journal: Journal,
    /// Why `state` may not be what the disk holds.
    pub failure: Option<Error>,

    pub is_writer: bool,
    pub view: View,
    /// The names of the conflict copies that a salvage reads in place of slots.
    pub substitutes: BTreeMap<SlotNumber, String>,
    pub index: Index,
    pub obstacle: Option<Error>,
    /// What the newest version of every record costs, once somebody has asked.
    pub used: Option<u64>,
}

impl Knowledge {
    /// Knows nothing yet but what the cache says.
    pub fn new(context: &Context, reading: Reading) -> Self {
        Self {
            reading,
            folder: if reading == Reading::Old { Folder::default() } else { cache::load(context) },
            seen: None,
            state: None,
            staged: BTreeMap::new(),
            journal: Journal::default(),
            failure: None,
            is_writer: false,
            view: View::blank(context),
            substitutes: BTreeMap::new(),
            index: Index::default(),
            obstacle: None,
            used: None,
        }
    }

    /// Reads this device's own files. It comes before a scan, since staged files move to the folder.
    pub fn load_device(&mut self, context: &Context, for_writing: bool) -> Result<()> {
        if self.reading == Reading::Old {
            return Ok(());
        }
        self.seen = Anchor::load(context)?;
        self.state = WriterState::load(context)?;
        self.staged.clear();
        self.used = None;
        let Some(state) = &self.state else { return Ok(()) };
        self.journal = Journal::replay(context, state.journal_start(), for_writing)?;
        for staged in &state.staged {
            let Some(file) =
                unless_missing(context.disk().open(&context.staged_path(staged.slot)))?
            else {
                continue;
            };
            let table = read_table(&context.slot_key, |range| {
                file.read_at(0, range.end as usize).map(Some)
            })?;
            if let Some(table) = table.ok().filter(|table| table.salt == staged.salt) {
                self.staged.insert(staged.slot, self.folder.share(table));
            }
        }
        Ok(())
    }

    /// Works out the view and the index again.
    pub fn derive(&mut self, context: &Context) -> Result<()> {
        let ages = self.folder.tables().map(|table| (table.head.term(), table.head.epoch));
        let newest = ages.chain(self.seen.as_ref().map(Anchor::age)).max();
        let own = self.state.as_ref().map(|state| &state.committed);
        self.is_writer = own.is_some_and(|own| newest <= Some(own.age()));
        if matches!(self.reading, Reading::Salvage | Reading::Unpublished) {
            return self.derive_for_salvage(context);
        }
        self.view = if self.is_writer && !self.staged.is_empty() {
            // The staged files are new, and would hide that the folder has gone back.
            let released = self.state.as_ref().map(|state| &state.released);
            let rollback = View::derive(context, &self.folder, released).rollback;
            let view = View::derive(context, &self.folder.with(self.staged.values()), own);
            View { rollback: rollback.or(view.rollback), ..view }
        } else if self.is_writer {
            View::derive(context, &self.folder, own)
        } else {
            self.used = None;
            View::derive(context, &self.folder, self.anchor())
        };
        self.index.update(&self.view.tables);
        self.obstacle = self.view.obstacle();
        Ok(())
    }

    /// Takes every table that verifies, and the newest state that has a root.
    fn derive_for_salvage(&mut self, context: &Context) -> Result<()> {
        self.substitutes.clear();
        let mut strays = BTreeMap::new();
        for stray in self.folder.strays(context)? {
            let head = &stray.table.head;
            let present = self.folder.files.get(&head.slot).filter(|file| file.flaw.is_none());
            let own = self.state.as_ref().filter(|_| self.reading == Reading::Unpublished);
            let age = |table: &Arc<Table>| {
                let term = table.head.term();
                (own.is_some_and(|own| own.committed.term() == term), term, table.head.epoch)
            };
            if present
                .and_then(|file| file.table.as_ref())
                .is_none_or(|it| age(it) < age(&stray.table))
            {
                self.substitutes.insert(head.slot, stray.name);
                strays.insert(head.slot, stray.table);
            }
        }
        let mut folder = self.folder.with(strays.values());
        if self.shows_own_work() {
            folder = folder.with(self.staged.values());
        }
        self.view = View::derive(context, &folder, None);
        if self.reading == Reading::Unpublished {
            // What a takeover made void is just what is wanted here.
            let everything = |table: &Arc<Table>| {
                (table.head.slot, Trusted { table: table.clone(), bound: Point::END })
            };
            self.view.tables = folder.tables().map(everything).collect();
        }
        self.index.update(&self.view.tables);
        self.view.mark = match &self.state {
            Some(state) if self.shows_own_work() => state.committed.mark,
            _ => self.newest_mark_with_root(),
        };
        self.view.unknown.clear();
        (self.obstacle, self.used) = (None, None);
        Ok(())
    }

    pub fn newest_mark_with_root(&self) -> Mark {
        let swaps: BTreeMap<Position, Mark> =
            self.view.marks.iter().map(|mark| (mark.last_swap, *mark)).collect();
        let roots = self.index.pieces().filter(|piece| swaps.contains_key(&piece.version));
        let whole = roots.filter(|piece| self.index.is_complete(piece, None));
        let without_swap = swaps.get(&0).copied();
        whole.map(|piece| swaps[&piece.version]).chain(without_swap).max().unwrap_or_default()
    }

    /// The newest state of the folder that this device knows to have existed.
    pub fn anchor(&self) -> Option<&Anchor> {
        let released = self.state.as_ref().map(|state| &state.released);
        released.into_iter().chain(&self.seen).max_by_key(|anchor| anchor.age())
    }

    /// Saves what the last scan taught, for speed and to detect a later rollback.
    pub fn remember(&mut self, context: &Context) {
        if self.reading != Reading::Current {
            return;
        }
        for (slot, file) in &mut self.folder.files {
            if file.table.is_some() && file.flaw.is_none() && !self.view.faults.contains_key(slot) {
                file.remembered.clone_from(&file.table);
            }
        }
        cache::save(context, &mut self.folder);
        let shown = self.view.as_anchor();
        let is_news = shown.epoch > 0
            && self
                .anchor()
                .is_none_or(|anchor| (anchor.age(), anchor.mark) < (shown.age(), shown.mark));
        if is_news && !self.is_writer && self.obstacle.is_none() {
            match shown.save(context) {
                Ok(()) => self.seen = Some(shown),
                Err(error) => context.device.progress.notice(&format!(
                    "this device could not note what it has seen, and may miss a rollback: {error}"
                )),
            }
        }
    }

    /// Whether reads include the journal and the staged batch.
    pub fn shows_own_work(&self) -> bool {
        self.is_writer || self.reading == Reading::Unpublished
    }

    /// The newest change that the slots show.
    pub fn position(&self) -> Position {
        self.view.mark.point.position
    }

    pub fn journal_is_damaged(&self) -> bool {
        self.journal.is_damaged()
            || self.state.as_ref().is_some_and(|state| state.cut > self.journal.end())
    }

    /// The writer's state, if this device is the writer.
    pub fn as_writer(&self) -> Result<&WriterState> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.state.as_ref().filter(|_| self.is_writer).ok_or_else(|| {
            let lineage = &self.view.charter.lineage;
            let own_term = self.state.as_ref().map(|state| state.committed.term());
            let reason = match lineage.label.as_str() {
                _ if own_term == Some(lineage.term) => {
                    "this device's state is older than the vault".into()
                }
                "" => "the device that created this vault writes it".into(),
                label => {
                    format!("another device, \"{}\", writes this vault", escape(label.as_bytes()))
                }
            };
            error!(
                NotAllowed,
                "{reason}; to write here, let the folder finish syncing and run `caligo takeover`"
            )
        })
    }

    /// The writer's state, if nothing stands in the way of writing.
    pub fn writable(&self) -> Result<&WriterState> {
        let state = self.as_writer()?;
        if let Some(error) = self.obstacle.clone().or_else(|| self.view.unknown_fault()) {
            return Err(error);
        }
        if self.journal_is_damaged() {
            fail!(Damaged, "this device's journal is damaged; run `caligo check`");
        }
        Ok(state)
    }

    /// A record's newest version, length and whether it is kept twice, unless it is absent.
    pub fn describe(&self, id: RecordId) -> Option<(Position, u32, bool)> {
        match self.journal.latest(id).filter(|_| self.shows_own_work()) {
            Some(op) if op.action == Action::Delete => None,
            Some(op) => Some((op.position, op.value.len, op.action != Action::Put)),
            None => {
                let piece = self.index.newest(id, self.position())?;
                Some((piece.version, piece.total()?, piece.replica != Replica::Only))
            }
        }
    }

    pub fn cost_of(&self, context: &Context, id: RecordId) -> u64 {
        let limits = context.settings.limits(self.view.charter.slots());
        self.describe(id).map_or(0, |(_, len, twice)| limits.cost(len as usize, twice))
    }

    pub fn used(&mut self, context: &Context) -> u64 {
        let used = self.used.unwrap_or_else(|| {
            let latest = |id| {
                self.journal.latest(id).filter(|_| self.shows_own_work()).map(|op| op.position)
            };
            let in_slots = self.index.newest_of_all(self.position()).map(|piece| piece.id);
            let in_journal =
                self.journal.ops().iter().filter(|op| latest(op.id) == Some(op.position));
            let ids = in_slots.filter(|id| latest(*id).is_none()).chain(in_journal.map(|op| op.id));
            ids.map(|id| self.cost_of(context, id)).sum()
        });
        *self.used.insert(used)
    }
}
