//! Where files are stored from.

use caligo_report::Result;

use crate::item::Inode;
use crate::view::Xattrs;

/// What a source says of one of its files without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Item {
    /// `names` counts its hard links, and `stored` is at least what is not holes.
    pub inode: Inode,
    /// The same for all its names.
    pub identity: (u64, u64),
}

/// A file's blocks with their numbers, in order. Holes may be left out.
pub type Blocks<'a> = Box<dyn Iterator<Item = Result<(u64, Vec<u8>)>> + 'a>;

/// An error from a source costs only the file that it is about.
pub trait Source {
    type Dir;

    /// A folder's names, sorted.
    fn names(&self, dir: &Self::Dir) -> Result<Vec<Vec<u8>>>;
    fn describe(&self, dir: &Self::Dir, name: &[u8]) -> Result<Item>;
    fn enter(&self, dir: &Self::Dir, name: &[u8]) -> Result<Self::Dir>;
    /// The extended attributes, and under the empty name a symlink's target.
    fn extras(&self, dir: &Self::Dir, name: &[u8], item: &Item) -> Result<Xattrs>;
    /// It ends with an error if the file is no longer what `item` says.
    fn blocks(
        &self,
        dir: &Self::Dir,
        name: &[u8],
        item: &Item,
        block_size: u64,
    ) -> Result<Blocks<'_>>;
    /// Its path on this device, if it has one.
    fn local_path(&self, _dir: &Self::Dir, _name: &[u8]) -> Vec<u8> {
        Vec::new()
    }
    /// How messages name a file.
    fn show(&self, dir: &Self::Dir, name: &[u8]) -> String;
}

/// One of the things that a `put` was given.
pub struct Start<Dir> {
    pub dir: Dir,
    pub name: Vec<u8>,
    /// Its name in the vault. Without one, its entries are stored and not the folder itself.
    pub stored_as: Option<Vec<u8>>,
}
