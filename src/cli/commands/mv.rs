//! `caligo mv`

use std::path::PathBuf;

use caligo_report::Result;
use clap::Args;
use serde_json::json;

use crate::cli::arguments::Queue;
use crate::cli::session::Session;

/// Rename or move a file or folder inside the vault
#[derive(Args)]
pub struct Mv {
    /// What to move
    from: PathBuf,
    /// Its new path, or a folder to move it into
    to: PathBuf,
    /// Replace a file that is in the way
    #[arg(long, short)]
    force: bool,
    #[command(flatten)]
    queue: Queue,
}

impl Mv {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        let committed = session.open_stoppable()?.rename_over(&self.from, &self.to, self.force)?;
        session.report_change(json!({}), "", committed)
    }
}
