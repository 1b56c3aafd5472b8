//! A sync vault's tree as a mount edits it, and the log that a mount leaves when it crashes.

use std::sync::Arc;

use caligo_files::Files;
use caligo_host::RealDisk;
use caligo_mount::{Live, Reach, Setup};
use caligo_report::{Context, Result};
use caligo_sync::SyncEngine;

use super::Vault;
use super::backing::{Journal, Unjournaled};
use super::overlay::Overlay;
use crate::owner::Seats;

impl Vault {
    pub(super) fn live(
        &self,
        engine: &Arc<SyncEngine>,
        files: &Files,
        seats: &Arc<Seats>,
    ) -> Result<Live> {
        engine.let_callers_wait(true);
        Live::open(self.setup_for_mount(engine, files, seats), &self.master)
    }

    /// The files that a device left unpublished, with what its mount had synced by then.
    pub(super) fn with_mount_log(&self, engine: &Arc<SyncEngine>) -> Result<Files> {
        let files = self.files(Arc::new(Overlay::on(engine.clone())));
        let setup = self.setup_for_mount(engine, &files, &Seats::with_mount());
        Live::replay(Setup { backing: Arc::new(Unjournaled), ..setup }, &self.master).map(|_| files)
    }

    fn setup_for_mount(
        &self,
        engine: &Arc<SyncEngine>,
        files: &Files,
        seats: &Arc<Seats>,
    ) -> Setup {
        let (state_dir, progress) = (self.state_dir(), self.options.progress.clone());
        let [seat, tidying_seat] = seats.of_mount();
        let backing = Arc::new(Journal {
            engine: engine.clone(),
            folder: self.folder().into(),
            state_dir: state_dir.clone(),
            progress: progress.clone(),
        });
        Setup {
            files: files.clone(),
            backing,
            reach: Reach::Local,
            seat,
            tidying_seat,
            disk: Arc::new(RealDisk),
            state_dir,
            progress,
        }
    }

    pub(super) fn has_mount_log(&self) -> bool {
        Live::has_log(&RealDisk, &self.state_dir())
    }

    /// Commits what a mount that crashed had promised. It comes before any other change.
    pub(super) fn recover_mount(&self, engine: &Arc<SyncEngine>, files: &Files) -> Result<()> {
        if !self.has_mount_log() {
            return Ok(());
        }
        let recovered = self.live(engine, files, &Seats::with_mount()).and_then(Live::close);
        engine.let_callers_wait(false);
        recovered.context(|| "recovering what a mount left unfinished")
    }

    pub(super) fn discard_mount_log(&self) -> Result<()> {
        Live::discard_log(&RealDisk, &self.state_dir())
    }
}
