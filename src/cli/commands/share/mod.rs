//! `caligo share`

mod files;
mod invite;
mod join;
mod listing;
mod pace;
mod sending;
mod status;

use caligo_report::{Progress, Result};
use clap::{Args, Subcommand};

use crate::cli::session::Session;
use crate::share::{Account, Options};

/// Send files to people, through two servers that learn neither who nor what
#[derive(Args)]
pub struct Share {
    #[command(subcommand)]
    action: Action,
    /// Send everything through this SOCKS5 proxy, such as Tor's 127.0.0.1:9050. It is remembered, until `none`
    #[arg(long, global = true, env = "CALIGO_PROXY", hide_env_values = true, value_name = "ADDR")]
    proxy: Option<String>,
}

#[derive(Subcommand)]
enum Action {
    Join(join::Join),
    Restore(join::Restore),
    Put(files::Put),
    Get(files::Get),
    Ls(listing::Ls),
    Rm(files::Rm),
    Anonym(sending::NewAnonym),
    Send(sending::Send),
    Inbox(listing::Inbox),
    Revoke(sending::Revoke),
    Drip(pace::Drip),
    Status(status::Status),
    Invite(invite::Invite),
}

impl Share {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let mut options = Options::new().progress(session.terminal.clone());
        if let Some(proxy) = &self.proxy {
            options = options.proxy(proxy);
            options.keep_proxy()?;
        }
        match (&self.action, session.global.pace()) {
            (Action::Join(_) | Action::Restore(_), Some(_)) => session.terminal.notice(
                "joining and restoring are not paced: the servers see that one happens, and when",
            ),
            (Action::Invite(_), Some(_)) => {
                session.terminal.notice("an invitation is not paced: nothing is sent")
            }
            (_, pace) => options.pace = pace,
        }
        match self.action {
            Action::Join(command) => command.run(session, options),
            Action::Restore(command) => command.run(session, options),
            Action::Put(command) => command.run(session, options),
            Action::Get(command) => command.run(session, options),
            Action::Ls(command) => command.run(session, options),
            Action::Rm(command) => command.run(session, options),
            Action::Anonym(command) => command.run(session, options),
            Action::Send(command) => command.run(session, options),
            Action::Inbox(command) => command.run(session, options),
            Action::Revoke(command) => command.run(session, options),
            Action::Drip(command) => command.run(session, options),
            Action::Status(command) => command.run(session, options),
            Action::Invite(command) => command.run(session),
        }
    }
}

/// Asks for a passphrase only if the device's key has one.
fn unlocking(session: &Session, options: Options) -> Result<Options> {
    Ok(match options.is_locked()? {
        Some(true) => options.passphrase(&session.global.passphrase().get("Passphrase: ")?),
        _ => options,
    })
}

fn open(session: &Session, options: Options) -> Result<Account> {
    unlocking(session, options)?.open()
}

/// For a command that makes requests.
fn open_for_requests(session: &Session, options: Options) -> Result<Account> {
    let account = open(session, options.clone())?;
    pace::prepare(session, &account, &options).map(|()| account)
}
