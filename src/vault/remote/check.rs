//! Checking and repairing a remote vault. Both read it whole, which costs far less than an access
//! to each block.

use std::sync::Arc;

use caligo_files::Files;
use caligo_host::{Disk, RealDisk, Volume};
use caligo_records::Upkeep;
use caligo_remote::{RemoteEngine, Settings, Survey};
use caligo_report::{Result, fail};

use super::Vault;
use crate::vault::check::{CheckReport, Repair, Repaired};

/// Left free on the disk that takes a copy of the vault.
const DISK_RESERVE: u64 = 256 << 20;

impl Vault {
    /// Runs `work` on a client that does not need the log to be whole.
    fn upkeep<T>(
        &self,
        settings: Settings,
        work: impl FnOnce(&RemoteEngine) -> Result<T>,
    ) -> Result<T> {
        let seat = self.client_seat()?;
        let device = self.remote_device(&seat, self.options.progress.clone());
        work(&RemoteEngine::unopened(self.store.clone(), &self.master, settings, device))
    }

    fn survey(&self, settings: Settings) -> Result<Survey> {
        let cache = self.home.cache_of(self.header.vault);
        let volume = RealDisk.create_dirs(&cache).and_then(|()| Volume::of(&cache));
        let room = volume.map_or(0, |volume| volume.free_bytes.saturating_sub(DISK_RESERVE));
        self.upkeep(settings, |engine| engine.survey(room))
    }

    /// Whatever verifies, read with no write to the store.
    pub(super) fn salvaged(&self, settings: Settings) -> Result<Files> {
        let Survey { findings, copy, .. } = self.survey(settings)?;
        findings.iter().for_each(|finding| self.notice(finding.problem.to_string()));
        let Some(copy) = copy else {
            fail!(
                Full,
                "this needs room for a copy of the whole vault in this device's cache, and `--memory` of 256 bytes for each block"
            );
        };
        Ok(self.files(copy))
    }

    fn check_tree(&self, settings: Settings, survey: &Survey) -> Result<caligo_files::TreeReport> {
        match &survey.copy {
            Some(copy) => self.files(copy.clone()).check(),
            None => {
                self.notice("this device has no room for a copy of the vault, so each block is fetched by an access");
                self.remote_reading(settings, Files::check)
            }
        }
    }

    pub(in crate::vault) fn check_remote(&self, settings: Settings) -> Result<CheckReport> {
        self.settled_mount();
        let survey = self.survey(settings)?;
        let tree = self.check_tree(settings, &survey);
        self.check_report(survey.findings, tree)
    }

    pub(in crate::vault) fn repair_remote(
        &self,
        settings: Settings,
        repair: Repair,
    ) -> Result<Repaired> {
        let mut done = Repaired { steps: self.restore_header()?, ..Repaired::default() };
        let has_written_off = self.upkeep(settings, |engine| {
            if repair.accept_rollback {
                done.steps.extend(engine.accept_rollback()?);
            }
            if repair.accept_loss {
                let steps = engine.write_off_damage()?;
                done.steps.extend_from_slice(&steps);
                return Ok(!steps.is_empty());
            } else if repair.from_copies {
                done.steps.extend(engine.restore_copies()?);
            }
            Ok(false)
        })?;
        if repair.accept_loss {
            let survey = self.survey(settings)?;
            let report = self.check_tree(settings, &survey)?;
            if survey.findings.is_empty()
                && !(report.damage.is_empty() && report.problems.is_empty())
            {
                let writer = self.writer()?;
                done.add_tree(writer.files.repair(writer.seat())?);
                done.committed = writer.conclude(Ok(()))?.1;
            }
            // What unfinished commands have stored may have been among the losses.
            if has_written_off && survey.findings.is_empty() {
                self.dismiss_writers(settings)?;
            }
        }
        Ok(done)
    }

    /// Gives up what commands on other devices have stored and not committed, as their leases would.
    pub(crate) fn dismiss_writers(&self, settings: Settings) -> Result<u64> {
        let (writer, seat) = (self.remote_writer(settings)?, self.seat()?.dismissing_others());
        let before = writer.files.space()?.unfinished;
        let ended = writer.files.begin(Arc::new(seat)).and_then(|draft| draft.finish());
        writer.conclude(ended)?;
        Ok(before.saturating_sub(writer.files.space()?.unfinished))
    }
}
