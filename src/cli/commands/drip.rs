//! `caligo drip`

use std::time::Duration;

use caligo_report::{Progress, Result, count, fail, size, span};
use caligo_sync::{DripLimit, Settings};
use clap::Args;
use serde_json::json;

use crate::cli::arguments;
use crate::cli::session::Session;
use crate::header::Mode;
use crate::vault::{self, Vault};

/// Shorter than the fastest pace.
const POLL: Duration = Duration::from_millis(5);

/// Publish at a steady rate, which hides whether, when and how much you write
///
/// In remote, split and cluster mode it takes `--pace`, and hides reading too. Other commands on this device go through it.
#[derive(Args)]
pub struct Drip {
    /// Stop after this many epochs
    #[arg(long, value_name = "N")]
    epochs: Option<u64>,
    /// Stop once nothing is pending. The provider sees when that is
    #[arg(long)]
    until_drained: bool,
    /// Publish what is pending at once, as a burst. Then stop, unless --epochs is given
    #[arg(long)]
    catch_up: bool,
    /// The time between epochs [default: the vault's]
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    drip_time: Option<Duration>,
}

impl Drip {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let vault = session.open_stoppable()?;
        let Mode::Sync(settings) = vault.mode() else { return self.pace(session, &vault) };
        let interval = self.drip_time.unwrap_or(settings.drip_time);
        let limit = DripLimit { epochs: self.epochs, until_drained: self.until_drained };
        let (epochs, committed) =
            vault.drip(vault::Drip { interval, limit, catch_up: self.catch_up }, || {
                session.terminal.notice(&about_drip(settings, interval));
            })?;
        let text = if self.catch_up && epochs == 0 {
            "Caught up.".into()
        } else {
            format!("Published {}.", count(epochs, "epoch"))
        };
        session.report_change(json!({ "epochs": epochs }), text, committed)
    }

    /// The drip of the other modes, whose epochs are batches.
    fn pace(&self, session: &mut Session, vault: &Vault) -> Result<()> {
        if self.drip_time.is_some() {
            fail!(Invalid, "`--drip-time` is for sync mode; this vault takes `--pace INTERVAL`");
        }
        if self.epochs.is_none() && (self.catch_up || self.until_drained) {
            match vault.pending_at_pace()? {
                Some(1..) => fail!(
                    NotNow,
                    "the running pace publishes what is pending within the hour, or when you stop it"
                ),
                None if matches!(vault.mode(), Mode::Split(_)) => vault.catch_up()?,
                _ => {}
            }
            return session.report_change(
                json!({ "epochs": 0 }),
                "Nothing is pending.",
                Default::default(),
            );
        }
        vault.keep_pace()?;
        session.terminal.notice("other commands on this device now go through this drip");
        while !session.terminal.should_stop()
            && self.epochs.is_none_or(|most| vault.paced_batches() < most)
        {
            std::thread::sleep(POLL);
        }
        let batches = vault.end_pace()?;
        let text = format!("Kept the pace for {}.", count(batches, "epoch"));
        session.report_change(json!({ "epochs": batches }), text, Default::default())
    }
}

pub fn about_drip(settings: Settings, interval: Duration) -> String {
    let (slots, daily) = (count(settings.drip_rate, "slot"), size(settings.daily_upload(interval)));
    format!("dripping {slots} every {}, which is {daily} a day", span(interval))
}
