//! `caligo status`

mod cluster;

use caligo_remote::HistoryCode;
use caligo_report::{Result, count, escape, size, span};
use caligo_sync::Reading;
use clap::Args;
use serde_json::{Value, json};

use crate::cli::costs::{Costs, SPLIT_TRAFFIC};
use crate::cli::output::{merged, set_location};
use crate::cli::session::Session;
use crate::header::Mode;
use crate::vault::{self, EngineStatus, SyncStatus};

type Rows = Vec<(&'static str, String)>;

/// Show the vault's space, what is pending, and how far this device has followed it
#[derive(Args)]
pub struct Status {
    /// Read a sync vault that is older than this device has seen it
    #[arg(long)]
    allow_old: bool,
    /// Check a remote vault against the history code that another device was shown
    #[arg(long, value_name = "CODE", conflicts_with = "allow_old")]
    history: Option<HistoryCode>,
}

impl Status {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.reading = if self.allow_old { Reading::Old } else { Reading::Current };
        let vault = session.open()?;
        self.history.iter().try_for_each(|code| vault.compare_history(code))?;
        let status = vault.status()?;
        let (mode, blocks, json, own_rows) = match &status.engine {
            EngineStatus::Sync(sync) => {
                let slots = format!(
                    "{} of {}",
                    count(sync.engine.slots, "slot"),
                    size(sync.engine.settings.slot_size.into())
                );
                ("sync", slots, sync_json(&status, sync), sync_rows(&status, sync))
            }
            EngineStatus::Remote(remote) => {
                let (json, rows) = about_remote(remote, status.capacity, self.history.as_ref());
                (
                    "remote",
                    format!("blocks of {}", size(remote.settings.block_size.into())),
                    json,
                    rows,
                )
            }
            EngineStatus::Cluster(cluster) => {
                let (json, rows) = cluster::about(cluster);
                (
                    "cluster",
                    format!("blocks of {}", size(cluster.settings.block_size.into())),
                    json,
                    rows,
                )
            }
            EngineStatus::Paced { mode, cost, is_running } => {
                let pace =
                    format!("{}: {cost}", if *is_running { "running" } else { "not running" });
                let pending = matches!(mode, Mode::Split(_)).then(|| split_pending(&status));
                let json = json!({ "block_size_bytes": mode.block_size(), "is_dripping": is_running, "pace": cost.to_json() });
                let rows = pending.into_iter().chain([("Pace", pace)]).collect();
                (mode.name(), format!("blocks of {}", size(mode.block_size().into())), json, rows)
            }
            EngineStatus::Split(settings) => {
                let json = json!({ "block_size_bytes": settings.block_size, "most_stored_bytes": settings.most_stored_bytes() });
                let rows = vec![
                    split_pending(&status),
                    (
                        "Servers",
                        format!("hold up to {} together", size(settings.most_stored_bytes())),
                    ),
                    ("Traffic", SPLIT_TRAFFIC.into()),
                ];
                ("split", format!("blocks of {}", size(settings.block_size.into())), json, rows)
            }
        };
        let mut rows = vec![
            ("Vault", format!("{} ({mode} mode)", status.location)),
            ("Capacity", format!("{}, in {blocks}", size(status.capacity))),
        ];
        if !matches!(&status.engine, EngineStatus::Cluster(it) if !it.settings.holds_files()) {
            rows.extend(space_rows(&status));
        }
        rows.extend(own_rows);
        rows.extend(status.warnings.iter().map(|warning| ("Warning", warning.clone())));
        let rows = rows.into_iter().map(|(label, text)| format!("{label:9} {text}\n"));
        session.report(merged(to_json(&status, mode), json), rows.collect::<String>())?;
        status.space.map(drop)
    }
}

fn to_json(status: &vault::Status, mode: &str) -> Value {
    let space = status.space.as_ref().ok();
    let mut json = json!({
        "mode": mode,
        "capacity_bytes": status.capacity,
        "used_bytes": space.map(|it| it.live + it.snapshots),
        "free_bytes": space.map(|it| it.capacity.saturating_sub(it.live + it.snapshots)),
        "live_bytes": space.map(|it| it.live),
        "snapshot_bytes": space.map(|it| it.snapshots),
        "returning_bytes": status.returning_bytes(),
        "unfinished_bytes": space.map(|it| it.unfinished),
        "items": space.map(|it| it.inodes),
        "pending_bytes": status.pending_bytes,
        "warnings": status.warnings,
        "error": status.space.as_ref().err(),
    });
    set_location(&mut json, &status.location);
    json
}

fn space_rows(status: &vault::Status) -> Rows {
    let mut rows = Vec::new();
    if let Ok(space) = &status.space {
        let (used, paths) = (size(space.live + space.snapshots), count(space.inodes, "path"));
        let (live, snapshots) = (size(space.live), size(space.snapshots));
        rows.push((
            "Used",
            format!("{used}: {live} by {paths}, and {snapshots} by snapshots alone"),
        ));
        if space.unfinished > 0 {
            rows.push((
                "Partial",
                format!("{} from a `put` that has not finished", size(space.unfinished)),
            ));
        }
    }
    let returning = size(status.returning_bytes());
    rows.push(("Returning", format!("{returning} of replaced data, which does not count as used")));
    rows
}

fn split_pending(status: &vault::Status) -> (&'static str, String) {
    (
        "Pending",
        format!(
            "{} written since the last checkpoint, and lost if this device is",
            size(status.pending_bytes)
        ),
    )
}

fn about_remote(
    remote: &caligo_remote::Status,
    capacity: u64,
    compared: Option<&HistoryCode>,
) -> (Value, Rows) {
    let (costs, history) = (Costs::of(&remote.settings, capacity), &remote.history);
    let json = json!({
        "block_size_bytes": remote.settings.block_size,
        "period": remote.settings.period,
        "accesses": remote.positions,
        "levels": remote.levels,
        "history_code": history.to_string(),
    });
    let mut rows = vec![
        (
            "Store",
            format!(
                "up to {}; {} blocks accessed so far, {} now",
                costs.stored(),
                remote.positions,
                count(remote.levels, "level")
            ),
        ),
        ("Traffic", costs.traffic()),
        ("Requests", format!("on S3, {}", costs.requests())),
        ("History", format!("{history}, for `caligo status --history` on another device")),
    ];
    rows.extend(compared.map(|code| ("Compared", format!("{code} is part of this history"))));
    (merged(json, costs.to_json()), rows)
}

fn sync_json(status: &vault::Status, sync: &SyncStatus) -> Value {
    let (engine, settings) = (&sync.engine, sync.engine.settings);
    json!({
        "seconds_to_publish": sync.time_to_publish(status.pending_bytes).as_secs_f64(),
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
        "is_dripping": sync.dripping.is_some(),
        "drip_rate": settings.drip_rate,
        "drip_time_seconds": sync.drip_time().as_secs_f64(),
        "daily_upload_bytes": settings.daily_upload(sync.drip_time()),
        "missed_ticks": engine.missed_ticks,
    })
}

fn sync_rows(status: &vault::Status, sync: &SyncStatus) -> Rows {
    let (engine, settings) = (&sync.engine, sync.engine.settings);
    let (bytes, wait) =
        (size(status.pending_bytes), span(sync.time_to_publish(status.pending_bytes)));
    let pending = match (status.pending_bytes, sync.dripping) {
        (0, _) => "nothing".into(),
        (_, Some(_)) => format!("{bytes}, to be published in about {wait}"),
        (_, None) => format!("{bytes}, which `caligo drip` publishes in about {wait}"),
    };
    let writer = match &engine.writer {
        _ if engine.is_writer => "this device".into(),
        Some(name) => format!("another device, \"{}\"", escape(name.as_bytes())),
        None => "another device".into(),
    };
    let epoch = match engine.newest_epoch.saturating_sub(engine.epoch) {
        0 => engine.epoch.to_string(),
        behind => format!(
            "{}, which is {} behind, with {} to come",
            engine.epoch,
            count(behind, "epoch"),
            count(engine.late_slots, "slot")
        ),
    };
    let drip = format!(
        "{}: {} every {}, {} a day; {} missed",
        if sync.dripping.is_some() { "running" } else { "not running" },
        count(settings.drip_rate, "slot"),
        span(sync.drip_time()),
        size(settings.daily_upload(sync.drip_time())),
        count(engine.missed_ticks, "tick"),
    );
    vec![("Pending", pending), ("Writer", writer), ("Epoch", epoch), ("Drip", drip)]
}
