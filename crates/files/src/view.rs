//! Reading one state of the tree.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use caligo_report::{Context, Error, ErrorKind, Result, error, escape, fail};
use serde::de::DeserializeOwned;

use crate::btree::Tree;
use crate::item::{Attributes, Entry, Extent, Ino, Inode, Kind, Pack, ROOT};
use crate::key::{self, Key};
use crate::path::VaultPath;
use crate::root::Root;
use crate::shelf::{Counter, Shelf, decode, malformed};

/// No real name holds a zero byte, so hidden ones sort before this.
pub(crate) const FIRST_SHOWN: &[u8] = &[1];

/// Extended attributes, sorted by name.
pub type Xattrs = Vec<(Vec<u8>, Vec<u8>)>;

/// One state of the tree. It never changes, and cloning it is cheap.
#[derive(Clone)]
pub struct View {
    pub(crate) shelf: Arc<Shelf>,
    pub(crate) tree: Tree,
    pub(crate) generation: u64,
}

impl View {
    pub(crate) fn with_tree(&self, tree: impl Into<Tree>) -> Self {
        Self { shelf: self.shelf.clone(), tree: tree.into(), generation: self.generation }
    }

    pub(crate) fn value<T: DeserializeOwned>(&self, key: Key) -> Result<Option<T>> {
        self.tree.get(&self.shelf, &key.encode(), |bytes| decode(bytes))
    }

    /// An inode, if it exists.
    pub fn find_inode(&self, ino: Ino) -> Result<Option<Inode>> {
        let unwritten_root =
            || Inode { names: 1, ..Inode::new(Kind::Dir, Attributes::own(0o755, 0)) };
        Ok(self.value(Key::Inode(ino))?.or_else(|| (ino == ROOT).then(unwritten_root)))
    }

    /// An inode that an entry names.
    pub fn inode(&self, ino: Ino) -> Result<Inode> {
        self.find_inode(ino)?.ok_or_else(malformed)
    }

    /// What `name` stands for in a folder.
    pub fn lookup(&self, dir: Ino, name: &[u8]) -> Result<Option<Entry>> {
        self.value(Key::Entry(dir, name))
    }

    /// What is at `path`, if anything. Symlinks are not followed.
    pub fn find(&self, path: &VaultPath) -> Result<Option<Entry>> {
        let mut entry = Entry { ino: ROOT, kind: Kind::Dir };
        for name in path.names() {
            if entry.kind != Kind::Dir {
                fail!(NotADirectory, "{path}: a part of this path is not a folder");
            }
            match self.lookup(entry.ino, name).context(|| path)? {
                Some(next) => entry = next,
                None => return Ok(None),
            }
        }
        Ok(Some(entry))
    }

    /// What is at `path`.
    pub fn resolve(&self, path: &VaultPath) -> Result<Entry> {
        self.find(path)?
            .ok_or_else(|| error!(NotFound, "{path}: no such file or folder in the vault"))
    }

    /// A folder's entries in the order of their names, from `first` on.
    pub fn entries(
        &self,
        dir: Ino,
        first: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Entry)>> + Send + use<> {
        self.all_entries(dir, first.max(FIRST_SHOWN))
    }

    /// The [hidden names](crate::Draft::hidden_name), each with its file.
    pub fn hidden(&self) -> Result<Vec<(Vec<u8>, Ino)>> {
        let is_hidden = |entry: &Result<(Vec<u8>, Entry)>| {
            !entry.as_ref().is_ok_and(|(name, _)| &name[..] >= FIRST_SHOWN)
        };
        self.all_entries(ROOT, b"")
            .take_while(is_hidden)
            .map(|it| it.map(|(name, entry)| (name, entry.ino)))
            .collect()
    }

    pub(crate) fn all_entries(
        &self,
        dir: Ino,
        first: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Entry)>> + Send + use<> {
        self.tree.scan(&self.shelf, &key::entries_of(dir), first, |name, value| {
            Ok((name.to_vec(), decode(value)?))
        })
    }

    /// An inode's extended attributes, and under the empty name a symlink's target.
    pub fn extras(&self, ino: Ino) -> Result<Xattrs> {
        let mut extras = Xattrs::new();
        let read = |rest: &[u8], value: &[u8]| {
            Ok((rest[..rest.len().saturating_sub(2)].to_vec(), value.to_vec()))
        };
        for part in self.tree.scan(&self.shelf, &key::attributes_of(ino), &[], read) {
            let (name, part) = part?;
            match extras.last_mut() {
                Some((last, value)) if *last == name => value.extend(part),
                _ => extras.push((name, part)),
            }
        }
        Ok(extras)
    }

    /// An inode's extended attributes.
    pub fn xattrs(&self, ino: Ino) -> Result<Xattrs> {
        Ok(self.extras(ino)?.into_iter().filter(|(name, _)| !name.is_empty()).collect())
    }

    /// Where a symlink points.
    pub fn target(&self, ino: Ino) -> Result<Vec<u8>> {
        let first = self.extras(ino)?.into_iter().next();
        first.filter(|(name, _)| name.is_empty()).map(|(_, target)| target).ok_or_else(malformed)
    }

    /// A file's extents from block `first` on, with their block numbers.
    pub(crate) fn extents(
        &self,
        ino: Ino,
        first: u64,
    ) -> impl Iterator<Item = Result<(u64, Extent)>> + use<> {
        let read = |rest: &[u8], value: &[u8]| Ok((key::take_number(rest)?.0, decode(value)?));
        self.tree.scan(&self.shelf, &key::extents_of(ino), &key::number(first), read)
    }

    pub(crate) fn packs(&self) -> impl Iterator<Item = Result<(Counter, Pack)>> + use<> {
        let read = |rest: &[u8], value: &[u8]| Ok((key::take_number(rest)?.0, decode(value)?));
        self.tree.scan(&self.shelf, &key::packs(), &[], read)
    }

    /// The length of a file's blocks.
    pub fn block_size(&self) -> u64 {
        self.shelf.block_size as u64
    }

    /// Gives `sink` the verified bytes of a file within `range`, with their offsets. Holes are skipped.
    pub fn read(
        &self,
        ino: Ino,
        range: Range<u64>,
        mut sink: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let block_size = self.block_size();
        let is_wanted = |extent: &Result<(u64, Extent)>| {
            !extent.as_ref().is_ok_and(|(block, _)| block * block_size >= range.end)
        };
        let mut extents = self.extents(ino, range.start / block_size).take_while(is_wanted);
        loop {
            let (blocks, batch): (Vec<_>, Vec<_>) =
                extents.by_ref().take(self.shelf.batch_len()).collect::<Result<_>>()?;
            for (block, bytes) in blocks.iter().zip(self.shelf.read(&batch)?) {
                let (start, offset) = (range.start.max(block * block_size), block * block_size);
                let end = range.end.min(offset + bytes.len() as u64);
                if start < end {
                    sink(start, &bytes[(start - offset) as usize..(end - offset) as usize])?;
                }
            }
            if batch.len() < self.shelf.batch_len() {
                return Ok(());
            }
        }
    }

    /// Writes the whole file at `path` to `out`, and returns its length.
    pub fn copy_to(&self, path: &VaultPath, out: &mut dyn Write) -> Result<u64> {
        let Entry { ino, kind } = self.resolve(path)?;
        match kind {
            Kind::File => {}
            Kind::Dir => fail!(IsADirectory, "{path} is a folder"),
            Kind::Symlink => {
                fail!(Invalid, "{path} is a symlink to {}", escape(&self.target(ino)?))
            }
            _ => fail!(Invalid, "{path} is a special file, and has no content"),
        }
        let (size, mut written) = (self.inode(ino)?.size, 0);
        let mut emit = |offset: u64, bytes: &[u8]| {
            std::io::copy(&mut std::io::Read::take(std::io::repeat(0), offset - written), out)?;
            written = offset + bytes.len() as u64;
            Ok(out.write_all(bytes)?)
        };
        self.read(ino, 0..size, &mut emit).and_then(|()| emit(size, &[])).context(|| path)?;
        Ok(size)
    }

    /// Whether both are one stored tree.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.tree.top().is_some_and(|top| other.tree.is(top))
    }

    /// Tells damage from data that a later commit has freed under this view.
    pub fn explain(&self, error: Error) -> Error {
        let has_moved_on = || {
            Root::load(&self.shelf).is_ok_and(|(root, _)| root.ledger.generation > self.generation)
        };
        if error.kind() == ErrorKind::Damaged && has_moved_on() {
            return error!(NotNow, "the vault changed while it was being read; try again");
        }
        error
    }
}
