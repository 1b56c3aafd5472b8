//! `caligo key`

use std::time::{Duration, UNIX_EPOCH};

use caligo_report::{Progress, Result, escape};
use clap::Subcommand;
use serde_json::{Value, json};

use crate::cli::arguments::NewPassphrase;
use crate::cli::output::{exact_time, local_time};
use crate::cli::session::Session;
use crate::header::describe;

const OLD_HEADERS: &str = "the old key still opens this vault for anybody with an old copy of its \
    header, such as the provider. If that key was exposed, `caligo init` a new vault and \
    `caligo copy` everything into it";

/// Manage the passphrases that open the vault
#[derive(Subcommand)]
pub enum Key {
    /// Add a passphrase
    Add {
        /// A name for it, which is stored sealed
        #[arg(default_value = "", hide_default_value = true)]
        label: String,
        #[command(flatten)]
        new: NewPassphrase,
    },
    /// List the keys
    #[command(alias = "ls")]
    List,
    /// Remove a key
    #[command(alias = "rm")]
    Remove {
        /// Its id or label
        key: String,
    },
    /// Replace a passphrase
    Change {
        /// Its id or label [default: the one that opens the vault now]
        key: Option<String>,
        #[command(flatten)]
        new: NewPassphrase,
    },
    /// Print the recovery key again
    Recovery,
}

impl Key {
    pub fn run(self, session: &mut Session) -> Result<()> {
        if let Self::Add { new, .. } | Self::Change { new, .. } = &self {
            session.options.stretching = new.cost.stretching();
        }
        let mut vault = session.open()?;
        match self {
            Self::Add { label, new } => {
                vault.check_may_change_keys()?;
                let id = vault.add_key(&new.source().get_new()?, &label, None)?;
                session.report(json!({ "id": id }), format!("Added key {id}"))
            }
            Self::Change { key, new } => {
                vault.check_may_change_keys()?;
                let old =
                    key.map_or_else(|| vault.own_key(), |name| vault.find_key(&name).map(Some))?;
                let label = old
                    .as_ref()
                    .filter(|key| !key.note.is_key_file)
                    .map_or("", |key| &key.note.label);
                let id = vault.add_key(&new.source().get_new()?, label, old.as_ref())?;
                old.inspect(|_| session.terminal.notice(OLD_HEADERS));
                session
                    .report(json!({ "id": id }), format!("Changed the passphrase. It is key {id}"))
            }
            Self::Remove { key } => {
                let key = vault.find_key(&key)?;
                vault.remove_key(&key)?;
                session.terminal.notice(OLD_HEADERS);
                session.report(json!({ "id": key.id }), format!("Removed key {}", key.id))
            }
            Self::List => {
                let (mut json, mut text) = (Vec::new(), String::new());
                for key in vault.keys() {
                    let created = UNIX_EPOCH + Duration::from_secs(key.note.created);
                    let (label, mark) = (
                        escape(key.note.label.as_bytes()),
                        if key.is_current { "  (in use)" } else { "" },
                    );
                    let line = format!(
                        "{}  {}  {}{mark}  {label}",
                        key.id,
                        local_time(created),
                        describe(key.stretching)
                    );
                    text.extend([line.trim_end(), "\n"]);
                    json.push(json!({
                        "id": key.id,
                        "label": key.note.label,
                        "created": exact_time(created),
                        "is_current": key.is_current,
                        "is_key_file": key.note.is_key_file,
                        "argon2": key.stretching,
                    }));
                }
                session.report(Value::from(json), text)
            }
            Self::Recovery => session
                .report(json!({ "recovery_key": vault.recovery_key() }), vault.recovery_key()),
        }
    }
}
