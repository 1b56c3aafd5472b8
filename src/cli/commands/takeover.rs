//! `caligo takeover`

use caligo_records::Takeover as How;
use caligo_report::{Result, size};
use clap::Args;
use serde_json::json;

use crate::cli::session::Session;
use crate::header::Mode;

/// Make this device the vault's writer
///
/// Stop writing on the last one first, and let the folder finish syncing. A split vault needs this
/// only if a device was lost while it had the vault open; it is then rebuilt from its last checkpoint.
#[derive(Args)]
pub struct Takeover {
    /// If the last writer's work will never arrive, go back to the newest state that is whole. In a
    /// remote or cluster vault: end other devices' unfinished commands now, and take back their room
    #[arg(long, conflicts_with = "keep_newest")]
    drop_unfinished: bool,
    /// If the last writer's work will never arrive, keep the newest state, without what is missing
    #[arg(long)]
    keep_newest: bool,
}

impl Takeover {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let how = match self {
            Self { drop_unfinished: true, .. } => How::DropUnfinished,
            Self { keep_newest: true, .. } => How::KeepNewest,
            _ => How::Lossless,
        };
        let vault = session.open_stoppable()?;
        if let Mode::Remote(_) | Mode::Cluster(_) = vault.mode() {
            if how != How::DropUnfinished {
                return session.report(
                    json!({ "was_writer": true, "losses": [] }),
                    "Every device writes this vault, so there is nothing to take over.",
                );
            }
            let freed = size(vault.dismiss_writers()?);
            let loss = format!(
                "Ended the unfinished commands of other devices, which had noted {freed} as stored."
            );
            return session.report(json!({ "was_writer": true, "losses": [loss] }), &loss);
        }
        let losses = vault.take_over(how)?;
        let json = json!({ "was_writer": losses.is_none(), "losses": losses.as_deref().unwrap_or_default() });
        let text = match losses {
            None => "This device is the writer already.".into(),
            Some(losses) if losses.is_empty() => "This device is the writer now.".into(),
            Some(losses) => format!(
                "This device is the writer now. Run `caligo check`, since this had a cost:\n- {}",
                losses.join("\n- ")
            ),
        };
        session.report(json, text)
    }
}
