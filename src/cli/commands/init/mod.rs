//! `caligo init`

mod summary;

use std::time::Duration;

use caligo_report::{Result, error, fail, show_path};
use caligo_store::Location;
use caligo_sync::Wishes;
use clap::{Args, ValueEnum};

use crate::cli::arguments::{self, Cost};
use crate::cli::output::set_location;
use crate::cli::session::Session;
use crate::header;
use crate::vault::{DefaultVault, Locked, Vault};
use summary::{about_cluster, about_remote, about_split, about_sync};

/// Create a vault
#[derive(Args)]
pub struct Init {
    /// Where the vault lives, and what it hides [default: sync in a folder, split on two servers, cluster on a cluster, else remote]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// What the vault can store [default: 1GiB; cluster: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    capacity: Option<u64>,
    /// The unit in which changes to a file are found and stored, and a cluster's longest value
    /// [default: up to 256KiB; remote, split: from 16KiB; cluster: 4KiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    block_size: Option<u64>,
    /// How many files the folder grows to [default: as the capacity needs]
    #[arg(long, value_name = "N", help_heading = "Sync mode")]
    slots: Option<u64>,
    /// The size of each of those files [default: up to 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size, help_heading = "Sync mode")]
    slot_size: Option<u64>,
    /// How many slots each epoch rewrites [default: 2]
    #[arg(long, value_name = "K", help_heading = "Sync mode")]
    drip_rate: Option<u64>,
    /// The time between the epochs of a drip [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = arguments::time, help_heading = "Sync mode")]
    drip_time: Option<Duration>,
    /// How long replaced data is kept for devices that lag [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = arguments::time, help_heading = "Sync mode")]
    grace: Option<Duration>,
    /// How many accesses the log gathers before they are merged. More means less traffic, and a
    /// longer first download [default: 8MiB of blocks, if --memory allows]
    #[arg(long, value_name = "N", help_heading = "Remote mode")]
    period: Option<u64>,
    /// Into how many parts the keys are split, for good. `caligo plan` suggests a number [default: 1]
    #[arg(long, value_name = "N", help_heading = "Cluster mode")]
    shards: Option<u64>,
    #[command(flatten)]
    cost: Cost,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mode {
    /// A folder that a sync client carries. It hides what you write, and under a drip how much and when
    Sync,
    /// S3, `caligo serve store` or a network disk, for a team. It hides which blocks are read or written
    Remote,
    /// Two `caligo serve split` at different providers, for a thin link. It hides the same
    Split,
    /// `caligo serve cluster`, for a service with heavy load. It hides which keys are read or written
    Cluster,
}

impl Init {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let Self {
            mode,
            capacity,
            block_size,
            slots,
            slot_size,
            drip_rate,
            drip_time,
            grace,
            period,
            shards,
            cost,
        } = self;
        let options = &mut session.options;
        options.wishes =
            Wishes { capacity, slots, slot_size, block_size, drip_rate, drip_time, grace };
        (options.period, options.stretching) = (period, cost.stretching());
        options.shards = shards;
        options.mode = mode.map(|mode| match mode {
            Mode::Sync => crate::Mode::Sync,
            Mode::Remote => crate::Mode::Remote,
            Mode::Split => crate::Mode::Split,
            Mode::Cluster => crate::Mode::Cluster,
        });
        let (vault, next) = match session.named_vault()? {
            Some(location) => {
                let locked = Locked::at(&location, &session.options)?;
                locked.check_vacant()?;
                let vault =
                    locked.create(&session.global.passphrase().get_new()?, Default::default())?;
                let named = match vault.location() {
                    // Its line holds a credential.
                    Location::Server(_) | Location::Split(_) => "LOCATION".into(),
                    _ => quoted(&show_path(&location)),
                };
                let command = if let header::Mode::Cluster(_) = vault.mode() {
                    "serve redis"
                } else {
                    "put FOLDER"
                };
                (vault, format!("Next: caligo --vault {named} {command}"))
            }
            None if matches!(mode, Some(Mode::Remote | Mode::Split | Mode::Cluster)) => {
                fail!(Invalid, "name the place for this vault with --vault or CALIGO_VAULT")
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
        let (mut json, about) = match vault.mode() {
            header::Mode::Sync(settings) => about_sync(settings),
            header::Mode::Remote(settings) => about_remote(settings, vault.location()),
            header::Mode::Split(settings) => about_split(settings),
            header::Mode::Cluster(settings) => about_cluster(settings),
        };
        json["recovery_key"] = vault.recovery_key().into();
        set_location(&mut json, vault.location());
        let text = format!(
            "Created a vault in {}.\n\n{}\n\n{about}\n\n{next}",
            vault.location(),
            about_recovery_key(&vault)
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
    let is_plain = word.chars().all(|it| it.is_alphanumeric() || "/._-:".contains(it));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
