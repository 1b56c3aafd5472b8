//! `caligo share status`

use std::time::Duration;

use caligo_report::{Result, size, span};
use clap::Args;
use serde_json::{Value, json};

use super::{open, pace};
use crate::cli::session::Session;
use crate::share::{Account, Options};

/// Show the account as this device last saw it. Nothing is sent
#[derive(Args)]
pub struct Status {
    /// Show the recovery key too
    #[arg(long)]
    recovery_key: bool,
}

impl Status {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let account = open(session, options.clone())?;
        let (mut json, mut text) = describe(&account, &options)?;
        if self.recovery_key {
            json["recovery_key"] = account.recovery_key().into();
            text += &format!("\nRecovery key: {}", account.recovery_key());
        }
        session.report(json, text)
    }
}

pub fn seconds(seconds: u32) -> String {
    span(Duration::from_secs(seconds.into()))
}

pub fn describe(account: &Account, options: &Options) -> Result<(Value, String)> {
    let engine = account.remembered()?;
    let (plan, space, route) = (engine.plan(), engine.space(), engine.route());
    let proxy = route.proxy.as_ref().map(ToString::to_string);
    let drip = options.drip_rhythm()?;
    let json = json!({
        "mode": "share",
        "service": route.location.to_string(),
        "proxy": proxy,
        "has_passphrase": options.is_locked()?,
        "capacity_bytes": space.quota,
        "used_bytes": space.used,
        "largest_file_bytes": space.largest_file,
        "block_size_bytes": plan.block_size,
        "inbox_interval_seconds": plan.inbox_interval,
        "inbox_lifetime_seconds": plan.inbox_lifetime,
        "is_dripping": drip.is_some(),
        "pace": drip.map(|it| pace::as_json(it, &plan)),
    });
    let mut lines = vec![
        format!("Service  {}", route.location),
        format!("Proxy    {}", proxy.as_deref().unwrap_or("none")),
        format!("Space    {} of {} used", size(space.used), size(space.quota)),
        format!(
            "Files    each takes {} times a power of two, up to {}",
            size(plan.bytes(1)),
            size(plan.bytes(plan.largest_class()))
        ),
        format!(
            "Inbox    opens every {}, and keeps what was sent for {}",
            seconds(plan.inbox_interval),
            seconds(plan.inbox_lifetime)
        ),
    ];
    lines.extend(drip.map(|it| format!("Drip     {}", pace::in_words(it, &plan))));
    Ok((json, lines.join("\n")))
}
