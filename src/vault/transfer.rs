//! Whole trees into a vault, out of it, and from one vault to another.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use caligo_files::{Export, Import, Imported, ListChange, LocalFiles, ROOT, View};
use caligo_host::Volume;
use caligo_report::{Context, Error, Result, fail, show_path, size};
use caligo_sync::BURST_BYTES;

use super::browse::view_of;
use super::session::{Route, Writer};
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
        let plan = writer.files.plan(&local, &import, None)?;
        let stored = if plan.changes_anything() {
            self.make_room(&writer, &plan)?;
            writer.files.import(writer.seat(), &local, &import, &plan)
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
        let own = self.home.folders().into_iter().chain([&*self.folder]);
        let import = Import {
            to: vault_path(&options.to)?,
            excludes: options.excludes.clone(),
            delete: options.delete,
            forbidden: own.flat_map(Path::metadata).map(|it| (it.dev(), it.ino())).collect(),
        };
        Ok((LocalFiles::new(&sources)?, import))
    }

    fn report(&self, imported: Imported, Committed { pending_bytes }: Committed) -> PutReport {
        let Imported { added, updated, removed, unchanged, bytes, problems, .. } = imported;
        for folder in &imported.skipped {
            self.notice(format!("skipped {folder}, which belongs to the vault itself"));
        }
        self.tell_of(&imported.conflicts);
        PutReport { added, updated, removed, unchanged, bytes, pending_bytes, problems }
    }

    fn make_room(&self, writer: &Writer, plan: &Imported) -> Result<()> {
        let space = writer.files.space()?;
        let mut capacity = space.capacity;
        // New slots would show the provider a write that the drip is meant to hide.
        if self.is_default && (writer.bursts() || self.is_unmoved_default()?) {
            let lacking = writer.files.shortfall(plan)?;
            // What is replaced takes room until the commit.
            let needed = (space.live + space.snapshots + plan.bytes).max(capacity + lacking);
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
                "{} do not fit this device's journal of {}; leave out `--queue`, run `caligo drip` meanwhile, or raise `--journal-limit`",
                size(bytes + pending),
                size(limit)
            ),
            _ => bytes.min(limit),
        };
        let present: u64 = self.store.list("")?.iter().map(|blob| blob.len).sum();
        let in_folder = bytes.min((2 * capacity).saturating_sub(present));
        let state = self.state_dir();
        let volume = |path: &Path| Volume::of(path).context(|| show_path(path));
        let (state_volume, folder_volume) = (volume(&state)?, volume(&self.folder)?);
        let shares = state_volume.device == folder_volume.device && writer.bursts();
        let needs = [
            (&state, state_volume, in_journal),
            (&self.folder, folder_volume, in_folder + if shares { in_journal } else { 0 }),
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
        if crate::home::resolved(destination)?.starts_with(&self.folder) {
            fail!(
                Invalid,
                "{} is inside the vault's folder, where the provider would read it",
                show_path(destination)
            );
        }
        let exported = self.reading(|files| {
            let view = view_of(files, options.snapshot.as_deref())?;
            files.export(&view, &path, destination, Export { force: options.force })
        })?;
        if exported.refused_xattrs > 0 {
            let refused = caligo_report::count(exported.refused_xattrs, "extended attribute");
            self.notice(format!("the destination would not take {refused}"));
        }
        Ok(GetReport { items: exported.items, bytes: exported.bytes, problems: exported.problems })
    }

    /// Gives `target` this vault's snapshots and files. After an interruption, it goes on.
    pub(crate) fn copy_into(&self, target: &Self, force: bool) -> Result<(PutReport, usize)> {
        if self.header.vault == target.header.vault {
            fail!(Invalid, "{} holds this very vault", show_path(&target.folder));
        }
        let writer = target.writer()?;
        self.reading(|files| {
            let (wanted, present) = (files.snapshots()?, writer.files.snapshots()?);
            let is_copied = |it: &caligo_files::SnapshotInfo| {
                present.iter().any(|own| (&own.name, own.created) == (&it.name, it.created))
            };
            let missing: Vec<_> = wanted.iter().filter(|it| !is_copied(it)).collect();
            if let Some(clash) =
                missing.iter().find(|it| present.iter().any(|own| own.name == it.name))
            {
                fail!(Exists, "the other vault has a different snapshot named \"{}\"", clash.name);
            }
            let holds_files = writer.files.view()?.inode(ROOT)?.size > 0;
            if holds_files && !force {
                fail!(
                    Exists,
                    "{} holds files; `--force` replaces them, or goes on with an earlier copy",
                    show_path(&target.folder)
                );
            }
            let (source, room) = (files.space()?, writer.files.space()?);
            if source.live + source.snapshots > room.capacity + room.capacity / 16 {
                fail!(
                    Full,
                    "{} holds {}, and this vault has {}; run `caligo grow` there",
                    show_path(&target.folder),
                    size(room.capacity),
                    size(source.live + source.snapshots)
                );
            }
            let mut total = Imported::default();
            let mut mirror = |view: View| {
                let done = writer
                    .files
                    .mirror(writer.seat(), &view)
                    .map_err(|error| view.explain(error))?;
                total.problems.extend(done.problems.iter().cloned());
                let problems = std::mem::take(&mut total.problems);
                total = Imported { bytes: total.bytes + done.bytes, problems, ..done };
                Ok(())
            };
            let copied = (missing.iter())
                .try_for_each(|snapshot| {
                    mirror(files.snapshot(&snapshot.name)?)?;
                    writer
                        .files
                        .begin(writer.seat())?
                        .add_snapshot(&snapshot.name, snapshot.created)
                })
                .and_then(|()| mirror(files.view()?));
            let ((), committed) = writer.conclude(copied)?;
            Ok((target.report(total, committed), missing.len()))
        })
    }
}
