//! A disk that keeps only what [`Disk`] promises, and fails on command.
//!
//! At a power cut, each unsynced write is kept, lost or torn by itself, and so is each unsynced
//! change to each name.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_host::{Disk, DiskFile, FileInfo};
use parking_lot::{Mutex, MutexGuard};
use rand::RngExt;

use crate::{Dice, dice};

const SECTOR: usize = 512;

/// How a [`SimDisk`] fails. Either lasts until the test ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Every call fails.
    PowerCut,
    /// Every call that needs space fails.
    DiskFull,
}

/// A file system in memory. Clones share it.
#[derive(Clone)]
pub struct SimDisk(Arc<Mutex<State>>);

type FileHandle = Arc<Mutex<File>>;

#[derive(Clone)]
enum Node {
    Dir,
    File(FileHandle),
}

#[derive(Clone, Default)]
struct File {
    bytes: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
    modified: u64,
    stamp: u64,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Resize(len) => bytes.resize(*len, 0),
            Self::Write(offset, new) => {
                bytes.resize(bytes.len().max(offset + new.len()), 0);
                bytes[*offset..offset + new.len()].copy_from_slice(new);
            }
        }
    }
}

struct State {
    names: BTreeMap<PathBuf, Node>,
    /// What each unsynced name has meant since it was last synced.
    earlier: BTreeMap<PathBuf, Vec<Option<Node>>>,
    /// Unsynced renames: the old name, the new one, and its place among that name's meanings.
    renames: Vec<(PathBuf, PathBuf, usize)>,
    writes: u64,
    fault: Option<(u64, Fault)>,
    boots: u64,
    dice: Dice,
}

impl State {
    fn active_fault(&self) -> Option<Fault> {
        self.fault.filter(|(at, _)| self.writes > *at).map(|(_, fault)| fault)
    }

    fn check_power(&self) -> io::Result<()> {
        match self.active_fault() {
            Some(Fault::PowerCut) => Err(io::Error::other("the power is cut")),
            _ => Ok(()),
        }
    }

    fn count_write(&mut self, needs_space: bool) -> io::Result<()> {
        self.writes += 1;
        match self.active_fault() {
            Some(Fault::DiskFull) if needs_space => Err(ErrorKind::StorageFull.into()),
            _ => self.check_power(),
        }
    }

    fn set(&mut self, path: &Path, node: Option<Node>) {
        let old = match node {
            Some(node) => self.names.insert(path.to_owned(), node),
            None => self.names.remove(path),
        };
        self.earlier.entry(path.to_owned()).or_default().push(old);
    }

    fn file(&self, path: &Path) -> io::Result<FileHandle> {
        match self.names.get(path) {
            Some(Node::File(file)) => Ok(file.clone()),
            Some(Node::Dir) => Err(ErrorKind::IsADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn check_dir(&self, path: Option<&Path>) -> io::Result<()> {
        match path.and_then(|path| self.names.get(path)) {
            Some(Node::Dir) => Ok(()),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }
}

impl SimDisk {
    /// An empty disk, with only `/`.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            names: BTreeMap::from([("/".into(), Node::Dir)]),
            earlier: BTreeMap::new(),
            renames: Vec::new(),
            writes: 0,
            fault: None,
            boots: 0,
            dice: dice(seed),
        })))
    }

    /// Lets `writes` more changes succeed, and then starts failing.
    pub fn fail_after(&self, writes: u64, fault: Fault) {
        let mut state = self.0.lock();
        state.fault = Some((state.writes + writes, fault));
    }

    /// Whether the planned fault has struck.
    pub fn has_failed(&self) -> bool {
        self.0.lock().active_fault().is_some()
    }

    /// Ends the fault and loses nothing, as when only the process died or space was freed.
    pub fn recover(&self) {
        self.0.lock().fault = None;
    }

    /// Cuts the power and restores it. Files that were open are dead.
    pub fn reboot(&self) {
        let state = &mut *self.0.lock();
        state.fault = None;
        state.boots += 1;
        let mut undone = Vec::new();
        for (path, mut meanings) in std::mem::take(&mut state.earlier) {
            meanings.push(state.names.remove(&path));
            let survivor = state.dice.random_range(0..meanings.len());
            for (from, _, place) in state.renames.iter().filter(|(_, to, _)| *to == path) {
                if survivor < *place {
                    undone.extend(meanings[*place].clone().map(|file| (from.clone(), file)));
                }
            }
            state.names.extend(meanings.swap_remove(survivor).map(|node| (path, node)));
        }
        state.renames.clear();
        for (from, file) in undone {
            state.names.entry(from).or_insert(file);
        }
        // Parents sort first. Two names of one half-renamed file become two files.
        for (path, node) in std::mem::take(&mut state.names) {
            if path.parent().is_some() && state.check_dir(path.parent()).is_err() {
                continue;
            }
            let node = match node {
                Node::Dir => Node::Dir,
                Node::File(file) => {
                    Node::File(Arc::new(Mutex::new(survive(&file.lock(), &mut state.dice))))
                }
            };
            state.names.insert(path, node);
        }
    }

    /// Every file below `dir`, by its path from there.
    pub fn files_below(&self, dir: impl AsRef<Path>) -> BTreeMap<String, Vec<u8>> {
        let state = self.0.lock();
        let files = state.names.iter().filter_map(|(path, node)| {
            let Node::File(file) = node else { return None };
            Some((path.strip_prefix(&dir).ok()?.to_str()?.to_owned(), file.lock().bytes.clone()))
        });
        files.collect()
    }

    /// Durably writes or removes a file as another program would, whatever fault is planned.
    pub fn plant(&self, path: impl AsRef<Path>, bytes: Option<&[u8]>) {
        let (path, mut state) = (path.as_ref(), self.0.lock());
        for dir in path.ancestors().skip(1) {
            state.names.insert(dir.to_owned(), Node::Dir);
            state.earlier.remove(dir);
        }
        state.earlier.remove(path);
        state.renames.retain(|(_, to, _)| to != path);
        state.names.remove(path);
        if let Some(bytes) = bytes {
            let stamp = state.dice.random();
            let file = File { bytes: bytes.into(), synced: bytes.into(), stamp, ..File::default() };
            state.names.insert(path.to_owned(), Node::File(Arc::new(Mutex::new(file))));
        }
    }

    fn powered(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.0.lock();
        state.check_power()?;
        Ok(state)
    }

    fn handle(&self, state: &State, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(OpenFile { disk: self.clone(), file: state.file(path)?, boot: state.boots }))
    }

    fn rename_unless(&self, from: &Path, to: &Path, must_be_new: bool) -> io::Result<()> {
        let mut state = self.0.lock();
        state.count_write(true)?;
        let file = state.file(from)?;
        state.check_dir(to.parent())?;
        if must_be_new && state.names.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        // A power cut may leave the file under either name or both, but not under neither.
        state.set(to, Some(Node::File(file)));
        state.set(from, None);
        let place = state.earlier[to].len();
        state.renames.push((from.to_owned(), to.to_owned(), place));
        Ok(())
    }
}

fn survive(file: &File, dice: &mut Dice) -> File {
    let mut bytes = file.synced.clone();
    for change in &file.unsynced {
        match (dice.random_range(0..3), change) {
            (0, _) => {}
            (1, Change::Write(offset, new)) => {
                for (index, sector) in new.chunks(SECTOR).enumerate() {
                    if dice.random_bool(0.7) {
                        Change::Write(offset + index * SECTOR, sector.to_vec()).apply(&mut bytes);
                    }
                }
            }
            _ => change.apply(&mut bytes),
        }
    }
    let stamp = if file.unsynced.is_empty() { file.stamp } else { dice.random() };
    File { synced: bytes.clone(), bytes, unsynced: Vec::new(), modified: file.modified, stamp }
}

fn describe(node: &Node) -> FileInfo {
    match node {
        Node::Dir => FileInfo { is_dir: true, len: 0, modified: 0, stamp: 0 },
        Node::File(file) => {
            let File { bytes, modified, stamp, .. } = &*file.lock();
            FileInfo {
                is_dir: false,
                len: bytes.len() as u64,
                modified: *modified,
                stamp: (*stamp).into(),
            }
        }
    }
}

impl Disk for SimDisk {
    fn create(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        let mut state = self.0.lock();
        state.count_write(true)?;
        state.check_dir(path.parent())?;
        if !state.names.contains_key(path) {
            state.set(path, Some(Node::File(FileHandle::default())));
        }
        change(&state.file(path)?, Change::Resize(0), &mut state.dice);
        self.handle(&state, path)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.handle(&*self.powered()?, path)
    }

    fn edit(&self, path: &Path) -> io::Result<Arc<dyn DiskFile>> {
        self.open(path)
    }

    fn create_dir(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.count_write(true)?;
        state.check_dir(path.parent())?;
        if state.names.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        state.set(path, Some(Node::Dir));
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.rename_unless(from, to, false)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.rename_unless(from, to, true)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.count_write(false)?;
        state.file(path)?;
        state.set(path, None);
        Ok(())
    }

    fn info(&self, path: &Path) -> io::Result<FileInfo> {
        self.powered()?.names.get(path).map(describe).ok_or(ErrorKind::NotFound.into())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(String, FileInfo)>> {
        let state = self.powered()?;
        state.check_dir(Some(dir))?;
        let below = state.names.range(dir.to_owned()..).take_while(|(it, _)| it.starts_with(dir));
        Ok(below
            .filter(|(path, _)| path.parent() == Some(dir))
            .filter_map(|(path, node)| Some((path.file_name()?.to_str()?.into(), describe(node))))
            .collect())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut state = self.0.lock();
        state.count_write(false)?;
        state.check_dir(Some(dir))?;
        state.earlier.retain(|path, _| path.parent() != Some(dir));
        state.renames.retain(|(_, to, _)| to.parent() != Some(dir));
        Ok(())
    }
}

fn change(file: &FileHandle, change: Change, dice: &mut Dice) {
    let mut file = file.lock();
    change.apply(&mut file.bytes);
    file.unsynced.push(change);
    file.stamp = dice.random();
}

struct OpenFile {
    disk: SimDisk,
    file: FileHandle,
    boot: u64,
}

impl OpenFile {
    fn powered(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.disk.powered()?;
        if state.boots != self.boot {
            return Err(io::Error::other("this file was opened before the power cut"));
        }
        Ok(state)
    }
}

impl DiskFile for OpenFile {
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let _state = self.powered()?;
        let bytes = &self.file.lock().bytes;
        let start = bytes.len().min(offset as usize);
        Ok(bytes[start..bytes.len().min(start + len)].to_vec())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.powered()?;
        let outcome = state.count_write(true);
        // A write that fails may still have done part of its work.
        let done =
            if outcome.is_ok() { bytes.len() } else { state.dice.random_range(0..=bytes.len()) };
        if done > 0 {
            change(
                &self.file,
                Change::Write(offset as usize, bytes[..done].into()),
                &mut state.dice,
            );
        }
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        let _state = self.powered()?;
        Ok(self.file.lock().bytes.len() as u64)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let mut state = self.powered()?;
        state.count_write(false)?;
        change(&self.file, Change::Resize(len as usize), &mut state.dice);
        Ok(())
    }

    fn set_modified(&self, seconds: u64) -> io::Result<()> {
        self.powered()?.count_write(false)?;
        self.file.lock().modified = seconds;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.powered()?;
        state.count_write(true)?;
        let file = &mut *self.file.lock();
        file.unsynced.drain(..).for_each(|change| change.apply(&mut file.synced));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn unsynced_writes_are_kept_lost_or_torn_and_synced_ones_stay() {
        let mut outcomes = BTreeSet::new();
        for seed in 0..100 {
            let disk = SimDisk::new(seed);
            disk.replace(Path::new("/file"), b"safe").unwrap();
            disk.edit(Path::new("/file")).unwrap().write_at(4, &[1; 4 * SECTOR]).unwrap();
            disk.reboot();
            let bytes = &disk.files_below("/")["file"];
            assert_eq!(&bytes[..4], b"safe");
            outcomes.insert(bytes.iter().filter(|byte| **byte == 1).count() / SECTOR);
        }
        assert!(outcomes.is_superset(&[0, 2, 4].into()), "{outcomes:?}");
    }

    #[test]
    fn a_name_can_be_lost_until_its_folder_is_synced() {
        let survives = |seed| {
            let disk = SimDisk::new(seed);
            disk.create(Path::new("/file")).unwrap().sync().unwrap();
            disk.reboot();
            disk.files_below("/").contains_key("file")
        };
        assert_eq!((0..20).map(survives).collect::<BTreeSet<_>>().len(), 2);
    }
}
