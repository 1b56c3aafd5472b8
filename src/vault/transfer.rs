//! Whole trees into a vault, and out of it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use caligo_files::{Export, Import, Imported, ListChange, LocalFiles};
use caligo_host::Volume;
use caligo_report::{Context, Error, ErrorKind, Result, fail, show_path, size};
use caligo_sync::BURST_BYTES;

use super::browse::view_of;
use super::writer::{Route, Writer};
use super::{Committed, Vault, vault_path};

/// How [`Vault::put`] stores files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PutOptions {
    /// The folder in the vault that they go into. The usual is the top one.
    pub to: PathBuf,
    /// Globs of names or paths to leave out.
    pub excludes: Vec<String>,
    /// Whether to remove from the stored folders what their sources no longer have.
    pub delete: bool,
}

/// What [`Vault::put`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "some files may have been left out"]
pub struct PutReport {
    /// How many paths are new.
    pub added: u64,
    /// How many were changed.
    pub updated: u64,
    /// How many were removed.
    pub removed: u64,
    /// How many were left as they are.
    pub unchanged: u64,
    /// The length of the new and changed files.
    pub bytes: u64,
    /// What this device has still to publish.
    pub pending_bytes: u64,
    /// The files that were left out, each with the reason. All others are stored.
    pub problems: Vec<Error>,
}

/// How [`Vault::get`] writes files out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct GetOptions {
    /// The snapshot to read, in place of the present files.
    pub snapshot: Option<String>,
    /// Whether to replace files that are in the way.
    pub force: bool,
}

/// What [`Vault::get`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "some files may have been left out"]
pub struct GetReport {
    /// How many files, folders and links were written.
    pub items: u64,
    /// The length of the files.
    pub bytes: u64,
    /// What was left out, each with the reason. All else is whole.
    pub problems: Vec<Error>,
}

impl Vault {
    /// Stores files and folders of this device, each under its last name, in one commit.
    ///
    /// Only what changed is written. After an interruption, the same call goes on from there.
    pub fn put(&self, sources: &[impl AsRef<Path>], options: &PutOptions) -> Result<PutReport> {
        let (local, import) = self.prepare(sources, options)?;
        let writer = self.writer()?;
        let plan = writer.look(|files| {
            let plan = files.plan(&local, &import, None)?;
            match writer.route {
                _ if !plan.changes_anything() => Ok(plan),
                Route::Shared { .. } | Route::Split(_) => files.check_room(&plan).map(|()| plan),
                _ => self.make_room(&writer, &plan, 0).map(|()| plan),
            }
        })?;
        let stored = if plan.changes_anything() {
            let store = || writer.files.import(writer.seat(), &local, &import, &plan);
            match store() {
                // How much of a changed file is new shows only now.
                Err(error) if error.kind() == ErrorKind::Full && self.grows_for(&writer)? => {
                    self.make_room(&writer, &plan, plan.bytes).and_then(|()| store())
                }
                stored => stored,
            }
        } else {
            Ok(plan)
        };
        writer.conclude(stored).map(|(imported, committed)| self.report(imported, committed))
    }

    /// Tells `list` what [`put`](Self::put) would change, and changes nothing.
    pub(crate) fn rehearse_put(
        &self,
        sources: &[PathBuf],
        options: &PutOptions,
        list: ListChange,
    ) -> Result<PutReport> {
        let (local, import) = self.prepare(sources, options)?;
        self.reading(|files| {
            let plan = files.plan(&local, &import, Some(list))?;
            if !self.is_default {
                files.check_room(&plan)?;
            }
            Ok(self.report(plan, Committed::default()))
        })
    }

    fn prepare(
        &self,
        sources: &[impl AsRef<Path>],
        options: &PutOptions,
    ) -> Result<(LocalFiles, Import)> {
        let sources: Vec<_> = sources.iter().map(|source| source.as_ref().to_owned()).collect();
        let own = self.home.folders().into_iter().chain(self.local_folder());
        let import = Import {
            unreadable: Default::default(),
            to: vault_path(&options.to)?,
            excludes: options.excludes.clone(),
            delete: options.delete,
            forbidden: own.flat_map(Path::metadata).map(|it| (it.dev(), it.ino())).collect(),
        };
        Ok((LocalFiles::new(&sources)?, import))
    }

    pub(super) fn report(
        &self,
        imported: Imported,
        Committed { pending_bytes }: Committed,
    ) -> PutReport {
        let Imported { added, updated, removed, unchanged, bytes, problems, .. } = imported;
        for folder in &imported.skipped {
            self.notice(format!("skipped {folder}, which belongs to the vault itself"));
        }
        self.tell_of(&imported.conflicts);
        PutReport { added, updated, removed, unchanged, bytes, pending_bytes, problems }
    }

    /// New slots would show the provider a write that the drip is meant to hide.
    fn grows_for(&self, writer: &Writer) -> Result<bool> {
        Ok(self.is_default && (writer.bursts() || self.is_unmoved_default()?))
    }

    fn make_room(&self, writer: &Writer, plan: &Imported, written: u64) -> Result<()> {
        let space = writer.files.space()?;
        let mut capacity = space.capacity;
        if self.grows_for(writer)? {
            let lacking = writer.files.shortfall(plan)?;
            // What is replaced takes room until the commit.
            let needed = (space.live + space.snapshots + written).max(capacity + lacking);
            capacity *= needed.div_ceil(capacity).next_power_of_two();
        } else {
            writer.files.check_room(plan)?;
        }
        self.check_disks(
            writer,
            (plan.growth.max(0) as u64).saturating_sub(space.unfinished),
            capacity,
        )?;
        if capacity > space.capacity {
            writer.grow(capacity)?;
            self.notice(format!("the vault grows to {}", size(capacity)));
        }
        Ok(())
    }

    /// Refuses only what surely does not fit. A disk that fills later costs nothing but time.
    fn check_disks(&self, writer: &Writer, bytes: u64, capacity: u64) -> Result<()> {
        let (limit, pending) = (self.options.journal_limit, writer.records().usage()?.pending);
        let in_journal = match writer.route {
            Route::Own(..) if writer.bursts() => bytes.min(limit).min(BURST_BYTES),
            Route::Own(..) if bytes + pending > limit => fail!(
                Full,
                "{} do not fit this device's journal of {}; {}, run `caligo drip` meanwhile, or raise `--journal-limit`",
                size(bytes + pending),
                size(limit),
                if self.has_drip_failed() {
                    "run `caligo drip --catch-up` first"
                } else {
                    "leave out `--queue`"
                }
            ),
            _ => bytes.min(limit),
        };
        let present: u64 = self.store.list("")?.iter().map(|blob| blob.len).sum();
        let in_folder = bytes.min((2 * capacity).saturating_sub(present));
        let state = self.state_dir();
        let volume = |path: &Path| Volume::of(path).context(|| show_path(path));
        let (state_volume, folder_volume) = (volume(&state)?, volume(self.folder())?);
        let shares = state_volume.device == folder_volume.device && writer.bursts();
        let needs = [
            (&*state, state_volume, in_journal),
            (self.folder(), folder_volume, in_folder + if shares { in_journal } else { 0 }),
        ];
        match needs.into_iter().find(|(_, volume, needed)| volume.free_bytes < *needed) {
            Some((path, volume, needed)) => fail!(
                Full,
                "the disk of {} has {} free, and this needs {}",
                show_path(path),
                size(volume.free_bytes),
                size(needed)
            ),
            None => Ok(()),
        }
    }

    /// Makes `destination` a copy of `path`, durably. A file goes into a folder that exists.
    pub fn get(
        &self,
        path: impl AsRef<Path>,
        destination: impl AsRef<Path>,
        options: &GetOptions,
    ) -> Result<GetReport> {
        let (path, destination) = (vault_path(path)?, destination.as_ref());
        let resolved = crate::home::resolved(destination)?;
        if self.local_folder().is_some_and(|folder| resolved.starts_with(folder)) {
            fail!(
                Invalid,
                "{} is inside the vault's folder, where the provider would read it",
                show_path(destination)
            );
        }
        let forbidden =
            self.local_folder().and_then(|it| it.metadata().ok()).map(|it| (it.dev(), it.ino()));
        let exported = self.reading(|files| {
            let view = view_of(files, options.snapshot.as_deref())?;
            files.export(&view, &path, destination, Export { force: options.force, forbidden })
        })?;
        if exported.refused_xattrs > 0 {
            let refused = caligo_report::count(exported.refused_xattrs, "extended attribute");
            self.notice(format!("the destination would not take {refused}"));
        }
        Ok(GetReport { items: exported.items, bytes: exported.bytes, problems: exported.problems })
    }
}
