//! Goes through all that is below a folder, each folder before its entries.

use caligo_report::Result;

use crate::item::{Entry, Ino, Kind, ROOT};
use crate::path::VaultPath;
use crate::view::{FIRST_SHOWN, View};

type Entries = Box<dyn Iterator<Item = Result<(Vec<u8>, Entry)>> + Send>;

/// One entry that a [`Walk`] has come to.
pub struct Visit {
    /// The folder that holds it.
    pub dir: Ino,
    /// Its name there.
    pub name: Vec<u8>,
    /// What the name stands for.
    pub entry: Entry,
    /// 1 for the entries of the folder at which the walk began.
    pub depth: usize,
}

/// An error stands for a part of a folder that cannot be listed. The walk goes on after it.
pub struct Walk {
    view: View,
    open: Vec<(Ino, Entries)>,
    next_dir: Option<Ino>,
    start_depth: usize,
    first_name: &'static [u8],
    path: VaultPath,
}

impl View {
    /// Walks the folder `dir`, which is at `path`.
    pub fn walk(&self, dir: Ino, path: &VaultPath) -> Walk {
        Walk {
            view: self.clone(),
            open: Vec::new(),
            next_dir: Some(dir),
            start_depth: path.names().len(),
            first_name: FIRST_SHOWN,
            path: path.clone(),
        }
    }

    /// Walks the whole tree, hidden names included.
    pub(crate) fn walk_all(&self) -> Walk {
        Walk { first_name: b"", ..self.walk(ROOT, &VaultPath::default()) }
    }
}

impl Walk {
    /// The path of the last entry, or of the folder that the last error is about.
    pub fn path(&self) -> &VaultPath {
        &self.path
    }

    /// Does not enter the folder that was just visited.
    pub fn skip_folder(&mut self) {
        self.next_dir = None;
    }
}

impl Iterator for Walk {
    type Item = Result<Visit>;

    fn next(&mut self) -> Option<Result<Visit>> {
        if let Some(dir) = self.next_dir.take() {
            self.open.push((dir, Box::new(self.view.all_entries(dir, self.first_name))));
        }
        loop {
            let depth = self.open.len();
            let (dir, entries) = self.open.last_mut()?;
            self.path.truncate(self.start_depth + depth - 1);
            let Some(next) = entries.next() else {
                self.open.pop();
                continue;
            };
            return Some(next.map(|(name, entry)| {
                self.path.push(&name);
                self.next_dir = (entry.kind == Kind::Dir).then_some(entry.ino);
                Visit { dir: *dir, name, entry, depth }
            }));
        }
    }
}
