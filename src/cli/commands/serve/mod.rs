//! `caligo serve`: one file for each kind of server.

mod listening;
mod store;

use caligo_report::Result;
use clap::Subcommand;

use crate::cli::session::Session;

/// Run a server
#[derive(Subcommand)]
pub enum Serve {
    Store(store::Store),
}

impl Serve {
    pub fn run(self, session: &mut Session) -> Result<()> {
        match self {
            Self::Store(command) => command.run(session),
        }
    }
}
