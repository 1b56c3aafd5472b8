//! `caligo audit`

mod json;
mod report_file;
mod text;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caligo_audit::{Outcome, Verdict};
use caligo_report::{Progress, Result, count, fail, show_path, span};
use clap::{Args, Subcommand, ValueHint};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::audit::{self, Audience, FEWEST_TRIALS, MOST_TRIALS, Mode};
use crate::cli::output::set_name;
use crate::cli::session::Session;
use crate::cli::terminal::Terminal;

/// Test what the other side can see, on scratch vaults. Your own are not touched
#[derive(Args)]
#[command(subcommand_negates_reqs = true, args_conflicts_with_subcommands = true, after_help = AFTER_HELP)]
pub struct Audit {
    #[command(subcommand)]
    command: Option<Command>,
    /// What to test, beside ordinary encryption
    #[arg(long, value_enum, required = true)]
    mode: Option<Mode>,
    /// Also draw what was seen, in a page that needs no network
    #[arg(long, value_name = "REPORT.html", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,
    /// Test sync mode without its drip, as a plain `put` uses it
    #[arg(long)]
    burst: bool,
    /// How often each workload runs, from 12 to 60. More find slighter leaks [default: 16, or 12 if that is slow]
    #[arg(long, value_name = "N", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(FEWEST_TRIALS as u64..=MOST_TRIALS as u64))]
    trials: Option<usize>,
}

#[derive(Subcommand)]
enum Command {
    Watch(watch::WatchFolder),
}

const AFTER_HELP: &str = "\
With --pace, it tests the paced mode.
It exits with 1 if it finds a leak that the mode claims to hide, as it does for `--mode plain`.";

impl Audience for Terminal {
    fn begin_trials(&self, title: &str, trials: usize, time: Duration) {
        let time = span(Duration::from_secs(time.as_secs().max(1)));
        self.notice(&format!(
            "testing \"{title}\": {}, which take about {time}",
            count(trials, "trial")
        ));
        self.begin_count("Trials", trials as u64);
    }
}

fn leaks(outcome: &Outcome) -> usize {
    outcome.comparisons.iter().filter(|it| it.verdict == Verdict::Leaked).count()
}

impl Audit {
    pub fn run(self, session: &mut Session) -> Result<()> {
        if let Some(Command::Watch(command)) = self.command {
            return command.run(session);
        }
        let mode = self.mode.expect("clap requires it");
        let audit = audit::Audit {
            mode,
            pace: session.global.pace(),
            bursts: self.burst,
            trials: self.trials,
        };
        self.out.as_deref().map_or(Ok(()), report_file::check)?;
        // Many servers and their clients run side by side.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        session.terminal.stop_on_signals()?;
        session.terminal.stop_on_hangup()?;
        let outcomes =
            match audit.run(&std::env::temp_dir(), Arc::<Terminal>::clone(&session.terminal)) {
                Err(_) if session.terminal.should_stop() => {
                    fail!(Interrupted, "stopped; the scratch vaults are removed")
                }
                outcomes => outcomes?,
            };

        let (control, own) = (&outcomes[0], &outcomes[outcomes.len() - 1]);
        let [own_json, control] = [own, control].map(|it| json::of(it, &audit.question_ids()));
        let mut json = json!({ "mode": mode.name(), "is_steady": audit.is_steady(), "leaks": leaks(own), "outcome": own_json, "control": control });
        let written = self.out.as_deref().map(|path| {
            report_file::write(path, &caligo_audit::page(&outcomes))?;
            set_name(&mut json, "report", path.as_os_str().as_encoded_bytes());
            Result::<_>::Ok(path)
        });
        session.report(json, text::of(&outcomes))?;
        match written.transpose()? {
            Some(path) => {
                session.terminal.notice(&format!("the pictures are in {}", show_path(path)))
            }
            None if !session.global.json => {
                session.terminal.notice("`--out REPORT.html` draws what was seen")
            }
            None => {}
        }
        match (leaks(own), mode) {
            (0, _) => Ok(()),
            (leaks, Mode::Plain) => {
                fail!(Io, "ordinary encryption has {}, as expected", count(leaks, "leak"))
            }
            (leaks, _) => fail!(
                Io,
                "{} that this mode claims to hide; if another audit finds the same, please report it",
                count(leaks, "leak")
            ),
        }
    }
}
