//! Storing files. One pass finds what changed and whether it fits, and a second stores it.

mod filter;
mod local;
mod mirror;
mod source;
mod store;
mod vault;

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use caligo_crypto::Digest;
use caligo_report::{Error, ErrorKind, Result, Stage, fail, size};

use crate::draft::{Conflict, Writers};
use crate::files::Files;
use crate::item::{BYTES_PER_NAME, ROOT};
use crate::path::VaultPath;
use crate::shelf::encode;
use crate::view::View;
pub use local::LocalFiles;
pub(crate) use local::os_error;
use mirror::{Mirror, Target};
use source::{Source, Start};
use store::Storing;

/// Lets an empty vault take a file of exactly its capacity.
const ALLOWANCE: u64 = 4096;

/// How to store files.
#[derive(Clone, Debug, Default)]
pub struct Import {
    /// The folder in the vault that they go into.
    pub to: VaultPath,
    /// Globs of names or paths to leave out. They are not deleted from the vault either.
    pub excludes: Vec<String>,
    /// Whether to remove from the stored folders what their sources no longer have.
    pub delete: bool,
    /// What becomes of a source that cannot be read.
    pub unreadable: Unreadable,
    /// The device and inode numbers of folders to leave out, such as the vault's own.
    pub forbidden: Vec<(u64, u64)>,
}

/// What storing does about a source that cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unreadable {
    /// It is reported, and its older version stays.
    #[default]
    KeepOlder,
    /// Up to so many that are damaged are reported, and their older versions go. Else nothing is committed.
    DropDamaged(u64),
    /// Nothing is committed.
    Fail,
}

/// What storing does to one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// It is new.
    Add,
    /// Its content or attributes differ.
    Update,
    /// It goes, with all that it holds.
    Remove,
}

/// Is told of each change that a plan finds.
pub type ListChange<'a> = &'a mut dyn FnMut(Change, &VaultPath);

/// What was stored, or would be.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    /// How many paths are new.
    pub added: u64,
    /// How many were changed.
    pub updated: u64,
    /// How many were removed.
    pub removed: u64,
    /// How many were left as they are.
    pub unchanged: u64,
    /// The length of the new and changed files, without their holes.
    pub bytes: u64,
    /// How much more of the vault's capacity they take.
    pub growth: i64,
    /// The files that were left out because they could not be read, each with the reason.
    pub problems: Vec<Error>,
    /// The forbidden folders that were left out.
    pub skipped: Vec<String>,
    /// Where another writer changed the same things.
    pub conflicts: Vec<Conflict>,
}

impl Imported {
    /// Whether the vault is, or would be, any different.
    pub fn changes_anything(&self) -> bool {
        self.added + self.updated + self.removed > 0
    }
}

impl Files {
    /// Finds what storing would change, and changes nothing. Without `list`, it reads no file once
    /// it knows of any change, so it may take a file for changed that is not.
    pub fn plan(
        &self,
        local: &LocalFiles,
        import: &Import,
        list: Option<ListChange>,
    ) -> Result<Imported> {
        self.plan_from(local, &local.starts, import, list)
    }

    fn plan_from<S: Source>(
        &self,
        source: &S,
        starts: &[Start<S::Dir>],
        import: &Import,
        list: Option<ListChange>,
    ) -> Result<Imported> {
        self.host.progress.begin(Stage::Scanning, None);
        let root = self.root()?;
        let (view, newest) = (self.view_of(&root), root.ledger.snapshots(&self.shelf)?.items.pop());
        let target = Target::Plan {
            view: view.clone(),
            newest: newest.as_ref(),
            list: list.map(|list| list as _),
        };
        Mirror::new(self, source, import, target)?.run(starts).map_err(|error| view.explain(error))
    }

    /// The capacity that the vault lacks for `plan`.
    pub fn shortfall(&self, plan: &Imported) -> Result<u64> {
        let (limits, used) = (self.shelf.records.limits(), self.root()?.ledger.totals.used());
        if plan.growth <= 0 && plan.added == 0 {
            return Ok(0);
        }
        let with_data = used.saturating_add_signed(plan.growth);
        let with_names = with_data + plan.added * BYTES_PER_NAME * u64::from(limits.vital_copies);
        let lacks_for_data =
            if plan.growth > 0 { with_data.saturating_sub(limits.capacity + ALLOWANCE) } else { 0 };
        Ok(lacks_for_data.max(with_names.saturating_sub(limits.capacity + limits.headroom / 4)))
    }

    /// Fails unless the vault has room for `plan`.
    pub fn check_room(&self, plan: &Imported) -> Result<()> {
        let lacking = self.shortfall(plan)?;
        if lacking > 0 {
            let capacity = self.shelf.records.limits().capacity;
            fail!(
                Full,
                "the vault is too full: this needs {} more than its {} leave; remove something, or run `caligo grow`",
                size(lacking + ALLOWANCE),
                size(capacity),
            );
        }
        Ok(())
    }

    /// Stores the files in one commit. After an interruption, the same call goes on from there.
    pub fn import(
        &self,
        writers: Arc<dyn Writers>,
        local: &LocalFiles,
        import: &Import,
        plan: &Imported,
    ) -> Result<Imported> {
        let starts = local
            .starts
            .iter()
            .map(|it| (it.dir.path.as_os_str().as_bytes(), &it.name, &it.stored_as));
        let job = encode(&(
            starts.collect::<Vec<_>>(),
            import.to.names(),
            &import.excludes,
            import.delete,
        ));
        self.import_from(writers, local, &local.starts, import, self.shelf.hash(&job), plan)
    }

    /// Makes this tree a copy of another vault's, in one commit.
    pub fn mirror(
        &self,
        writers: Arc<dyn Writers>,
        source: &View,
        unreadable: Unreadable,
    ) -> Result<Imported> {
        let starts =
            [Start { dir: (ROOT, VaultPath::default()), name: b".".to_vec(), stored_as: None }];
        let import = Import { delete: true, unreadable, ..Import::default() };
        let plan = self.plan_from(source, &starts, &import, None)?;
        if !plan.changes_anything() && plan.problems.is_empty() {
            return Ok(plan);
        }
        self.check_room(&plan)?;
        self.import_from(writers, source, &starts, &import, source.shelf.hash(b"copy"), &plan)
    }

    fn import_from<S: Source>(
        &self,
        writers: Arc<dyn Writers>,
        source: &S,
        starts: &[Start<S::Dir>],
        import: &Import,
        job: Digest,
        plan: &Imported,
    ) -> Result<Imported> {
        let (draft, unfinished) = self.resume(writers.clone(), Some(job))?;
        if draft.written_bytes() > 0 {
            self.host.progress.notice(&format!(
                "going on from the {} stored before",
                size(draft.written_bytes())
            ));
        }
        self.host.progress.begin(Stage::Storing, Some(plan.bytes));
        let mut storing = Storing::new(draft, job, unfinished)?;
        let stored = Mirror::new(self, source, import, Target::Store(&mut storing))?.run(starts);
        match stored {
            Ok(imported) => Ok(Imported { conflicts: storing.finish()?, ..imported }),
            Err(_) if storing.must_start_over => {
                self.host.progress.notice(
                    "a file that was stored before has been removed since, so this starts over",
                );
                storing.draft.close()?;
                self.import_from(writers, source, starts, import, job, plan)
            }
            // What filled the vault, or cannot be read, is not worth keeping.
            Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::Damaged) => {
                Err(storing.draft.explain(error))
            }
            Err(error) => {
                storing.draft.suspend();
                Err(error)
            }
        }
    }
}
