//! Verifying and repairing a vault.

use caligo_files::{Damage, TreeReport, VaultPath};
use caligo_records::{Finding, Records, Upkeep};
use caligo_report::{Error, ErrorKind, Result};

use caligo_sync::Pace;

use super::session::Reader;
use super::writer::Route;
use super::{Committed, Vault};
use crate::header::{Copies, Mode};

/// How often a check starts over because a writer changed the tree under it.
const MAX_ATTEMPTS: usize = 3;

/// Something that a check found.
pub struct Problem {
    pub error: Error,
    /// The file or folder that it costs.
    pub path: Option<VaultPath>,
    pub snapshot: Option<String>,
    /// A file in the folder from which a repair can mend it.
    pub good_copy: Option<String>,
}

pub struct CheckReport {
    pub problems: Vec<Problem>,
    /// How many files, folders and links were read.
    pub items: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Repair {
    pub from_copies: bool,
    pub accept_loss: bool,
    pub accept_rollback: bool,
}

#[derive(Default)]
pub struct Repaired {
    pub steps: Vec<String>,
    pub lost: Vec<Problem>,
    pub committed: Committed,
}

impl Repaired {
    pub(super) fn add_tree(&mut self, TreeReport { damage, problems, .. }: TreeReport) {
        self.steps.extend(problems.iter().map(|problem| format!("mended: {problem}")));
        self.lost.extend(damage.into_iter().map(Problem::from));
    }
}

/// Whether the same work may succeed later, so that nothing should be given up for it.
fn may_pass(error: &Error) -> bool {
    use ErrorKind::{Full, Interrupted, Io, NotNow};
    matches!(error.kind(), Io | Full | NotNow | Interrupted)
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self { error, path: None, snapshot: None, good_copy: None }
    }
}

impl From<Damage> for Problem {
    fn from(Damage { snapshot, path, error }: Damage) -> Self {
        Self { path: Some(path), snapshot, ..error.into() }
    }
}

impl Vault {
    /// Reads and verifies every byte, and changes nothing.
    pub(crate) fn check(&self) -> Result<CheckReport> {
        self.check_unpaced()?;
        match self.header.mode {
            Mode::Remote(settings) => return self.check_remote(settings),
            Mode::Split(settings) => return self.check_split(settings),
            Mode::Cluster(settings) => return self.check_cluster(settings),
            Mode::Sync(_) => {}
        }
        let Reader { engine, files } = self.quiet_reader()?;
        let (findings, mut tree) = (engine.check()?, files.check());
        for _ in 1..MAX_ATTEMPTS {
            if tree.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotNow) {
                tree = engine.refresh().and_then(|()| files.check());
            }
        }
        self.check_report(findings, tree)
    }

    pub(super) fn check_report(
        &self,
        findings: Vec<Finding>,
        tree: Result<TreeReport>,
    ) -> Result<CheckReport> {
        let flaws = Copies::read(&*self.store)?.flaws(&self.header, &self.master);
        let mut problems: Vec<Problem> = flaws.into_iter().map(Problem::from).collect();
        problems.extend(
            findings
                .into_iter()
                .map(|Finding { problem, good_copy }| Problem { good_copy, ..problem.into() }),
        );
        let TreeReport { damage, problems: general, inodes } = match tree {
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Io) => {
                return Err(error);
            }
            Err(error) if problems.iter().any(|known| known.error == error) => {
                TreeReport::default()
            }
            Err(error) => TreeReport { problems: vec![error], ..TreeReport::default() },
            Ok(report) => report,
        };
        problems.extend(
            general.into_iter().map(Problem::from).chain(damage.into_iter().map(Problem::from)),
        );
        Ok(CheckReport { problems, items: inodes })
    }

    pub(super) fn restore_header(&self) -> Result<Vec<String>> {
        if self.header.number == 0 {
            return Ok(Vec::new());
        }
        let written =
            Copies::read(&*self.store)?.settle(&*self.store, &self.header, &self.master)?;
        Ok(written.iter().map(|name| format!("restored {name}")).collect())
    }

    pub(crate) fn repair(&self, repair: Repair) -> Result<Repaired> {
        self.check_unpaced()?;
        match self.header.mode {
            Mode::Remote(settings) => return self.repair_remote(settings, repair),
            Mode::Split(settings) => return self.repair_split(settings, repair),
            Mode::Cluster(settings) => return self.repair_cluster(settings, repair),
            Mode::Sync(_) => {}
        }
        let (writer, mut done) = (self.claim()?, Repaired::default());
        let engine = writer.alone("a repair")?;
        // A provider must not be able to draw queued changes out in a burst, by causing a repair.
        if engine.usage()?.pending > 0 || self.has_mount_log() {
            engine.set_pace(Pace::Queue);
        }
        if repair.accept_rollback {
            done.steps.extend(engine.accept_rollback()?);
        }
        done.steps.extend(self.restore_header()?);
        if repair.from_copies {
            done.steps.extend(engine.restore_copies()?);
        }
        if repair.accept_loss {
            done.steps.extend(engine.write_off_damage()?);
            if let Route::Own(engine, _) = &writer.route
                && let Err(error) = self.recover_mount(engine, &writer.files)
            {
                if may_pass(&error) {
                    return Err(error);
                }
                self.discard_mount_log()?;
                done.steps.push(format!("gave up {error}"));
            }
            if !writer.files.check()?.is_clean() {
                done.add_tree(writer.files.repair(writer.seat())?);
            }
            writer.files.drop_unfinished(writer.seat())?;
        }
        if engine.check_writable().is_ok() {
            done.committed = writer.conclude(Ok(()))?.1;
        }
        Ok(done)
    }
}
