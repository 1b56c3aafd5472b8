//! `caligo copy`

use std::path::PathBuf;

use caligo_report::{ErrorKind, Progress, Result, count};
use caligo_store::Location;
use clap::Args;

use super::put::describe;
use crate::cli::arguments::Queue;
use crate::cli::passphrase::Source;
use crate::cli::session::Session;
use crate::header::Mode;
use crate::vault::{Committed, Locked, Vault};

/// Copy all files and snapshots into another vault, under its own key
#[derive(Args)]
pub struct Copy {
    /// The other vault, which `caligo init` has created
    #[arg(long, value_name = "LOCATION")]
    to: PathBuf,
    /// Replace the files that it holds
    #[arg(long, short)]
    force: bool,
    /// Read its passphrase from a file [default: CALIGO_TO_PASSPHRASE, or this vault's]
    #[arg(long, value_name = "FILE", conflicts_with = "to_passphrase_command")]
    to_passphrase_file: Option<PathBuf>,
    /// Take its passphrase from a shell command's output
    #[arg(long, value_name = "COMMAND")]
    to_passphrase_command: Option<String>,
    #[command(flatten)]
    queue: Queue,
}

impl Copy {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        Locked::at(&self.to, &session.options)?.check_exists()?;
        let (vault, target) = (session.unlock()?, self.open_target(session)?);
        let (vault, target) = Vault::pace_copy(vault, target)?;
        session.check_pace(&vault).and_then(|()| session.check_pace(&target))?;
        session.terminal.stop_on_signals()?;
        let (report, snapshots) = vault.copy_into(&target, self.force)?;
        if let Mode::Cluster(_) = vault.mode() {
            session.terminal.notice(
                "keys that Redis clients have stored are not copied, since they cannot be listed",
            );
        }
        let (mut json, _) = describe(&report);
        json["snapshots"] = snapshots.into();
        let text = format!(
            "Copied the files and {} to {}.",
            count(snapshots, "snapshot"),
            target.location()
        );
        session.report_change(json, text, Committed { pending_bytes: report.pending_bytes })?;
        session.fail_for(&report.problems, "copied")
    }

    fn open_target(&self, session: &Session) -> Result<Vault> {
        let open = |passphrase: &str| session.options.open(&self.to, passphrase);
        let source = Source {
            file: self.to_passphrase_file.clone(),
            command: self.to_passphrase_command.clone(),
            variable: "CALIGO_TO_PASSPHRASE",
            flag: "--to-passphrase",
        };
        if let Some(passphrase) = source.given()? {
            return open(&passphrase);
        }
        let own = session
            .passphrase
            .clone()
            .map_or_else(|| session.global.passphrase().given(), |it| Ok(Some(it)))?;
        let ask =
            || source.get(&format!("Passphrase for {}: ", Location::parse(self.to.as_os_str())?));
        match own.map(|passphrase| open(&passphrase)) {
            Some(Err(wrong)) if wrong.kind() == ErrorKind::WrongPassphrase => {
                open(&ask().map_err(|advice| {
                    caligo_report::error!(WrongPassphrase, "{wrong}: {advice}")
                })?)
            }
            Some(outcome) => outcome,
            None => open(&ask()?),
        }
    }
}
