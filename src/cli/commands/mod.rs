//! One file for each command.

mod cat;
mod check;
mod completions;
mod copy;
mod drip;
mod get;
mod grow;
mod init;
mod key;
mod ls;
mod mkdir;
mod mount;
mod mv;
mod plan;
mod put;
mod relocate;
mod rm;
mod rule;
mod serve;
mod snapshot;
mod status;
mod takeover;
mod user;

use caligo_report::Result;
use clap::Subcommand;

use super::session::Session;

#[derive(Subcommand)]
pub enum Command {
    Init(init::Init),
    Put(put::Put),
    Get(get::Get),
    Ls(ls::Ls),
    Cat(cat::Cat),
    Rm(rm::Rm),
    Mv(mv::Mv),
    Mkdir(mkdir::Mkdir),
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    Status(status::Status),
    Drip(drip::Drip),
    Mount(mount::Mount),
    Check(check::Check),
    Grow(grow::Grow),
    Takeover(takeover::Takeover),
    Move(relocate::Move),
    Copy(copy::Copy),
    #[command(subcommand)]
    Key(key::Key),
    #[command(subcommand)]
    User(user::User),
    #[command(subcommand)]
    Rule(rule::Rule),
    #[command(subcommand)]
    Serve(serve::Serve),
    Plan(plan::Plan),
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<()> {
        match self {
            Self::Init(command) => command.run(session),
            Self::Put(command) => command.run(session),
            Self::Get(command) => command.run(session),
            Self::Ls(command) => command.run(session),
            Self::Cat(command) => command.run(session),
            Self::Rm(command) => command.run(session),
            Self::Mv(command) => command.run(session),
            Self::Mkdir(command) => command.run(session),
            Self::Snapshot(command) => command.run(session),
            Self::Status(command) => command.run(session),
            Self::Drip(command) => command.run(session),
            Self::Mount(command) => command.run(session),
            Self::Check(command) => command.run(session),
            Self::Grow(command) => command.run(session),
            Self::Takeover(command) => command.run(session),
            Self::Move(command) => command.run(session),
            Self::Copy(command) => command.run(session),
            Self::Key(command) => command.run(session),
            Self::User(command) => command.run(session),
            Self::Rule(command) => command.run(session),
            Self::Serve(command) => command.run(session),
            Self::Plan(command) => command.run(session),
            Self::Completions(command) => command.run(session),
        }
    }
}
