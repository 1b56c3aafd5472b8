//! `caligo rm`

use std::path::PathBuf;

use caligo_report::Result;
use clap::Args;
use serde_json::json;

use crate::cli::arguments::Queue;
use crate::cli::session::Session;

/// Remove files and folders
#[derive(Args)]
pub struct Rm {
    /// What to remove. Snapshots keep their copies
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Remove folders with all that they hold
    #[arg(long, short, short_alias = 'R')]
    recursive: bool,
    #[command(flatten)]
    queue: Queue,
}

impl Rm {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        let committed = session.open_stoppable()?.remove_each(&self.paths, self.recursive)?;
        session.report_change(json!({}), "", committed)
    }
}
