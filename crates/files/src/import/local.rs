//! This device's files as a source. Below the starting points, no symlink is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caligo_host::DiskFile;
use caligo_report::{Context, Error, Result, error, escape, fail, show_path};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, SeekFrom, Stat};
use rustix::io::Errno;

use super::source::{Blocks, Item, Source, Start};
use crate::draft::MAX_XATTR_LEN;
use crate::item::{Attributes, Inode, Kind, Time};
use crate::view::Xattrs;

/// Shorter than the system's limit on a path by more than a name.
const LONG_PATH: usize = 3800;

/// Files and folders on this device, to be stored.
pub struct LocalFiles {
    pub(super) starts: Vec<Start<LocalDir>>,
}

pub struct LocalDir {
    fd: OwnedFd,
    pub(super) path: PathBuf,
}

pub fn os_error(errno: Errno) -> Error {
    std::io::Error::from(errno).into()
}

impl LocalFiles {
    /// Each path is stored under its last name. One that is itself a symlink is followed.
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let starts: Vec<_> = paths
            .iter()
            .map(|path| start(path).context(|| show_path(path)))
            .collect::<Result<_>>()?;
        let mut names: Vec<_> =
            starts.iter().filter_map(|start| start.stored_as.as_ref()).collect();
        names.sort();
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            fail!(
                Invalid,
                "two sources are named \"{}\"; put them one at a time, each with its own `--to`",
                escape(pair[0])
            );
        }
        Ok(Self { starts })
    }
}

fn start(path: &Path) -> Result<Start<LocalDir>> {
    let real = match (path.canonicalize(), path.symlink_metadata()) {
        (Ok(real), _) => real,
        (Err(_), Ok(_)) if path.exists() => {
            fail!(Invalid, "a pipe cannot be stored; save what it gives in a file")
        }
        (Err(_), Ok(_dangling)) => std::path::absolute(path)?,
        (_, Err(error)) if error.kind() == std::io::ErrorKind::NotFound => {
            fail!(NotFound, "no such file or folder")
        }
        (_, Err(error)) => return Err(error.into()),
    };
    let folder = real.parent().unwrap_or(&real);
    let fd =
        rustix::fs::open(folder, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
            .map_err(os_error)?;
    Ok(Start {
        dir: LocalDir { fd, path: folder.to_owned() },
        name: real.file_name().map_or(b".".to_vec(), |name| name.as_bytes().to_vec()),
        stored_as: path.file_name().or(real.file_name()).map(|name| name.as_bytes().to_vec()),
    })
}

// The widths of these fields differ between processors.
#[allow(clippy::unnecessary_cast)]
fn describe(stat: &Stat) -> Result<Item> {
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Dir,
        FileType::Symlink => Kind::Symlink,
        FileType::Fifo => Kind::Fifo,
        FileType::Socket => Kind::Socket,
        FileType::CharacterDevice => Kind::CharDevice,
        FileType::BlockDevice => Kind::BlockDevice,
        FileType::Unknown => fail!(Unsupported, "this kind of file is unknown"),
    };
    let modified = Time { seconds: stat.st_mtime as i64, nanos: stat.st_mtime_nsec as u32 };
    let mut inode = Inode::new(
        kind,
        Attributes::new(stat.st_mode as u16 & 0o7777, stat.st_uid, stat.st_gid, modified),
    );
    (inode.names, inode.device) = (stat.st_nlink as u32, stat.st_rdev as u64);
    if matches!(kind, Kind::File | Kind::Symlink) {
        inode.size = stat.st_size as u64;
        inode.stored = inode.size.min(stat.st_blocks as u64 * 512);
    }
    inode.origin = fingerprint(stat);
    Ok(Item { inode, identity: (stat.st_dev as u64, stat.st_ino as u64) })
}

/// Changes with every change to the file, even one that restores its size and modification time.
#[allow(clippy::unnecessary_cast)]
fn fingerprint(stat: &Stat) -> u128 {
    let changed = Duration::new(stat.st_ctime.max(0) as u64, stat.st_ctime_nsec as u32);
    // Within one tick of the file system's clock, it could change again and not show it.
    let tick = if changed.subsec_nanos() == 0 {
        Duration::from_secs(2)
    } else {
        Duration::from_millis(20)
    };
    if SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.abs_diff(changed) < tick) {
        return 0;
    }
    u128::from(stat.st_ino) << 64 | u128::from(changed.as_nanos() as u64)
}

/// Most files have no attributes or short ones, so a small buffer is tried first.
fn read_sized(
    read: impl Fn(&mut [u8]) -> rustix::io::Result<usize>,
) -> rustix::io::Result<Vec<u8>> {
    let with_room = |room| {
        let mut bytes = vec![0; room];
        read(&mut bytes).map(|len| bytes[..len].to_vec())
    };
    with_room(256)
        .or_else(|errno| if errno == Errno::RANGE { with_room(MAX_XATTR_LEN) } else { Err(errno) })
}

impl Source for LocalFiles {
    type Dir = LocalDir;

    fn names(&self, dir: &LocalDir) -> Result<Vec<Vec<u8>>> {
        let entries = rustix::fs::Dir::read_from(&dir.fd).map_err(os_error)?;
        let mut names: Vec<_> = entries
            .map(|it| Ok(it.map_err(os_error)?.file_name().to_bytes().to_vec()))
            .collect::<Result<_>>()?;
        names.retain(|name| !matches!(&name[..], b"." | b".."));
        names.sort_unstable();
        Ok(names)
    }

    fn describe(&self, dir: &LocalDir, name: &[u8]) -> Result<Item> {
        describe(&rustix::fs::statat(&dir.fd, name, AtFlags::SYMLINK_NOFOLLOW).map_err(os_error)?)
    }

    fn enter(&self, dir: &LocalDir, name: &[u8]) -> Result<LocalDir> {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = rustix::fs::openat(&dir.fd, name, flags, Mode::empty()).map_err(os_error)?;
        Ok(LocalDir { fd, path: dir.path.join(OsStr::from_bytes(name)) })
    }

    fn extras(&self, dir: &LocalDir, name: &[u8], item: &Item) -> Result<Xattrs> {
        let mut extras = Xattrs::new();
        if item.inode.kind == Kind::Symlink {
            extras.push((
                Vec::new(),
                rustix::fs::readlinkat(&dir.fd, name, Vec::new()).map_err(os_error)?.into_bytes(),
            ));
        }
        let by_handle = || PathBuf::from(format!("/proc/self/fd/{}", dir.fd.as_raw_fd()));
        let folder =
            if dir.path.as_os_str().len() < LONG_PATH { dir.path.clone() } else { by_handle() };
        let path = folder.join(std::ffi::OsString::from_vec(name.to_vec()));
        let names = match read_sized(|list| rustix::fs::llistxattr(&path, list)) {
            Err(Errno::NOTSUP) => Vec::new(),
            names => names.map_err(os_error)?,
        };
        for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
            extras.push((
                name.to_vec(),
                read_sized(|value| rustix::fs::lgetxattr(&path, name, value)).map_err(os_error)?,
            ));
        }
        extras.sort();
        Ok(extras)
    }

    fn blocks(
        &self,
        dir: &LocalDir,
        name: &[u8],
        item: &Item,
        block_size: u64,
    ) -> Result<Blocks<'_>> {
        // If a FIFO has taken the file's place, opening it must not hang.
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file =
            File::from(rustix::fs::openat(&dir.fd, name, flags, Mode::empty()).map_err(os_error)?);
        Ok(Box::new(LocalBlocks { file, item: *item, block_size, next: Some(0) }))
    }

    fn local_path(&self, dir: &LocalDir, name: &[u8]) -> Vec<u8> {
        let path = PathBuf::from_iter(dir.path.join(OsStr::from_bytes(name)).components());
        // Names are added after a slash, so the top of the file system is the empty path.
        if path.parent().is_some() { path.into_os_string().into_vec() } else { Vec::new() }
    }

    fn show(&self, dir: &LocalDir, name: &[u8]) -> String {
        show_path(&dir.path.join(OsStr::from_bytes(name)))
    }
}

struct LocalBlocks {
    file: File,
    item: Item,
    block_size: u64,
    next: Option<u64>,
}

impl LocalBlocks {
    fn read_from(&mut self, mut block: u64) -> Result<Option<(u64, Vec<u8>)>> {
        let Inode { size, stored, .. } = self.item.inode;
        if stored < size {
            block = match rustix::fs::seek(&self.file, SeekFrom::Data(block * self.block_size)) {
                Ok(data) => data / self.block_size,
                Err(Errno::NXIO) => size.div_ceil(self.block_size),
                Err(_) => block,
            };
        }
        let len = self.block_size.min(size.saturating_sub(block * self.block_size)) as usize;
        if len == 0 {
            // Files such as those in /proc claim to be empty.
            if size == 0 && !self.file.read_at(0, 1)?.is_empty() {
                fail!(Io, "it is longer than it says");
            }
            return self.check_unchanged().map(|()| None);
        }
        let bytes = self.file.read_at(block * self.block_size, len)?;
        if bytes.len() < len {
            return Err(changed());
        }
        self.next = Some(block + 1);
        Ok(Some((block, bytes)))
    }

    fn check_unchanged(&self) -> Result<()> {
        let (was, now) = (self.item, describe(&rustix::fs::fstat(&self.file).map_err(os_error)?)?);
        let summary = |Item { inode, identity }| (identity, inode.size, inode.attributes.modified);
        let is_same = summary(was) == summary(now)
            && (was.inode.origin == 0 || was.inode.origin == now.inode.origin);
        if is_same { Ok(()) } else { Err(changed()) }
    }
}

fn changed() -> Error {
    error!(Io, "it changed while it was being read")
}

impl Iterator for LocalBlocks {
    type Item = Result<(u64, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.next.take()?;
        self.read_from(block).transpose()
    }
}
