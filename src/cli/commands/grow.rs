//! `caligo grow`

use caligo_report::{Result, size};
use clap::Args;
use serde_json::json;

use crate::cli::arguments::{self, Queue};
use crate::cli::costs::Costs;
use crate::cli::session::Session;
use crate::header::Mode;

/// Raise the vault's capacity
#[derive(Args)]
pub struct Grow {
    /// The new capacity. The provider learns it
    #[arg(value_name = "SIZE", value_parser = arguments::size)]
    capacity: u64,
    #[command(flatten)]
    queue: Queue,
}

impl Grow {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.queue = self.queue.queue;
        let vault = session.open_stoppable()?;
        let (capacity, committed) = vault.grow(self.capacity)?;
        let space = match vault.mode() {
            Mode::Sync(_) => format!("Its folder grows to at most {}", size(2 * capacity)),
            Mode::Remote(settings) => {
                format!("The store comes to hold up to {}", Costs::of(&settings, capacity).stored())
            }
            Mode::Split(_) | Mode::Cluster(_) => {
                "`caligo status` says what the servers come to hold".into()
            }
        };
        let text = format!("The vault stores {}. {space}.", size(capacity));
        session.report_change(json!({ "capacity_bytes": capacity }), text, committed)
    }
}
