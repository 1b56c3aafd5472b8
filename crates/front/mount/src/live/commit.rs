//! Making changes durable: by the log for an `fsync`, and by a commit for good.

use std::sync::Arc;
use std::time::Duration;

use caligo_files::{Ino, Merged, ROOT, View, same_content};
use caligo_host::DiskFile;
use caligo_report::Result;

use super::Live;
use super::room::{Need, Promises};
use crate::Reach;

/// Something that another writer did, and that the kernel's caches do not know.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    /// This name in this folder may stand for something else now.
    Name(Ino, Vec<u8>),
    /// This inode's attributes have changed.
    Attributes(Ino),
    /// This open file has the same content, with another time.
    Touched(Ino),
    /// This inode is gone or has other content. Those who have it open go on with `copy`.
    Replaced {
        /// Its number.
        ino: Ino,
        /// A file without a name that holds what it held.
        copy: Option<Ino>,
    },
}

impl Live {
    /// How long the oldest change has waited for a commit.
    pub fn uncommitted_for(&self) -> Option<Duration> {
        self.changed_since.map(|time| time.elapsed())
    }

    /// What commits have taken in from other writers since the last call.
    pub fn take_news(&mut self) -> Vec<News> {
        std::mem::take(&mut self.news)
    }

    /// All changes so far survive a power cut once the returned file, if any, is synced.
    pub fn log_changes(&mut self) -> Result<Option<Arc<dyn DiskFile>>> {
        self.check_working()?;
        let Some(mark) = self.draft.mark().filter(|_| self.log.is_usable()) else {
            return self.commit().map(|()| None);
        };
        // The log names inodes whose numbers a swap has reserved.
        let logged = self.setup.backing.flush().and_then(|()| self.log.write(mark));
        self.or_stop(logged)
    }

    /// After a sync that failed, nobody knows what the disk holds.
    pub fn note_sync(&mut self, outcome: std::io::Result<()>) -> Result<()> {
        self.or_stop(outcome.map_err(Into::into))
    }

    /// Makes all changes so far part of the vault, and takes in those of other writers.
    pub fn commit(&mut self) -> Result<()> {
        self.check_working()?;
        if self.sharing.is_dozing {
            return Ok(());
        }
        // Reading the root comes first, since a folder that has gone for a moment fails it harmlessly.
        let is_behind = self.draft.is_behind()?;
        self.draft.refresh_limits();
        self.sharing.note_look();
        if self.changed_since.is_none() {
            if self.draft.has_ended()? {
                return self.start_over();
            }
            if !is_behind {
                // This renews the lease.
                return self.draft.flush();
            }
        }
        let committed = self.commit_all().map_err(|error| self.draft.explain(error));
        self.or_stop(committed)
    }

    fn commit_all(&mut self) -> Result<()> {
        self.spill_all()?;
        loop {
            if let Some(merged) = self.draft.merge()? {
                self.take_in(merged)?;
            }
            // Else two mounts would answer each other's commits for ever.
            let only_follows = self.setup.reach == Reach::Shared && self.changed_since.is_none();
            if (only_follows && self.draft.try_catch_up()?) || self.draft.try_commit()? {
                break;
            }
        }
        self.setup.backing.flush()?;
        self.log.restart();
        (self.changed_since, self.promises) = (None, Promises::after_commit(self.draft.space()?));
        Ok(())
    }

    /// Takes back the room of half-empty packs. If room is short, also that of writers that died.
    pub fn tidy(&mut self, is_short: bool) -> Result<()> {
        self.commit()?;
        let is_held = || {
            self.draft
                .space()
                .map(|it| it.unfinished + it.returning > self.draft.room().limits.headroom / 4)
        };
        if self.draft.wants_repacking()? || (is_short && is_held()?) {
            self.setup.files.begin(self.setup.tidying_seat.clone())?.finish()?;
            // Even without a new tree, a commit deletes what is no longer held.
            self.changed_since = Some(std::time::Instant::now());
            self.commit()?;
        }
        Ok(())
    }

    fn take_in(&mut self, Merged { before, inodes, names, conflicts }: Merged) -> Result<()> {
        conflicts.iter().for_each(|conflict| self.setup.progress.notice(&conflict.to_string()));
        self.news.extend(names.into_iter().map(|(dir, name)| News::Name(dir, name)));
        for ino in inodes {
            let (Some(old), new) = (before.find_inode(ino)?, self.view().find_inode(ino)?) else {
                continue;
            };
            if self.hidden.contains(&ino)
                && self.view().lookup(ROOT, &self.draft.hidden_name(ino))?.is_none()
            {
                self.hidden.remove(&ino);
            }
            let is_open = self.opens.contains_key(&ino);
            let is_kept = match new {
                None => false,
                Some(_) if is_open => same_content(&before, ino, self.view(), ino)?,
                Some(new) => new.version() == old.version(),
            };
            let news = match is_kept {
                true if new.is_some_and(|new| new.version() != old.version()) => News::Touched(ino),
                true => News::Attributes(ino),
                false if is_open => {
                    News::Replaced { ino, copy: self.copy_for_holders(&before, ino)? }
                }
                false => News::Replaced { ino, copy: None },
            };
            if is_open && news == (News::Replaced { ino, copy: None }) {
                self.setup.progress.notice(
                    "a command replaced a file that is open, and no copy of it could be kept",
                );
            }
            self.news.push(news);
        }
        Ok(())
    }

    /// A record that has left the tree never returns to it, so the data is copied. `None` if it
    /// does not fit or cannot be read.
    fn copy_for_holders(&mut self, before: &View, ino: Ino) -> Result<Option<Ino>> {
        let (mut inode, holders) = (before.inode(ino)?, self.opens.remove(&ino).unwrap_or(1));
        let bytes = std::mem::take(&mut inode.stored);
        if self.admit(Need { bytes: bytes + 1, ..Need::FREEING }).is_err() {
            return Ok(None);
        }
        let copy = self.draft.new_ino()?;
        self.draft.add(copy, inode)?;
        self.draft.set_extras(copy, &before.extras(ino)?)?;
        for found in before.blocks(ino, 0) {
            let Ok((number, bytes)) = found.and_then(|(number, block)| Ok((number, block.read()?)))
            else {
                return self.draft.destroy(copy).map(|()| None);
            };
            self.draft.write_block(copy, number, bytes.to_vec())?;
        }
        self.apply(self.hide(copy))?;
        self.hidden.insert(copy);
        self.opens.insert(copy, holders);
        Ok(Some(copy))
    }
}
