//! Writing files out of the vault.
//!
//! Every step goes through an open folder and a single checked name, and follows no symlink, so
//! nothing lands outside the destination. A file gets its name only once it is whole.

mod place;

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use caligo_host::Volume;
use caligo_report::{Context, Error, ErrorKind, Result, Stage, error, fail, show_path, size};
use parking_lot::Mutex;

use crate::files::{Files, Host};
use crate::item::{Entry, Ino, Inode, Kind};
use crate::path::{VaultPath, check_name};
use crate::view::View;
use place::{Folder, Placer};

/// Files go to a worker a few at a time, and one folder's to one worker, which spares its lock.
const FILES_PER_JOB: usize = 64;
const BYTES_PER_JOB: u64 = 4 << 20;

/// How to write files out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Export {
    /// Whether to replace what is in the way.
    pub force: bool,
    /// The device and inode numbers of a folder that nothing may go into.
    pub forbidden: Option<(u64, u64)>,
}

/// What was written out.
#[derive(Clone, Debug, Default)]
pub struct Exported {
    /// How many files, folders and links.
    pub items: u64,
    /// The length of the files.
    pub bytes: u64,
    /// What was left out, each with its path and the reason.
    pub problems: Vec<Error>,
    /// How many extended attributes the destination would not take.
    pub refused_xattrs: u64,
}

struct Job {
    folder: Arc<Folder>,
    files: Vec<(Vec<u8>, Ino, Inode)>,
}

impl Files {
    /// Makes `destination` a copy of `path`, durably. A file goes into a folder that exists.
    pub fn export(
        &self,
        view: &View,
        path: &VaultPath,
        destination: &Path,
        export: Export,
    ) -> Result<Exported> {
        let top = view.resolve(path).map_err(|error| view.explain(error))?;
        let destination = match path.split() {
            Some((_, name))
                if top.kind != Kind::Dir
                    && (destination.is_dir()
                        || destination.as_os_str().as_bytes().ends_with(b"/")) =>
            {
                check_name(name).map(|()| destination.join(std::ffi::OsStr::from_bytes(name)))?
            }
            _ if top.kind == Kind::Dir && destination.is_dir() => destination.canonicalize()?,
            _ => destination.to_owned(),
        };
        let bytes = survey(view, top, path, &destination, export)?;
        let free = Volume::of(&destination).context(|| show_path(&destination))?.free_bytes;
        if bytes > free && !export.force {
            fail!(
                Full,
                "{} has {} free, and this needs {}",
                show_path(&destination),
                size(free),
                size(bytes)
            );
        }
        self.host.progress.begin(Stage::Restoring, Some(bytes));

        let placer = Arc::new(Placer {
            view: view.clone(),
            host: self.host.clone(),
            force: export.force,
            forbidden: export.forbidden,
            report: Mutex::default(),
        });
        let (parent, name) =
            placer.open_parent(&destination).context(|| show_path(&destination))?;
        if top.kind == Kind::Dir {
            let folder = placer
                .make_folder(&parent, &name, top.ino, path.clone())
                .context(|| show_path(&destination))?;
            write_tree(&placer, &self.host, folder, top.ino)?;
        } else {
            let written =
                view.inode(top.ino).and_then(|inode| placer.write(&parent, &name, top.ino, inode));
            written.map_err(|error| view.explain(error)).context(|| path)?;
        }
        parent.sync_file_system(&destination).context(|| show_path(&destination))?;
        let mut report = std::mem::take(&mut *placer.report.lock());
        report.problems.sort_by_key(Error::to_string);
        match report
            .problems
            .iter()
            .find(|it| matches!(it.kind(), ErrorKind::Interrupted | ErrorKind::Full))
        {
            Some(fatal) => Err(fatal.clone()),
            None => Ok(report),
        }
    }
}

/// Returns the bytes to write, and fails before anything is written if something is in the way.
fn survey(
    view: &View,
    top: Entry,
    path: &VaultPath,
    destination: &Path,
    export: Export,
) -> Result<u64> {
    let is_shared_folder = |local: &Path, kind: Kind| match local.symlink_metadata() {
        Ok(there) if there.is_dir() && kind == Kind::Dir => Ok(true),
        Ok(_) if !export.force => {
            Err(error!(Exists, "{} already exists; `--force` replaces it", show_path(local)))
        }
        _ => Ok(false),
    };
    let stored = |ino| view.inode(ino).map_or(0, |inode| inode.stored);
    let mut shared: Vec<PathBuf> =
        Vec::from_iter(is_shared_folder(destination, top.kind)?.then(|| destination.to_owned()));
    let mut bytes = stored(top.ino);
    for visit in
        (top.kind == Kind::Dir).then(|| view.walk(top.ino, path)).into_iter().flatten().flatten()
    {
        bytes += stored(visit.entry.ino);
        shared.truncate(visit.depth);
        if shared.len() == visit.depth && check_name(&visit.name).is_ok() {
            let local = shared[visit.depth - 1].join(std::ffi::OsStr::from_bytes(&visit.name));
            shared.extend(is_shared_folder(&local, visit.entry.kind)?.then_some(local));
        }
    }
    Ok(bytes)
}

fn write_tree(placer: &Arc<Placer>, host: &Host, top: Arc<Folder>, ino: Ino) -> Result<()> {
    let (jobs, queue) = sync_channel(host.threads * 4);
    let queue = Mutex::new(queue);
    std::thread::scope(|scope| {
        for _ in 0..host.threads {
            scope.spawn(|| work(placer, &queue));
        }
        Walker {
            placer,
            open: vec![Job { folder: top, files: Vec::new() }],
            first_names: HashMap::new(),
        }
        .run(ino, move |job| jobs.send(job).expect("the workers outlive the walk"))
    })
}

fn work(placer: &Placer, queue: &Mutex<Receiver<Job>>) {
    loop {
        let Ok(Job { folder, files }) = queue.lock().recv() else { return };
        for (name, ino, inode) in files.iter().take_while(|_| !placer.must_stop()) {
            placer.note(placer.write(&folder, name, *ino, *inode), || folder.path.join(name));
        }
    }
}

struct Walker<'a> {
    placer: &'a Arc<Placer>,
    /// The folders from the top down, each with the files that are not handed out yet.
    open: Vec<Job>,
    /// Where each file with several names was written first.
    first_names: HashMap<Ino, VaultPath>,
}

impl Walker<'_> {
    fn run(mut self, top: Ino, hand_out: impl Fn(Job)) -> Result<()> {
        let placer = self.placer;
        let mut walk = placer.view.walk(top, &self.open[0].folder.path);
        while let Some(visit) = walk.next().filter(|_| !placer.must_stop()) {
            let outcome = visit.and_then(|visit| {
                self.open.drain(visit.depth..).for_each(&hand_out);
                check_name(&visit.name)?;
                self.visit(visit.name, visit.entry, walk.path(), &hand_out)
            });
            if outcome.is_err() {
                walk.skip_folder();
            }
            placer.note(outcome, || walk.path().clone());
        }
        self.open.into_iter().for_each(hand_out);
        if placer.host.progress.should_stop() {
            fail!(Interrupted, "stopped; the files that were written are whole");
        }
        Ok(())
    }

    fn visit(
        &mut self,
        name: Vec<u8>,
        Entry { ino, kind }: Entry,
        path: &VaultPath,
        hand_out: &impl Fn(Job),
    ) -> Result<()> {
        let top = self.open[0].folder.clone();
        let Job { folder, files } = self.open.last_mut().expect("the top stays open");
        if kind == Kind::Dir {
            let folder = self.placer.make_folder(folder, &name, ino, path.clone())?;
            self.open.push(Job { folder, files: Vec::new() });
            return Ok(());
        }
        let inode = self.placer.view.inode(ino)?;
        if inode.names > 1 {
            // Where a link cannot be made, a copy serves.
            let is_linked = self
                .first_names
                .get(&ino)
                .is_some_and(|first| self.placer.link(&top, first, folder, &name).is_ok());
            if !is_linked {
                self.placer.write(folder, &name, ino, inode)?;
                self.first_names.insert(ino, path.clone());
            }
            return Ok(());
        }
        files.push((name, ino, inode));
        if files.len() >= FILES_PER_JOB
            || files.iter().map(|(_, _, inode)| inode.stored).sum::<u64>() >= BYTES_PER_JOB
        {
            hand_out(Job { folder: folder.clone(), files: std::mem::take(files) });
        }
        Ok(())
    }
}
