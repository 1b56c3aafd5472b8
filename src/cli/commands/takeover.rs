//! `caligo takeover`

use caligo_records::Takeover as How;
use caligo_report::Result;
use clap::Args;
use serde_json::json;

use crate::cli::session::Session;

/// Make this device the vault's writer
///
/// Stop writing on the last one first, and let the folder finish syncing.
#[derive(Args)]
pub struct Takeover {
    /// If the last writer's work will never arrive, go back to the newest state that is whole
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
        let losses = session.open_stoppable()?.take_over(how)?;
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
