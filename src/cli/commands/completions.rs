//! `caligo completions`

use caligo_report::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::Cli;
use crate::cli::session::Session;

/// Print a script that completes these commands in a shell
#[derive(Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, session: &mut Session) -> Result<()> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "caligo", &mut script);
        session.out.line(String::from_utf8_lossy(&script).trim_end())
    }
}
