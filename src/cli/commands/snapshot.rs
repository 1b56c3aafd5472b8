//! `caligo snapshot`

use caligo_report::{Result, escape};
use caligo_sync::Reading;
use clap::Subcommand;
use serde_json::{Value, json};

use crate::cli::arguments::Queue;
use crate::cli::output::{exact_time, local_time};
use crate::cli::session::Session;

/// Keep, list and delete states of the files
#[derive(Subcommand)]
pub enum Snapshot {
    /// Keep the files as they are now
    Create {
        /// What to call it [default: the time, in UTC]
        name: Option<String>,
        #[command(flatten)]
        queue: Queue,
    },
    /// List the snapshots, oldest first
    #[command(alias = "ls")]
    List {
        /// Read a folder that is older than this device has seen it
        #[arg(long)]
        allow_old: bool,
    },
    /// Delete a snapshot, and free what only it holds
    #[command(alias = "rm")]
    Delete {
        /// Its name
        name: String,
        #[command(flatten)]
        queue: Queue,
    },
}

impl Snapshot {
    pub fn run(self, session: &mut Session) -> Result<()> {
        match self {
            Self::Create { name, queue } => {
                session.options.queue = queue.queue;
                let vault = session.open_stoppable()?;
                let name =
                    name.map_or_else(|| vault.snapshots().map(|taken| name_for_now(&taken)), Ok)?;
                let committed = vault.create_snapshot(&name)?;
                let text = format!("Created snapshot {}", escape(name.as_bytes()));
                session.report_change(json!({ "name": name }), text, committed)
            }
            Self::List { allow_old } => {
                session.options.reading = if allow_old { Reading::Old } else { Reading::Current };
                let snapshots = session.open()?.snapshots()?;
                let json = |it: &crate::Snapshot| json!({ "name": it.name, "created": exact_time(it.created), "has_losses": it.has_losses });
                let line = |it: &crate::Snapshot| {
                    let remark = if it.has_losses { "  (some files are lost)" } else { "" };
                    format!("{}  {}{remark}\n", local_time(it.created), escape(it.name.as_bytes()))
                };
                session.report(
                    snapshots.iter().map(json).collect::<Value>(),
                    snapshots.iter().map(line).collect::<String>(),
                )
            }
            Self::Delete { name, queue } => {
                session.options.queue = queue.queue;
                let committed = session.open_stoppable()?.delete_snapshot(&name)?;
                session.report_change(json!({ "name": name }), "", committed)
            }
        }
    }
}

fn name_for_now(taken: &[crate::Snapshot]) -> String {
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%SZ").to_string();
    let mut names =
        std::iter::once(now.clone()).chain((2..).map(|number| format!("{now}-{number}")));
    names.find(|name| taken.iter().all(|it| it.name != *name)).expect("the names never end")
}
