//! `caligo status`

use caligo_report::{Result, count, escape, show_path, size};
use caligo_sync::Reading;
use clap::Args;
use serde_json::{Value, json};

use crate::cli::output::{set_name, span};
use crate::cli::session::Session;
use crate::vault;

/// Show the vault's space, what is pending, and how far this device has synced
#[derive(Args)]
pub struct Status {
    /// Read a folder that is older than this device has seen it
    #[arg(long)]
    allow_old: bool,
}

impl Status {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.reading = if self.allow_old { Reading::Old } else { Reading::Current };
        let status = session.open()?.status()?;
        let rows = rows(&status).into_iter().map(|(label, text)| format!("{label:9} {text}\n"));
        session.report(to_json(&status), rows.collect::<String>())?;
        status.space.map(drop)
    }
}

fn to_json(status: &vault::Status) -> Value {
    let (engine, settings, space) =
        (&status.engine, status.engine.settings, status.space.as_ref().ok());
    let mut json = json!({
        "mode": "sync",
        "capacity_bytes": status.capacity,
        "used_bytes": space.map(|it| it.live + it.snapshots),
        "free_bytes": space.map(|it| it.capacity.saturating_sub(it.live + it.snapshots)),
        "live_bytes": space.map(|it| it.live),
        "snapshot_bytes": space.map(|it| it.snapshots),
        "returning_bytes": status.returning_bytes(),
        "unfinished_bytes": space.map(|it| it.unfinished),
        "items": space.map(|it| it.inodes),
        "pending_bytes": status.pending_bytes,
        "seconds_to_publish": status.time_to_publish().as_secs_f64(),
        "is_writer": engine.is_writer,
        "writer": engine.writer,
        "epoch": engine.epoch,
        "newest_epoch": engine.newest_epoch,
        "epochs_behind": engine.newest_epoch.saturating_sub(engine.epoch),
        "late_slots": engine.late_slots,
        "bad_slots": engine.bad_slots,
        "slots": engine.slots,
        "slot_size_bytes": settings.slot_size,
        "block_size_bytes": settings.block_size,
        "is_dripping": status.dripping.is_some(),
        "drip_rate": settings.drip_rate,
        "drip_time_seconds": status.drip_time().as_secs_f64(),
        "daily_upload_bytes": settings.daily_upload(status.drip_time()),
        "missed_ticks": engine.missed_ticks,
        "warnings": status.warnings,
        "error": status.space.as_ref().err(),
    });
    set_name(&mut json, "location", status.folder.as_os_str().as_encoded_bytes());
    json
}

fn rows(status: &vault::Status) -> Vec<(&'static str, String)> {
    let (engine, settings) = (&status.engine, status.engine.settings);
    let mut rows = vec![
        ("Vault", format!("{} (sync mode)", show_path(&status.folder))),
        (
            "Capacity",
            format!(
                "{}, in {} of {}",
                size(status.capacity),
                count(engine.slots, "slot"),
                size(settings.slot_size.into())
            ),
        ),
    ];
    if let Ok(space) = &status.space {
        let (used, paths) = (size(space.live + space.snapshots), count(space.inodes, "path"));
        rows.push((
            "Used",
            format!(
                "{used}: {} by {paths}, and {} by snapshots alone",
                size(space.live),
                size(space.snapshots)
            ),
        ));
        if space.unfinished > 0 {
            rows.push((
                "Partial",
                format!("{} from a `put` that has not finished", size(space.unfinished)),
            ));
        }
    }
    rows.push((
        "Returning",
        format!(
            "{} of replaced data, which does not count as used",
            size(status.returning_bytes())
        ),
    ));
    let (pending, wait) = (size(status.pending_bytes), span(status.time_to_publish()));
    rows.push((
        "Pending",
        match (status.pending_bytes, status.dripping) {
            (0, _) => "nothing".into(),
            (_, Some(_)) => format!("{pending}, to be published in about {wait}"),
            (_, None) => format!("{pending}, which `caligo drip` publishes in about {wait}"),
        },
    ));
    rows.push((
        "Writer",
        match &engine.writer {
            _ if engine.is_writer => "this device".into(),
            Some(name) => format!("another device, \"{}\"", escape(name.as_bytes())),
            None => "another device".into(),
        },
    ));
    rows.push((
        "Epoch",
        match engine.newest_epoch.saturating_sub(engine.epoch) {
            0 => engine.epoch.to_string(),
            behind => format!(
                "{}, which is {} behind, with {} to come",
                engine.epoch,
                count(behind, "epoch"),
                count(engine.late_slots, "slot")
            ),
        },
    ));
    rows.push((
        "Drip",
        format!(
            "{}: {} every {}, {} a day; {} missed",
            if status.dripping.is_some() { "running" } else { "not running" },
            count(settings.drip_rate, "slot"),
            span(status.drip_time()),
            size(settings.daily_upload(status.drip_time())),
            count(engine.missed_ticks, "tick"),
        ),
    ));
    rows.extend(status.warnings.iter().map(|warning| ("Warning", warning.clone())));
    rows
}
