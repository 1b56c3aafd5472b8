//! `caligo audit watch`

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use caligo_audit::{Change, Watch, Watched, watch_page};
use caligo_host::Volume;
use caligo_report::{Progress, Result, count, fail, show_path, span};
use clap::{Args, ValueHint};
use serde_json::{Value, json};

use super::report_file;
use super::text::wrapped;
use crate::cli::arguments;
use crate::cli::output::{exact_time, local_time, set_name};
use crate::cli::session::Session;

/// Show what a sync provider would see of any folder, such as another tool's. It only looks
#[derive(Args)]
pub struct WatchFolder {
    /// The folder that is synced, with the encrypted files
    #[arg(value_hint = ValueHint::DirPath)]
    folder: PathBuf,
    /// Also draw what was seen, in a page that needs no network
    #[arg(long, value_name = "REPORT.html", value_hint = ValueHint::FilePath)]
    out: Option<PathBuf>,
    /// Stop after this time [default: at Ctrl-C]
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Option<Duration>,
}

fn length(text: &str) -> Result<Duration, String> {
    Some(arguments::time(text)?)
        .filter(|it| !it.is_zero())
        .ok_or_else(|| "it must be more than 0".into())
}

/// There it would change what is watched, and be synced to the provider.
fn check_outside(report: &Path, folder: &Path) -> Result<()> {
    // What is missing is refused later, with its own reason.
    let (Ok(real_folder), Ok(whole)) = (folder.canonicalize(), std::path::absolute(report)) else {
        return Ok(());
    };
    if whole
        .ancestors()
        .find_map(|it| it.canonicalize().ok())
        .is_some_and(|it| it.starts_with(real_folder))
    {
        fail!(
            Invalid,
            "{} lies inside {}, which a watch does not change; put the report elsewhere",
            show_path(report),
            show_path(folder)
        );
    }
    Ok(())
}

impl WatchFolder {
    pub fn run(self, session: &mut Session) -> Result<()> {
        if let Some(report) = &self.out {
            check_outside(report, &self.folder)?;
            report_file::check(report)?;
        }
        let terminal = session.terminal.clone();
        terminal.stop_on_signals()?;
        terminal.stop_on_hangup()?;
        if Volume::of(&self.folder).is_ok_and(|it| it.may_be_remote) {
            terminal.notice("this is a mounted or network folder, so listing it may send requests; if it shows your files decrypted, a provider sees none of them: watch the folder that is synced");
        }
        let (watch, began) = (Watch::begin(&self.folder, &*terminal)?, SystemTime::now());
        terminal.clear();
        let until = self.length.map_or("until Ctrl-C".into(), |it| format!("for {}", span(it)));
        terminal.notice(&format!(
            "watching {} in {} {until}; work as you usually do",
            count(watch.files(), "file"),
            show_path(&self.folder)
        ));
        if self.out.is_none() && !session.global.json {
            terminal.notice("with `--out REPORT.html`, it would also draw what it sees");
        }
        let watched = watch.run(self.length, &*terminal);

        // A report that cannot be written must not cost the findings.
        let written = self.out.as_deref().map(|report| {
            let page = watch_page(&self.folder, &local_time(began), &watched);
            report_file::write(report, &page).map(|()| report)
        });
        let mut json = if session.global.json { self.json(began, &watched) } else { json!({}) };
        if let Some(Ok(report)) = written {
            set_name(&mut json, "report", report.as_os_str().as_encoded_bytes());
        }
        session.report(json, self.text(&watched))?;
        if let Some(report) = written.transpose()? {
            terminal.notice(&format!("the picture is in {}", show_path(report)));
        }
        match watched.cut_short {
            Some(why) => fail!(Io, "the watch ended early, because {why}"),
            None => Ok(()),
        }
    }

    fn text(&self, watched: &Watched) -> String {
        let mut text = format!("What a sync provider could see of {}\n", show_path(&self.folder));
        text.extend(
            watched.observations().iter().chain(&watched.warnings()).map(|it| wrapped("  - ", it)),
        );
        text += "\nA watch cannot show\n";
        text.extend(watched.cannot_show().iter().map(|it| wrapped("  - ", it)));
        text
    }

    fn json(&self, began: SystemTime, watched: &Watched) -> Value {
        let change = |change: &Change| {
            let mut json = json!({ "at_seconds": change.at.as_secs_f64(), "deed": change.deed, "bytes": change.bytes });
            set_name(&mut json, "name", &change.name);
            json
        };
        let mut json = json!({
            "began": exact_time(began),
            "seconds": watched.length.as_secs_f64(),
            "files": watched.files,
            "skipped": watched.skipped,
            "is_cut_short": watched.cut_short,
            "observations": watched.observations(),
            "warnings": watched.warnings(),
            "method": watched.method(),
            "cannot_show": watched.cannot_show(),
        });
        json["changes"] = watched.changes.iter().map(change).collect();
        set_name(&mut json, "folder", self.folder.as_os_str().as_encoded_bytes());
        json
    }
}
