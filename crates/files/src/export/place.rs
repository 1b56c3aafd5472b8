//! Creating one file, link or folder on this device.

use std::fs::File;
use std::num::NonZero;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use caligo_crypto::unique_name;
use caligo_host::{DiskFile, map_in_parallel};
use caligo_report::{Error, ErrorKind, Result, error, fail};
use parking_lot::Mutex;
use rustix::fs::{
    self, AtFlags, FileType, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;

use super::Exported;
use crate::files::Host;
use crate::import::os_error;
use crate::item::{Attributes, Ino, Inode, Kind, ROOT, Time};
use crate::path::VaultPath;
use crate::view::View;

const PAGE: usize = 4096;
/// A large file is shared out among threads, and handed to the disk, in parts of this size.
const STRETCH_BYTES: u64 = 8 << 20;
const KEPT_STRETCHES: u64 = 16;
const OPEN_FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub struct Placer {
    pub view: View,
    pub host: Host,
    pub force: bool,
    pub forbidden: Option<(u64, u64)>,
    pub report: Mutex<Exported>,
}

/// An open folder. It gets its mode and times when the last of its entries is done.
pub struct Folder {
    fd: OwnedFd,
    pub path: VaultPath,
    finish: Option<(Arc<Placer>, Ino)>,
}

impl Drop for Folder {
    fn drop(&mut self) {
        if let Some((placer, ino)) = self.finish.take() {
            let finished = placer
                .view
                .inode(ino)
                .and_then(|inode| placer.set_attributes(self.fd.as_fd(), ino, inode));
            placer.note(finished, || self.path.clone());
        }
    }
}

impl Folder {
    /// One call for all files costs far less than one for each.
    pub fn sync_file_system(&self, destination: &Path) -> Result<()> {
        let folder = if destination.is_dir() {
            File::open(destination).ok().map(OwnedFd::from)
        } else {
            None
        };
        match folder.map_or_else(|| fs::openat(&self.fd, ".", OPEN_FOLDER, Mode::empty()), Ok) {
            Ok(fd) => fs::syncfs(fd).map_err(os_error),
            Err(_) => {
                fs::sync();
                Ok(())
            }
        }
    }
}

fn timestamps(attributes: Attributes) -> Timestamps {
    let timespec = |time: Time| Timespec { tv_sec: time.seconds, tv_nsec: time.nanos.into() };
    Timestamps {
        last_access: timespec(attributes.accessed),
        last_modification: timespec(attributes.modified),
    }
}

fn owner(attributes: Attributes) -> (Option<Uid>, Option<Gid>) {
    let valid = |id: u32| (id != u32::MAX).then_some(id);
    (valid(attributes.uid).map(Uid::from_raw), valid(attributes.gid).map(Gid::from_raw))
}

/// Set-id bits go only with the owner that they were meant for.
fn mode(inode: Inode, has_its_owner: bool) -> Mode {
    let kept = if has_its_owner || inode.kind == Kind::Dir { 0o7777 } else { 0o1777 };
    Mode::from_raw_mode((inode.attributes.mode & kept).into())
}

/// File systems such as FAT have no modes, and that is no reason to fail.
fn unless_unsupported(result: rustix::io::Result<()>) -> Result<()> {
    match result {
        Err(Errno::PERM | Errno::NOTSUP | Errno::NOSYS) => Ok(()),
        result => result.map_err(os_error),
    }
}

impl Placer {
    pub fn note(&self, outcome: Result<()>, path: impl FnOnce() -> VaultPath) {
        if let Err(cause) = outcome.map_err(|error| self.view.explain(error)) {
            self.report
                .lock()
                .problems
                .push(Error::new(cause.kind(), format!("{}: {cause}", path())));
        }
    }

    pub fn must_stop(&self) -> bool {
        self.host.progress.should_stop()
            || self.report.lock().problems.last().is_some_and(|it| it.kind() == ErrorKind::Full)
    }

    /// The folder that holds `destination`, made if need be, and the name in it.
    pub fn open_parent(&self, destination: &Path) -> Result<(Folder, Vec<u8>)> {
        let destination = std::path::absolute(destination)?;
        let (parent, name) = destination
            .parent()
            .zip(destination.file_name())
            .unwrap_or((&destination, ".".as_ref()));
        std::fs::create_dir_all(parent)?;
        let fd =
            fs::open(parent, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
                .map_err(os_error)?;
        Ok((Folder { fd, path: VaultPath::default(), finish: None }, name.as_bytes().to_vec()))
    }

    /// Makes a folder, or goes into the one that is there. One that has entries keeps its mode
    /// and times, unless replacing was asked for.
    pub fn make_folder(
        self: &Arc<Self>,
        parent: &Folder,
        name: &[u8],
        ino: Ino,
        path: VaultPath,
    ) -> Result<Arc<Folder>> {
        let (make, open) = (
            || fs::mkdirat(&parent.fd, name, Mode::RWXU),
            || fs::openat(&parent.fd, name, OPEN_FOLDER, Mode::empty()),
        );
        let (fd, is_new) = match make()
            .map(|()| true)
            .or_else(|it| if it == Errno::EXIST { Ok(false) } else { Err(it) })
        {
            Ok(is_new) => match open() {
                Err(Errno::NOTDIR | Errno::LOOP) if self.force => (
                    fs::unlinkat(&parent.fd, name, AtFlags::empty())
                        .and_then(|()| make())
                        .and_then(|()| open()),
                    true,
                ),
                fd => (fd, is_new),
            },
            Err(errno) => (Err(errno), false),
        };
        let fd = fd.map_err(os_error)?;
        if !is_new && fs::fstat(&fd).is_ok_and(|it| Some((it.st_dev, it.st_ino)) == self.forbidden)
        {
            fail!(
                Invalid,
                "the vault's own folder is there, and the provider would read what went into it"
            );
        }
        let is_empty = || fs::Dir::read_from(&fd).is_ok_and(|mut entries| entries.nth(2).is_none());
        let is_ours = is_new || (ino != ROOT && (self.force || is_empty()));
        if is_ours && !is_new {
            let _ = fs::fchmod(&fd, Mode::RWXU);
        }
        self.report.lock().items += 1;
        Ok(Arc::new(Folder { fd, path, finish: is_ours.then(|| (self.clone(), ino)) }))
    }

    /// Writes anything but a folder.
    pub fn write(&self, folder: &Folder, name: &[u8], ino: Ino, inode: Inode) -> Result<()> {
        self.under_draft_name(folder, name, |draft| match inode.kind {
            Kind::File => self.write_file(folder, draft, ino, inode),
            _ => self.write_special(folder, draft, ino, inode),
        })?;
        self.report.lock().bytes += if inode.kind == Kind::File { inode.size } else { 0 };
        Ok(())
    }

    /// Makes another name for the file that was written at `first`, below `top`.
    pub fn link(
        &self,
        top: &Folder,
        first: &VaultPath,
        folder: &Folder,
        name: &[u8],
    ) -> Result<()> {
        let (first_name, folders) =
            first.names()[top.path.names().len()..].split_last().expect("a file has a name");
        let mut fd = top.fd.try_clone()?;
        for next in folders {
            fd = fs::openat(&fd, &next[..], OPEN_FOLDER | OFlags::PATH, Mode::empty())
                .map_err(os_error)?;
        }
        self.under_draft_name(folder, name, |draft| {
            fs::linkat(&fd, &first_name[..], &folder.fd, draft, AtFlags::empty()).map_err(os_error)
        })
    }

    fn under_draft_name(
        &self,
        folder: &Folder,
        name: &[u8],
        create: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let draft = format!(".caligo-{}.part", unique_name());
        let placed = create(&draft).and_then(|()| self.rename(&folder.fd, &draft, name));
        match placed {
            Ok(()) => self.report.lock().items += 1,
            Err(_) => _ = fs::unlinkat(&folder.fd, &draft, AtFlags::empty()),
        }
        placed
    }

    fn rename(&self, fd: &OwnedFd, draft: &str, name: &[u8]) -> Result<()> {
        let replace = || fs::renameat(fd, draft, fd, name);
        let renamed = match fs::renameat_with(fd, draft, fd, name, RenameFlags::NOREPLACE) {
            // Network file systems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS) => fs::statat(fd, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or_else(|_| replace(), |_| Err(Errno::EXIST)),
            renamed => renamed,
        };
        match renamed {
            Err(Errno::EXIST) if self.force => match replace() {
                Err(Errno::ISDIR) => (fs::unlinkat(fd, name, AtFlags::REMOVEDIR)
                    .and_then(|()| replace()))
                .map_err(|_| error!(IsADirectory, "a folder that is not empty is in the way")),
                replaced => replaced.map_err(os_error),
            },
            Err(Errno::EXIST) => {
                fail!(Exists, "something of that name is in the way; `--force` replaces it")
            }
            renamed => renamed.map_err(os_error),
        }
    }

    fn write_file(&self, folder: &Folder, name: &str, ino: Ino, inode: Inode) -> Result<()> {
        let open = |name, flags| {
            fs::openat(
                &folder.fd,
                name,
                flags | OFlags::WRONLY | OFlags::CLOEXEC,
                Mode::RUSR | Mode::WUSR,
            )
        };
        // A file that takes a while has no name meanwhile, so that a crash leaves none of it behind.
        let can_be_nameless =
            inode.stored > STRETCH_BYTES / 8 && Path::new("/proc/self/fd").exists();
        let nameless = can_be_nameless.then(|| open(".", OFlags::TMPFILE).ok()).flatten();
        let is_nameless = nameless.is_some();
        let file = File::from(
            nameless
                .map_or_else(|| open(name, OFlags::CREATE | OFlags::EXCL), Ok)
                .map_err(os_error)?,
        );
        let has_holes = inode.stored + (PAGE as u64) <= inode.size;
        let stretch = if has_holes { inode.size } else { STRETCH_BYTES };
        let starts: Vec<_> = (0..inode.size).step_by(stretch as usize).collect();
        let ends = map_in_parallel(self.host.threads, &starts, |start| {
            self.write_range(&file, ino, *start..inode.size.min(start + stretch), has_holes)
        })?;
        if ends.into_iter().max().unwrap_or(0) < inode.size {
            file.truncate(inode.size)?;
        }
        if is_nameless {
            let by_handle = format!("/proc/self/fd/{}", file.as_raw_fd());
            fs::linkat(fs::CWD, by_handle, &folder.fd, name, AtFlags::SYMLINK_FOLLOW)
                .map_err(os_error)?;
        }
        self.set_attributes(file.as_fd(), ino, inode)
    }

    /// Returns where the last bytes that it wrote end.
    fn write_range(
        &self,
        file: &File,
        ino: Ino,
        range: Range<u64>,
        has_holes: bool,
    ) -> Result<u64> {
        let (mut end, mut written_back) = (0, range.start);
        self.view.read(ino, range, |offset, bytes| {
            if self.host.progress.should_stop() {
                fail!(Interrupted, "stopped; the files that were written are whole");
            }
            let part_len = if has_holes { PAGE } else { bytes.len() };
            let parts = (offset..).step_by(part_len).zip(bytes.chunks(part_len));
            for (offset, part) in parts.filter(|(_, part)| *part != [0; PAGE]) {
                file.write_at(offset, part)?;
                end = offset + part.len() as u64;
            }
            if end >= written_back + STRETCH_BYTES {
                // On this advice Linux starts writing the new pages, so the disk works while we do,
                // and frees the written ones, so a large file does not push all else from the cache.
                let start = written_back.saturating_sub(KEPT_STRETCHES * STRETCH_BYTES);
                let _ = fs::fadvise(file, start, NonZero::new(end - start), fs::Advice::DontNeed);
                written_back = end;
            }
            self.host.progress.advance(bytes.len() as u64);
            Ok(())
        })?;
        Ok(end)
    }

    fn set_attributes(&self, fd: BorrowedFd, ino: Ino, inode: Inode) -> Result<()> {
        let (uid, gid) = owner(inode.attributes);
        // Only root may give files away. Changing the owner clears capabilities, so it comes first.
        let has_its_owner = fs::fchown(fd, uid, gid).is_ok();
        self.set_xattrs(ino, |name, value| fs::fsetxattr(fd, name, value, XattrFlags::empty()))?;
        unless_unsupported(fs::fchmod(fd, mode(inode, has_its_owner)))?;
        unless_unsupported(fs::futimens(fd, &timestamps(inode.attributes)))
    }

    fn set_xattrs(
        &self,
        ino: Ino,
        set: impl Fn(&[u8], &[u8]) -> rustix::io::Result<()>,
    ) -> Result<()> {
        let refused =
            self.view.xattrs(ino)?.iter().filter(|(name, value)| set(name, value).is_err()).count();
        self.report.lock().refused_xattrs += refused as u64;
        Ok(())
    }

    fn write_special(&self, folder: &Folder, name: &str, ino: Ino, inode: Inode) -> Result<()> {
        let (fd, no_follow) = (&folder.fd, AtFlags::SYMLINK_NOFOLLOW);
        let node = |kind| fs::mknodat(fd, name, kind, Mode::RUSR | Mode::WUSR, inode.device);
        match inode.kind {
            Kind::Symlink => fs::symlinkat(self.view.target(ino)?, fd, name),
            Kind::Fifo => node(FileType::Fifo),
            Kind::Socket => node(FileType::Socket),
            Kind::CharDevice => node(FileType::CharacterDevice),
            Kind::BlockDevice => node(FileType::BlockDevice),
            Kind::File | Kind::Dir => return Err(crate::shelf::malformed()),
        }
        .map_err(os_error)?;
        let (uid, gid) = owner(inode.attributes);
        let has_its_owner = fs::chownat(fd, name, uid, gid, no_follow).is_ok();
        let by_handle = format!("/proc/self/fd/{}/{name}", fd.as_raw_fd());
        self.set_xattrs(ino, |name, value| {
            fs::lsetxattr(&by_handle, name, value, XattrFlags::empty())
        })?;
        if inode.kind != Kind::Symlink {
            unless_unsupported(fs::chmodat(
                fd,
                name,
                mode(inode, has_its_owner),
                AtFlags::empty(),
            ))?;
        }
        unless_unsupported(fs::utimensat(fd, name, &timestamps(inode.attributes), no_follow))
    }
}
