//! `caligo move`

use std::path::PathBuf;

use caligo_report::{Result, fail};
use clap::Args;
use serde_json::json;

use crate::cli::arguments::NewPassphrase;
use crate::cli::output::set_location;
use crate::cli::session::Session;

/// Set a passphrase on the default vault, move it into a synced folder, and remember where
#[derive(Args)]
pub struct Move {
    /// The vault's new folder
    folder: PathBuf,
    #[command(flatten)]
    new: NewPassphrase,
}

impl Move {
    pub fn run(self, session: &mut Session) -> Result<()> {
        if session.named_vault()?.is_some() {
            fail!(
                Invalid,
                "`caligo move` is for the default vault; move a named one like any other folder"
            );
        }
        session.options.stretching = self.new.cost.stretching();
        let mut vault = session.open()?;
        vault.check_move(&self.folder)?;
        let has_passphrase = vault.keys().iter().any(|key| !key.note.is_key_file);
        let given = match self.new.source().given()? {
            None if session.passphrase.is_none() => session.global.passphrase().given()?,
            given => given,
        };
        let passphrase = match given {
            None if has_passphrase => None,
            None => Some(session.global.passphrase().get_new()?),
            given => given.filter(|it| !vault.is_opened_by(it)),
        };
        if let Some(passphrase) = passphrase {
            vault.add_key(&passphrase, "", None)?;
        }
        session.terminal.stop_on_signals()?;
        vault.move_to(&self.folder)?;

        let mut json = json!({});
        set_location(&mut json, vault.location());
        let key_file = vault.keys().into_iter().find(|key| key.note.is_key_file).map(|key| {
            format!("Here, its key file still opens it; `caligo key remove {}` ends that.", key.id)
        });
        let text = format!(
            "The default vault is now in {}.\nOther devices open it with `--vault` and the passphrase.\n{}",
            vault.location(),
            key_file.unwrap_or_default()
        );
        session.report(json, text)
    }
}
