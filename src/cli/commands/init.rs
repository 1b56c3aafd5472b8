//! `caligo init`

use std::time::Duration;

use caligo_report::{Result, count, error, show_path, size};
use caligo_sync::Wishes;
use clap::{Args, ValueEnum};
use serde_json::json;

use crate::cli::arguments::{self, Cost};
use crate::cli::output::{set_name, span};
use crate::cli::session::Session;
use crate::vault::{DefaultVault, Locked, Vault};

/// Create a vault
#[derive(Args)]
pub struct Init {
    /// Where the vault lives, and what it hides
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,
    /// What the vault can store. Its folder grows to twice this [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    capacity: Option<u64>,
    /// The unit in which changes to a file are found and stored [default: up to 256KiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    block_size: Option<u64>,
    /// How many files the folder grows to [default: as the capacity needs]
    #[arg(long, value_name = "N")]
    slots: Option<u64>,
    /// The size of each of those files [default: up to 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    slot_size: Option<u64>,
    /// How many slots each epoch rewrites [default: 2]
    #[arg(long, value_name = "K")]
    drip_rate: Option<u64>,
    /// The time between the epochs of a drip [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    drip_time: Option<Duration>,
    /// How long replaced data is kept for devices that lag [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    grace: Option<Duration>,
    #[command(flatten)]
    cost: Cost,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Mode {
    /// A folder that a sync client carries. It hides what you write, how much, and when
    #[default]
    Sync,
}

impl Init {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let Self {
            mode: Mode::Sync,
            capacity,
            block_size,
            slots,
            slot_size,
            drip_rate,
            drip_time,
            grace,
            cost,
        } = self;
        session.options.wishes =
            Wishes { capacity, slots, slot_size, block_size, drip_rate, drip_time, grace };
        session.options.stretching = cost.stretching();
        let (vault, next) = match session.named_vault()? {
            Some(folder) => {
                let locked = Locked::at(&folder, &session.options)?;
                locked.check_vacant()?;
                let vault =
                    locked.create(&session.global.passphrase().get_new()?, Default::default())?;
                (vault, format!("Next: caligo --vault {} put FOLDER", quoted(&show_path(&folder))))
            }
            None => {
                let default = DefaultVault::find(&session.options)?;
                default.locked()?.check_vacant()?;
                let vault = default
                    .create()?
                    .ok_or_else(|| error!(Exists, "the default vault exists already"))?;
                (vault, format!("{}\n\nNext: caligo put FOLDER", about_default(&default)))
            }
        };
        let settings = vault.settings();
        let (capacity, daily) =
            (settings.capacity(settings.slots), settings.daily_upload(settings.drip_time));
        let mut json = json!({
            "mode": "sync",
            "recovery_key": vault.recovery_key(),
            "capacity_bytes": capacity,
            "slots": settings.slots,
            "slot_size_bytes": settings.slot_size,
            "block_size_bytes": settings.block_size,
            "drip_rate": settings.drip_rate,
            "drip_time_seconds": settings.drip_time.as_secs_f64(),
            "daily_upload_bytes": daily,
        });
        set_name(&mut json, "location", vault.folder().as_os_str().as_encoded_bytes());
        let text = format!(
            "Created a vault in {}.\n\n{}\n\n\
             Space    It stores {}. Its folder grows to at most {}, in {} of {}.\n\
             Traffic  `caligo drip` rewrites {} every {}, which is {} a day.\n\
             Hidden   Contents, names, the number of files, and which of them change.\n\
             Leaks    The vault's size and settings, and when this device drips. A change made\n         \
             without a drip also shows when it was made, and roughly how large it is.\n\n{next}",
            show_path(vault.folder()),
            about_recovery_key(&vault),
            size(capacity),
            size(2 * capacity),
            count(settings.slots, "slot"),
            size(settings.slot_size.into()),
            count(settings.drip_rate, "slot"),
            span(settings.drip_time),
            size(daily),
        );
        session.report(json, text)
    }
}

pub fn about_recovery_key(vault: &Vault) -> String {
    format!(
        "Recovery key: {}\nIt opens the vault in place of any passphrase. Keep it safe, away from this device.",
        vault.recovery_key()
    )
}

pub fn about_default(default: &DefaultVault) -> String {
    format!(
        "The key file {} opens it on this device.\n\
         To put it into a synced folder, under a passphrase: caligo move FOLDER",
        show_path(&default.key_file())
    )
}

/// As a shell would need it.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || "/._-".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
