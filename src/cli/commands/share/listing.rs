//! `caligo share ls` and `caligo share inbox`

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use caligo_report::{Context, Progress, Result, count, error, escape, size};
use clap::Args;
use serde_json::{Value, json};

use super::{open, open_for_requests};
use crate::cli::output::set_name;
use crate::cli::session::Session;
use crate::share::{Account, Listed, Options};

/// List your files, and those that you have received
#[derive(Args)]
pub struct Ls {
    /// Show each one's room, what you may do with it, and whom you have sent it to
    #[arg(short, long)]
    long: bool,
    /// List them as this device last saw them, and send nothing
    #[arg(long)]
    offline: bool,
}

/// Fetch the inbox, and list all that you have received
#[derive(Args)]
pub struct Inbox;

/// As of the last request.
pub fn find(account: &Account, name: &OsStr) -> Result<Listed> {
    let found = account.list_offline()?.into_iter().find(|it| it.name == name);
    found.ok_or_else(|| error!(NotFound, "{} has been removed meanwhile", escape(name.as_bytes())))
}

fn permission(file: &Listed) -> String {
    file.permission.map_or_else(|| "owner".into(), |it| it.to_string())
}

pub fn as_json(file: &Listed) -> Value {
    let recipients: Vec<_> = file
        .recipients
        .iter()
        .map(|(to, allow)| json!({ "anonym": to.to_string(), "permission": allow.to_string() }))
        .collect();
    let mut json = json!({ "room_bytes": file.room, "permission": permission(file), "recipients": recipients, "is_pending": file.is_pending });
    set_name(&mut json, "name", file.name.as_bytes());
    json
}

fn long_line(file: &Listed) -> String {
    let recipients = file.recipients.iter().map(|(to, allow)| format!("\n    {allow:<10}  {to}"));
    format!(
        "{:<10}  {:>9}  {}{}",
        permission(file),
        size(file.room),
        escape(file.name.as_bytes()),
        recipients.collect::<Vec<_>>().concat()
    )
}

fn tell_of_pending(session: &Session, files: &[Listed]) {
    let (own, received): (Vec<_>, Vec<_>) =
        files.iter().filter(|it| it.is_pending).partition(|it| it.permission.is_none());
    for file in own {
        session.terminal.notice(&format!("{}: a change of its keys was cut short, so its recipients cannot use it; repeat that command", escape(file.name.as_bytes())));
    }
    if !received.is_empty() {
        session.terminal.notice(&format!("only this device knows of {} so far; each `caligo share inbox` saves more with the service, while there is room", count(received.len(), "received file")));
    }
}

impl Ls {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let files = match self.offline {
            true => open(session, options)?.list_offline()?,
            false => open_for_requests(session, options)?.list()?,
        };
        if self.long || session.global.json {
            let lines: Vec<_> = files.iter().map(long_line).collect();
            session.report(files.iter().map(as_json).collect(), lines.join("\n"))?;
        } else {
            session.terminal.clear();
            let out = &mut session.out;
            let written = files.iter().try_for_each(|it| {
                out.name(it.name.as_bytes()).and_then(|()| out.write_all(b"\n"))
            });
            out.unless_closed(written.context(|| "standard output"))?;
        }
        tell_of_pending(session, &files);
        Ok(())
    }
}

impl Inbox {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let account = open_for_requests(session, options)?;
        let (news, mut files) = (account.inbox()?, account.list_offline()?);
        files.retain(|it| it.permission.is_some());
        let is_new = |file: &Listed| news.binary_search_by(|it| it.name.cmp(&file.name)).is_ok();
        let entry = |file: &Listed| {
            let mut json = as_json(file);
            json["is_new"] = is_new(file).into();
            json
        };
        let line = |file: &Listed| {
            format!("{:<3}  {}", if is_new(file) { "new" } else { "" }, long_line(file))
        };
        session.report(
            files.iter().map(entry).collect(),
            files.iter().map(line).collect::<Vec<_>>().join("\n"),
        )?;
        if files.is_empty() {
            session.terminal.notice("nothing has been received");
        }
        tell_of_pending(session, &files);
        Ok(())
    }
}
