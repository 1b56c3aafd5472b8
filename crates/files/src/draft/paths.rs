//! The changes that commands make, by path.

use std::io::Read;

use caligo_report::{Context, Result, error, fail};

use super::Draft;
use crate::item::{Attributes, Entry, Ino, Inode, Kind, ROOT};
use crate::path::{VaultPath, check_depth};
use crate::view::View;

/// A rename that has passed its checks.
struct Move {
    from: (Ino, Vec<u8>),
    to: (Ino, Vec<u8>),
    replaces: bool,
}

impl View {
    fn folder_and_name(&self, path: &VaultPath) -> Result<(Ino, Vec<u8>)> {
        let (folder, name) = path.split().ok_or_else(|| {
            error!(Invalid, "the top folder cannot be moved, replaced or removed")
        })?;
        match self.resolve(&folder)? {
            Entry { ino, kind: Kind::Dir } => Ok((ino, name.to_vec())),
            _ => fail!(NotADirectory, "{folder} is not a folder"),
        }
    }

    /// Fails as [`Draft::remove`] would.
    pub fn check_remove(&self, path: &VaultPath, recursive: bool) -> Result<()> {
        self.folder_and_name(path)?;
        let Entry { ino, kind } = self.resolve(path)?;
        if kind == Kind::Dir && !recursive && self.inode(ino)?.size > 0 {
            fail!(
                NotEmpty,
                "{path} is a folder that is not empty; `-r` removes it with all that it holds"
            );
        }
        Ok(())
    }

    /// Fails as [`Draft::rename`] would.
    pub fn check_rename(&self, from: &VaultPath, to: &VaultPath, replace: bool) -> Result<()> {
        self.plan_move(from, to, replace).map(drop)
    }

    fn plan_move(&self, from: &VaultPath, to: &VaultPath, replace: bool) -> Result<Move> {
        let (source, moved) = (self.folder_and_name(from)?, self.resolve(from)?);
        let is_folder = |entry: Option<Entry>| entry.is_some_and(|entry| entry.kind == Kind::Dir);
        let to =
            if from != to && is_folder(self.find(to)?) { to.join(&source.1) } else { to.clone() };
        if to.names().starts_with(from.names()) {
            fail!(Invalid, "{from} cannot be moved onto or into itself");
        }
        let (target, in_the_way) = (self.folder_and_name(&to)?, self.find(&to)?);
        if is_folder(in_the_way) || (in_the_way.is_some() && moved.kind == Kind::Dir) {
            fail!(Exists, "{to} already exists");
        }
        if in_the_way.is_some() && !replace {
            fail!(Exists, "{to} already exists; `--force` replaces it");
        }
        check_depth(to.names().len())?;
        if moved.kind == Kind::Dir && to.names().len() > from.names().len() {
            self.walk(moved.ino, from)
                .try_for_each(|visit| check_depth(to.names().len() + visit?.depth))?;
        }
        Ok(Move { from: source, to: target, replaces: in_the_way.is_some() })
    }
}

impl Draft {
    fn now(&self, mode: u16) -> Attributes {
        Attributes::own(mode, self.files.host.clock.now())
    }

    fn touch(&mut self, ino: Ino) -> Result<()> {
        let now = self.now(0).modified;
        self.update(ino, |inode| (inode.attributes.modified, inode.attributes.changed) = (now, now))
            .map(drop)
    }

    /// Makes a folder and those above it, where they are missing.
    pub fn make_dirs(&mut self, path: &VaultPath) -> Result<Ino> {
        let mut dir = ROOT;
        for name in path.names() {
            dir = match self.view.lookup(dir, name)? {
                Some(Entry { ino, kind: Kind::Dir }) => ino,
                Some(_) => fail!(NotADirectory, "{path}: a part of this path is not a folder"),
                None => {
                    self.touch(dir)?;
                    self.create(dir, name, Inode::new(Kind::Dir, self.now(0o755)))?
                }
            };
        }
        Ok(dir)
    }

    /// Removes what is at `path`, and returns how many names went.
    pub fn remove(&mut self, path: &VaultPath, recursive: bool) -> Result<u64> {
        self.view.check_remove(path, recursive)?;
        let (dir, name) = self.view.folder_and_name(path)?;
        self.touch(dir)?;
        self.remove_tree(dir, &name).context(|| path)
    }

    /// Moves `from` to `to`, or into it if that is a folder.
    pub fn rename(&mut self, from: &VaultPath, to: &VaultPath, replace: bool) -> Result<()> {
        let Move { from, to, replaces } = self.view.plan_move(from, to, replace)?;
        if replaces {
            self.remove_tree(to.0, &to.1)?;
        }
        let (ino, _) = self.detach(from.0, &from.1)?;
        self.attach(to.0, &to.1, ino)?;
        self.touch(from.0)?;
        self.touch(to.0)
    }

    /// Makes `path` a file with all that `content` gives, and returns its length.
    pub fn write_file(&mut self, path: &VaultPath, content: &mut dyn Read) -> Result<u64> {
        let (folder, name) = path.split().ok_or_else(|| error!(IsADirectory, "/ is a folder"))?;
        let dir = self.make_dirs(&folder)?;
        let ino = match self.view.lookup(dir, name)? {
            Some(Entry { ino, kind: Kind::File }) => ino,
            Some(Entry { kind: Kind::Dir, .. }) => fail!(IsADirectory, "{path} is a folder"),
            Some(_) => fail!(Exists, "{path} exists, and is not a regular file"),
            None => self
                .touch(dir)
                .and_then(|()| self.create(dir, name, Inode::new(Kind::File, self.now(0o644))))?,
        };
        let (block_size, mut size) = (self.view.block_size(), 0);
        for block in 0.. {
            let mut bytes = Vec::new();
            let len = content.take(block_size).read_to_end(&mut bytes)? as u64;
            self.write_block(ino, block, bytes)?;
            size += len;
            if len < block_size {
                break;
            }
        }
        self.set_size(ino, size)?;
        self.touch(ino).map(|()| size)
    }
}
