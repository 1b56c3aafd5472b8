//! `caligo get`

use std::path::PathBuf;

use caligo_report::{Result, count, size};
use clap::Args;
use serde_json::json;

use crate::cli::arguments::State;
use crate::cli::session::Session;
use crate::vault::{GetOptions, GetReport};

/// Copy a file or folder out of the vault
#[derive(Args)]
pub struct Get {
    /// What to copy
    path: PathBuf,
    /// This becomes its copy. A file goes into a folder that exists
    #[arg(value_name = "DEST")]
    destination: PathBuf,
    /// Replace files that are in the way
    #[arg(long, short)]
    force: bool,
    #[command(flatten)]
    state: State,
}

impl Get {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.reading = self.state.reading();
        let options = GetOptions { snapshot: self.state.snapshot, force: self.force };
        let GetReport { items, bytes, problems } =
            session.open_stoppable()?.get(self.path, self.destination, &options)?;
        let json = json!({ "items": items, "bytes": bytes, "problems": problems });
        session.report(json, format!("Restored {}, {}.", count(items, "path"), size(bytes)))?;
        session.fail_for(&problems, "restored")
    }
}
