//! Checking, repairing and taking over a split vault.

use caligo_files::TreeReport;
use caligo_records::{Finding, Takeover, Upkeep};
use caligo_report::{ErrorKind, Result, is_damage};
use caligo_split::Settings;

use super::Vault;
use crate::vault::check::{CheckReport, Repair, Repaired};

impl Vault {
    pub(in crate::vault) fn check_split(&self, settings: Settings) -> Result<CheckReport> {
        let turn = self.turn(settings)?;
        let findings = match turn.alone("a check")?.check() {
            Err(problem) if is_damage(&problem) => {
                vec![Finding { problem, good_copy: None }]
            }
            findings => findings?,
        };
        if !findings.is_empty() {
            // Accesses would stop at the damage.
            return self.check_report(findings, Ok(TreeReport::default()));
        }
        let tree = self.files(turn.records.clone()).check();
        self.check_report(findings, tree.and_then(|report| turn.end().map(|()| report)))
    }

    pub(in crate::vault) fn repair_split(
        &self,
        settings: Settings,
        repair: Repair,
    ) -> Result<Repaired> {
        let turn = self.turn(settings)?;
        let (engine, mut done) = (
            turn.alone("a repair")?,
            Repaired { steps: self.restore_header()?, ..Repaired::default() },
        );
        if repair.accept_rollback {
            done.steps.extend(engine.accept_rollback()?);
        }
        if repair.from_copies {
            done.steps.extend(engine.restore_copies()?);
        }
        if repair.accept_loss {
            done.steps.extend(engine.write_off_damage()?);
            let files = self.files(turn.records.clone());
            if !files.check()?.is_clean() {
                done.add_tree(files.repair(turn.seat.clone())?);
            }
            files.drop_unfinished(turn.seat.clone())?;
        }
        // The check that follows tells of the damage.
        if engine.has_failed() { Ok(done) } else { turn.end().map(|()| done) }
    }

    /// `None` if this device can go on as it is.
    pub(in crate::vault) fn take_over_split(
        &self,
        settings: Settings,
        how: Takeover,
    ) -> Result<Option<Vec<String>>> {
        let turn = self.turn(settings)?;
        let losses = turn.alone("a takeover")?.takeover(how)?;
        if how == Takeover::KeepNewest && !losses.is_empty() {
            match self.files(turn.records.clone()).drop_unfinished(turn.seat.clone()) {
                // That keeps writers out too, until a repair does it.
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                outcome => outcome?,
            }
        }
        turn.end().map(|()| Some(losses).filter(|it| !it.is_empty()))
    }
}
