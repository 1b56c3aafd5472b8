//! `caligo check`

use caligo_report::{Error, ErrorKind, Result, count, escape};
use clap::Args;
use serde_json::{Value, json};

use crate::cli::output::set_name;
use crate::cli::session::{Session, worst};
use crate::vault::{Problem, Repair};

/// Verify every byte of the vault, and name what is damaged
#[derive(Args)]
pub struct Check {
    /// Mend what can be mended from spare and conflict copies. This loses nothing
    #[arg(long)]
    repair: bool,
    /// Also give up what is lost, name it, and let writing go on
    #[arg(long, requires = "repair")]
    accept_loss: bool,
    /// Take an older copy of the vault, restored on purpose, as the true one
    #[arg(long)]
    accept_rollback: bool,
}

impl Check {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let vault = session.open_stoppable()?;
        let Self { repair, accept_loss, accept_rollback } = self;
        let wanted = Repair { from_copies: repair, accept_loss, accept_rollback };
        let repaired =
            if repair || accept_rollback { vault.repair(wanted)? } else { Default::default() };
        let report = vault.check()?;

        let mut lines = repaired.steps.clone();
        lines.extend(repaired.lost.iter().map(|lost| format!("lost: {}", place(lost))));
        lines.extend(report.problems.iter().map(line));
        if report.problems.is_empty() {
            lines.push(format!("No problems found in {}.", count(report.items, "path")));
        }
        let json = json!({
            "is_ok": report.problems.is_empty(),
            "items": report.items,
            "problems": report.problems.iter().map(to_json).collect::<Value>(),
            "repairs": repaired.steps,
            "lost": repaired.lost.iter().map(to_json).collect::<Value>(),
        });
        if repair || accept_rollback {
            session.report_change(json, lines.join("\n"), repaired.committed)?;
        } else {
            session.report(json, lines.join("\n"))?;
        }

        let Some(kind) = worst(report.problems.iter().map(|it| &it.error)) else { return Ok(()) };
        let advice = match kind {
            ErrorKind::NotNow => "let the folder finish syncing, and check again",
            ErrorKind::RolledBack => "find out why the store has gone back, before you accept that",
            _ if !repair => "`caligo check --repair` mends what it can without loss",
            _ if accept_loss => {
                "they cannot be mended here; `caligo get --salvage` reads whatever verifies"
            }
            _ => {
                "restore the files from another copy of the vault, or give up what is lost with `caligo check --repair --accept-loss`"
            }
        };
        Err(Error::new(
            kind,
            format!("{} found; {advice}", count(report.problems.len(), "problem")),
        ))
    }
}

fn place(Problem { path, snapshot, .. }: &Problem) -> String {
    let path = path.as_ref().map(ToString::to_string).unwrap_or_default();
    snapshot
        .as_ref()
        .map_or(path.clone(), |name| format!("{path} in snapshot {}", escape(name.as_bytes())))
}

fn line(problem: &Problem) -> String {
    // The advice in an error is for those who meet it elsewhere.
    let message = problem.error.to_string();
    let cause =
        message.split_once("; ").filter(|(_, advice)| advice.ends_with("run `caligo check`"));
    let cause = cause.map_or(&*message, |(cause, _)| cause);
    match problem {
        Problem { path: Some(_), .. } => format!("{}: {cause}", place(problem)),
        Problem { good_copy: Some(copy), .. } => {
            format!("{cause} (a good copy is at {})", escape(copy.as_bytes()))
        }
        _ => cause.into(),
    }
}

fn to_json(Problem { error, path, snapshot, good_copy }: &Problem) -> Value {
    let mut json = json!({ "kind": error.kind(), "message": error.to_string(), "snapshot": snapshot, "good_copy": good_copy });
    if let Some(path) = path {
        set_name(&mut json, "path", &path.to_bytes());
    }
    json
}
