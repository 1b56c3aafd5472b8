//! `caligo cat`

use std::path::PathBuf;

use caligo_report::Result;
use clap::Args;

use crate::cli::arguments::State;
use crate::cli::session::Session;

/// Write files to standard output
#[derive(Args)]
pub struct Cat {
    /// The files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    state: State,
}

impl Cat {
    pub fn run(self, session: &mut Session) -> Result<()> {
        // An error must not be taken for a part of the file.
        session.has_reported = true;
        session.options.reading = self.state.reading();
        let (vault, snapshot) = (session.open()?, self.state.snapshot.as_deref());
        let written = self
            .paths
            .iter()
            .try_for_each(|path| vault.read_from(path, snapshot, &mut session.out).map(drop));
        session.out.unless_closed(written)
    }
}
