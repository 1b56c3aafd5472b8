//! What every command has at hand: the vault that was named, the output and the terminal.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use caligo_report::{Error, ErrorKind, Progress, Result, count, fail, size};
use serde_json::{Value, json};

use super::arguments::Global;
use super::exit_code;
use super::output::Output;
use super::passphrase::Secret;
use super::terminal::Terminal;
use crate::vault::{Committed, DefaultVault, Locked, Options, Vault};

pub struct Session {
    pub global: Global,
    pub options: Options,
    pub out: Output,
    pub terminal: Arc<Terminal>,
    /// A pipe or a prompt gives it only once.
    pub passphrase: Option<Secret>,
    /// Standard output gets one JSON value at most.
    pub has_reported: bool,
    /// Whether a pace of this command's own would end with its work.
    pub is_brief: bool,
}

impl Session {
    pub fn new(global: Global) -> Self {
        let terminal = Arc::new(Terminal::default());
        let mut options = Options::new().progress(terminal.clone());
        options.journal_limit = global.journal_limit.unwrap_or(options.journal_limit);
        options.memory = global.memory.unwrap_or(options.memory);
        options.aws_network_credentials = global.aws_network_credentials;
        options.measurement = global.measurement;
        options.pace = global.pace();
        options.device_name.clone_from(&global.device_name);
        Self {
            global,
            options,
            out: Output::new(),
            terminal,
            passphrase: None,
            has_reported: false,
            is_brief: false,
        }
    }

    /// `None` for the default vault.
    pub fn named_vault(&self) -> Result<Option<PathBuf>> {
        // A script's unset variable must not send files to the wrong vault.
        if self.global.vault.as_ref().is_some_and(|it| it.as_os_str().is_empty()) {
            fail!(Invalid, "--vault or CALIGO_VAULT is empty; leave it out for the default vault");
        }
        Ok(self.global.vault.clone())
    }

    /// It fails if the vault cannot keep the pace that was asked for.
    pub fn open(&mut self) -> Result<Vault> {
        let vault = self.unlock()?;
        self.check_pace(&vault).map(|()| vault)
    }

    pub fn check_pace(&self, vault: &Vault) -> Result<()> {
        if vault.beat()?.is_some() && self.is_brief && !vault.is_pace_running()? {
            self.terminal.notice("when this command starts and ends will show; to hide that too, leave `caligo --pace INTERVAL drip` running");
        }
        Ok(())
    }

    pub fn unlock(&mut self) -> Result<Vault> {
        let (named, source) = (self.named_vault()?, self.global.passphrase());
        let mut ask = || Ok(self.passphrase.insert(source.get("Passphrase: ")?).clone());
        let Some(folder) = named else { return DefaultVault::find(&self.options)?.open(ask) };
        let locked = Locked::at(&folder, &self.options)?;
        locked.check_exists()?;
        locked.unlock(&ask()?)
    }

    /// For work that a signal should end in good order.
    pub fn open_stoppable(&mut self) -> Result<Vault> {
        let vault = self.open()?;
        self.terminal.stop_on_signals().map(|()| vault)
    }

    /// Prints a command's result, in the form that was asked for.
    pub fn report(&mut self, json: Value, text: impl Display) -> Result<()> {
        self.terminal.clear();
        self.has_reported = true;
        match text.to_string() {
            _ if self.global.json => self.out.line(json)?,
            text if text.is_empty() => {}
            text => self.out.line(text.trim_end())?,
        }
        self.out.flush()
    }

    /// Like [`report`](Self::report), and says what is not published yet.
    pub fn report_change(
        &mut self,
        mut json: Value,
        text: impl Display,
        committed: Committed,
    ) -> Result<()> {
        json["pending_bytes"] = committed.pending_bytes.into();
        self.report(json, text)?;
        if committed.pending_bytes > 0 {
            let pending = size(committed.pending_bytes);
            self.terminal.notice(&format!("{pending} is pending: it is on this device only, until `caligo drip` or `caligo mount` has published it"));
        }
        Ok(())
    }

    /// Names each problem, and fails if there was one.
    pub fn fail_for(&self, problems: &[Error], what: &str) -> Result<()> {
        problems.iter().for_each(|problem| self.terminal.notice(&problem.to_string()));
        match worst(problems) {
            Some(kind) => Err(Error::new(
                kind,
                format!("{} could not be {what}", count(problems.len(), "path")),
            )),
            None => Ok(()),
        }
    }

    pub fn report_failure(&mut self, error: &Error) {
        self.terminal.notice(&error.to_string());
        if self.global.json && !self.has_reported {
            let _ = self.report(json!({ "error": error, "exit_code": exit_code(error) }), "");
        }
    }
}

/// The kind that the exit code should tell of.
pub fn worst<'a>(problems: impl IntoIterator<Item = &'a Error>) -> Option<ErrorKind> {
    let kinds = problems.into_iter().map(|problem| match problem.kind() {
        kind @ (ErrorKind::Damaged | ErrorKind::RolledBack) => (2, kind),
        ErrorKind::NotNow => (0, ErrorKind::NotNow),
        _ => (1, ErrorKind::Io),
    });
    kinds.max_by_key(|(rank, _)| *rank).map(|(_, kind)| kind)
}
