//! `caligo mkdir`

use std::path::PathBuf;

use caligo_report::Result;
use clap::Args;
use serde_json::json;

use crate::cli::arguments::Queue;
use crate::cli::session::Session;

/// Create folders, and those above them
#[derive(Args)]
pub struct Mkdir {
    /// The folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Accept folders that exist already
    #[arg(long, short)]
    parents: bool,
    #[command(flatten)]
    queue: Queue,
}

impl Mkdir {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        let committed = session.open_stoppable()?.create_folders(&self.paths, self.parents)?;
        session.report_change(json!({}), "", committed)
    }
}
