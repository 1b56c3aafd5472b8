//! `caligo put`

use std::io::Write;
use std::path::PathBuf;

use caligo_files::{Change, LocalFiles, VaultPath};
use caligo_report::{Result, size};
use clap::Args;
use serde_json::{Value, json};

use super::init::{about_default, about_recovery_key};
use crate::cli::arguments::Queue;
use crate::cli::output::set_name;
use crate::cli::session::Session;
use crate::vault::{Committed, DefaultVault, PutOptions, PutReport, Vault};

/// Store files and folders, replacing what changed, in one commit
#[derive(Args)]
pub struct Put {
    /// Each is stored under its last name: `photos` becomes `/photos`
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The folder in the vault that they go into
    #[arg(long, value_name = "DIR", default_value = "/")]
    to: PathBuf,
    /// Leave out names or paths that match, such as '*.tmp' or 'src/target'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Remove from the stored folders what their sources no longer have
    #[arg(long)]
    delete: bool,
    /// List what would change, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    #[command(flatten)]
    queue: Queue,
}

impl Put {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        // A slip of the finger creates no vault, and asks for no passphrase.
        LocalFiles::new(&self.sources)?;
        let (vault, is_new) = self.open(session)?;
        session.terminal.stop_on_signals()?;
        let options = PutOptions { to: self.to, excludes: self.exclude, delete: self.delete };
        let mut changes = Vec::new();
        let report = if self.dry_run {
            vault.rehearse_put(&self.sources, &options, &mut |change, path| {
                list(session, &mut changes, change, path)
            })?
        } else {
            vault.put(&self.sources, &options)?
        };
        let (mut json, summary) = describe(&report);
        if self.dry_run {
            (json["is_dry_run"], json["changes"]) = (true.into(), changes.into());
        }
        if is_new {
            json["recovery_key"] = vault.recovery_key().into();
        }
        let verb = if self.dry_run { "Would store" } else { "Stored" };
        let committed = Committed { pending_bytes: report.pending_bytes };
        session.report_change(json, format!("{verb} {summary}"), committed)?;
        session.fail_for(&report.problems, "stored")
    }

    /// Also says whether it created the vault.
    fn open(&self, session: &mut Session) -> Result<(Vault, bool)> {
        if session.named_vault()?.is_none() {
            let default = DefaultVault::find(&session.options)?;
            let locked = default.locked()?;
            if self.dry_run && !locked.holds_vault() {
                return Ok((locked.imagine()?, false));
            }
            if let Some(vault) = default.create()? {
                session.terminal.say(&format!(
                    "Created the default vault in {}.\n{}\n\n{}\n",
                    vault.location(),
                    about_default(&default),
                    about_recovery_key(&vault)
                ));
                return session.check_pace(&vault).map(|()| (vault, true));
            }
        }
        Ok((session.open()?, false))
    }
}

fn list(session: &mut Session, changes: &mut Vec<Value>, change: Change, path: &VaultPath) {
    let word = match change {
        Change::Add => "add",
        Change::Update => "update",
        Change::Remove => "remove",
    };
    if session.global.json {
        let mut entry = json!({ "change": word });
        set_name(&mut entry, "path", &path.to_bytes());
        return changes.push(entry);
    }
    session.terminal.clear();
    let out = &mut session.out;
    // The summary that follows meets the same error, and reports it.
    let _ = write!(out, "{word:6} ")
        .and_then(|()| out.name(&path.to_bytes()))
        .and_then(|()| writeln!(out));
}

pub fn describe(report: &PutReport) -> (Value, String) {
    let PutReport { added, updated, removed, unchanged, bytes, problems, .. } = report;
    let json = json!({
        "added": added,
        "updated": updated,
        "removed": removed,
        "unchanged": unchanged,
        "bytes": bytes,
        "problems": problems,
    });
    (
        json,
        format!(
            "{}: {added} added, {updated} updated, {removed} removed, {unchanged} unchanged.",
            size(*bytes)
        ),
    )
}
