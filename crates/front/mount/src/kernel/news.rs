//! Tells the kernel what other writers have changed.

use std::collections::{HashMap, HashSet};

use caligo_files::{Ino, Kind, ROOT, View};
use caligo_report::Result;

use super::nodes::Place;
use super::state::{Invalidation, State, Tree};
use crate::live::{Live, News};

impl State {
    /// Runs a step that may commit, and passes on to the kernel what other writers have done.
    pub fn with_live<T>(&mut self, step: impl FnOnce(&mut Live) -> Result<T>) -> Result<Option<T>> {
        let Tree::Writing(live) = &mut self.tree else { return Ok(None) };
        let (outcome, mut news) = (step(live), live.take_news());
        if let Some(before) = live.take_outdated_view() {
            for change in
                Vec::from_iter(changes_since(before, live.view(), self.nodes.present_inodes()))
            {
                if let News::Replaced { ino, .. } = change {
                    live.cut_off_holders(ino);
                }
                news.push(change);
            }
        }
        if !news.is_empty() {
            self.pass_on(news);
        }
        outcome.map(Some)
    }

    pub(super) fn pass_on(&mut self, news: Vec<News>) {
        let (mut told, mut replaced) = (Vec::new(), HashMap::<Ino, HashSet<Ino>>::new());
        for item in news {
            match item {
                News::Name(dir, name) => told.extend(
                    self.nodes.id_of(Place::present(dir)).map(|id| Invalidation::Name(id, name)),
                ),
                News::Attributes(ino) => {
                    told.extend(self.nodes.id_of(Place::present(ino)).map(Invalidation::Attributes))
                }
                News::Touched(ino) => {
                    let Some(id) = self.nodes.id_of(Place::present(ino)) else { continue };
                    self.nodes.mark_misled(id);
                    told.push(Invalidation::Attributes(id));
                }
                News::Replaced { ino, copy } => {
                    let Some(id) = self.nodes.retire(Place::present(ino)) else { continue };
                    told.push(Invalidation::Attributes(id));
                    copy.inspect(|copy| self.nodes.redirect(id, Place::present(*copy)));
                    if let Ok(Some(inode)) = self.inode_at(Place::present(ino)) {
                        replaced.entry(inode.parent).or_default().insert(ino);
                    }
                }
            }
        }
        for (dir, inos) in replaced {
            let (Some(id), Ok(view)) = (self.nodes.id_of(Place::present(dir)), self.view(0)) else {
                continue;
            };
            let names =
                view.entries(dir, b"").flatten().filter(|(_, entry)| inos.contains(&entry.ino));
            told.extend(names.map(|(name, _)| Invalidation::Name(id, name)));
        }
        // Nobody listens once the mount has ended.
        told.into_iter().for_each(|invalidation| drop(self.invalidations.send(invalidation)));
    }
}

/// What became of the inodes that the kernel knows. It forgets names by itself within a second.
fn changes_since(
    before: View,
    now: &View,
    known: impl Iterator<Item = Ino>,
) -> impl Iterator<Item = News> {
    let mut before = Some(before);
    known.map(move |ino| {
        let old = before.as_ref().and_then(|view| view.find_inode(ino).ok());
        // Each further try at a tree that is gone would cost an access.
        before = before.take().filter(|_| old.is_some());
        match (old.flatten(), now.find_inode(ino).ok().flatten()) {
            (_, Some(new)) if new.kind == Kind::Dir => News::Attributes(ino),
            (Some(old), Some(new)) if old.version() == new.version() => News::Attributes(ino),
            _ if ino == ROOT => News::Attributes(ino),
            _ => News::Replaced { ino, copy: None },
        }
    })
}
