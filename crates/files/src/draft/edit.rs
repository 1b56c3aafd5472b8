//! Changing inodes and their names.

use caligo_report::{Result, error, escape, fail, size};

use super::Draft;
use crate::item::{Entry, Ino, Inode, Kind, ROOT};
use crate::key::{self, Key};
use crate::path::check_name;
use crate::shelf::malformed;
use crate::view::{View, Xattrs};

/// Linux's own limit.
pub const MAX_XATTR_LEN: usize = 64 << 10;
const XATTR_PART_LEN: usize = 1024;

impl View {
    /// A folder and those above it, up to the top or to one that has no name.
    pub fn ancestors(&self, mut dir: Ino) -> Result<Vec<Ino>> {
        let mut chain = vec![dir];
        while dir != ROOT {
            let inode = self.inode(dir)?;
            if inode.names == 0 {
                break;
            }
            if chain.contains(&inode.parent) {
                return Err(malformed());
            }
            dir = inode.parent;
            chain.push(dir);
        }
        Ok(chain)
    }

    /// Every key below `prefix`, with its value.
    pub(crate) fn raw(
        &self,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>)>> + use<> {
        let start = prefix.to_vec();
        self.tree.scan(&self.shelf, prefix, &[], move |rest, value| {
            Ok(([&start, rest].concat(), value.to_vec()))
        })
    }
}

impl Draft {
    /// Changes an inode, and returns what it became.
    pub fn update(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) -> Result<Inode> {
        let old = self.view.inode(ino)?;
        let mut new = old;
        change(&mut new);
        if new != old {
            self.set(Key::Inode(ino), &new)?;
        }
        Ok(new)
    }

    /// A number that no inode has had, and that no other writer gets.
    pub fn new_ino(&mut self) -> Result<Ino> {
        self.pen.new_ino()
    }

    /// Adds an inode that has no name yet. It must get one, or be destroyed, before a commit.
    pub fn add(&mut self, ino: Ino, inode: Inode) -> Result<()> {
        self.set(Key::Inode(ino), &inode.nameless())
    }

    pub(crate) fn new_inode(&mut self, inode: Inode) -> Result<Ino> {
        let ino = self.new_ino()?;
        self.set(Key::Inode(ino), &inode).map(|()| ino)
    }

    /// Adds an inode under a name that is free.
    pub fn create(&mut self, dir: Ino, name: &[u8], inode: Inode) -> Result<Ino> {
        self.check_free(dir, name)?;
        let ino = self.new_inode(inode)?;
        self.attach(dir, name, ino).map(|()| ino)
    }

    pub(crate) fn check_free(&self, dir: Ino, name: &[u8]) -> Result<()> {
        check_name(name)?;
        if self.view.lookup(dir, name)?.is_some() {
            fail!(Exists, "\"{}\" already exists", escape(name));
        }
        Ok(())
    }

    /// Gives an inode a name that is free.
    pub fn attach(&mut self, dir: Ino, name: &[u8], ino: Ino) -> Result<()> {
        let Inode { kind, .. } =
            self.update(ino, |inode| (inode.names, inode.parent) = (inode.names + 1, dir))?;
        self.update(dir, |dir| {
            dir.size += 1;
            dir.subfolders += u32::from(kind == Kind::Dir);
        })?;
        self.set(Key::Entry(dir, name), &Entry { ino, kind })
    }

    /// Takes a name away, and leaves the inode even if it has no other.
    pub fn detach(&mut self, dir: Ino, name: &[u8]) -> Result<(Ino, Inode)> {
        let entry = self
            .view
            .lookup(dir, name)?
            .ok_or_else(|| error!(NotFound, "\"{}\" does not exist", escape(name)))?;
        let inode = self.update(entry.ino, |inode| inode.names = inode.names.saturating_sub(1))?;
        self.update(dir, |dir| {
            dir.size = dir.size.saturating_sub(1);
            dir.subfolders = dir.subfolders.saturating_sub((entry.kind == Kind::Dir).into());
        })?;
        self.set_raw(&Key::Entry(dir, name).encode(), None)?;
        Ok((entry.ino, inode))
    }

    /// Removes every key of an inode.
    pub fn destroy(&mut self, ino: Ino) -> Result<()> {
        self.remove_below(&key::number(ino))
    }

    fn remove_below(&mut self, prefix: &[u8]) -> Result<()> {
        let mut keys = self.view.raw(prefix).map(|it| it.map(|(key, _)| key));
        // While a scan is open, the first change to each node copies it. Most inodes need none.
        let first: Vec<_> = keys.by_ref().take(64).collect::<Result<_>>()?;
        let rest = (first.len() == 64).then_some(keys);
        for key in first.into_iter().map(Ok).chain(rest.into_iter().flatten()) {
            self.set_raw(&key?, None)?;
        }
        Ok(())
    }

    /// Removes a name, and all that only it leads to. Returns how many names went.
    pub(crate) fn remove_tree(&mut self, dir: Ino, name: &[u8]) -> Result<u64> {
        let (top, inode) = self.detach(dir, name)?;
        let (mut doomed_dirs, mut removed) =
            (Vec::from_iter((inode.kind == Kind::Dir).then_some(top)), 1);
        if inode.kind != Kind::Dir && inode.names == 0 {
            self.destroy(top)?;
        }
        while let Some(dir) = doomed_dirs.pop() {
            for entry in self.view.entries(dir, b"") {
                let (_, Entry { ino, kind }) = entry?;
                removed += 1;
                if kind == Kind::Dir {
                    doomed_dirs.push(ino);
                } else if self
                    .update(ino, |inode| inode.names = inode.names.saturating_sub(1))?
                    .names
                    == 0
                {
                    self.destroy(ino)?;
                }
            }
            self.destroy(dir)?;
        }
        Ok(removed)
    }

    /// Replaces an inode's extended attributes, and under the empty name a symlink's target.
    pub fn set_extras(&mut self, ino: Ino, extras: &Xattrs) -> Result<()> {
        if self.view.extras(ino)? == *extras {
            return Ok(());
        }
        if let Some((name, _)) =
            extras.iter().find(|(name, value)| name.len() > 255 || value.len() > MAX_XATTR_LEN)
        {
            fail!(
                TooLarge,
                "the attribute \"{}\" is over the limit of {}",
                escape(name),
                size(MAX_XATTR_LEN as u64)
            );
        }
        self.remove_below(&key::attributes_of(ino))?;
        for (name, value) in extras {
            let parts = value.chunks(XATTR_PART_LEN).chain(value.is_empty().then_some(&[][..]));
            for (number, part) in parts.enumerate() {
                self.set_raw(&Key::Attribute(ino, name, number as u8).encode(), Some(part))?;
            }
        }
        self.update(ino, |inode| inode.revision += 1).map(drop)
    }

    /// Makes an inode's content what it is in `source`, sharing its records.
    pub(crate) fn share_content(&mut self, source: &View, ino: Ino) -> Result<()> {
        for prefix in [key::attributes_of(ino), key::extents_of(ino)] {
            self.remove_below(&prefix)?;
            for entry in source.raw(&prefix) {
                let (key, value) = entry?;
                self.set_raw(&key, Some(&value))?;
            }
        }
        Ok(())
    }
}
