//! The command line. Results go to standard output, and all else to standard error.

pub(crate) mod arguments;
mod commands;
mod costs;
mod output;
pub(crate) mod passphrase;
mod session;
mod terminal;

use std::process::ExitCode;

use caligo_report::{Error, ErrorKind};
use clap::Parser;

use arguments::Global;
use commands::Command;
use session::Session;

/// Storage that hides which files you touch, when, and how large they are.
#[derive(Parser)]
#[command(name = "caligo", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

const AFTER_HELP: &str = "\
Start with `caligo put FOLDER`, which creates the default vault.

Environment:
  CALIGO_PASSPHRASE      The passphrase or recovery key
  CALIGO_NEW_PASSPHRASE  The passphrase that `key add`, `key change`, `move` or `share` sets
  CALIGO_TO_PASSPHRASE   That of the vault which `copy` fills
  CALIGO_REDIS_PASSWORD  The password that `serve redis` asks of its clients
  CALIGO_HOME            All that this device keeps, in place of the XDG folders

Exit codes:
  0 done   1 failed   2 wrong usage   3 wrong passphrase or not allowed
  4 damaged, rolled back or forked    5 not now (still syncing, in use, or unreachable)";

fn exit_code(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Invalid => 2,
        ErrorKind::WrongPassphrase | ErrorKind::NotAllowed => 3,
        ErrorKind::Damaged | ErrorKind::RolledBack => 4,
        ErrorKind::NotNow => 5,
        _ => 1,
    }
}

/// Runs the command that this process was given.
pub fn run() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let mut session = Session::new(global);
    let outcome = command.run(&mut session);
    let flushed = session.out.flush();
    session.terminal.clear();
    match outcome.and(flushed) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            session.report_failure(&error);
            exit_code(&error).into()
        }
    }
}
