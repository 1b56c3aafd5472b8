//! `caligo grow`

use caligo_report::{Result, size};
use clap::Args;
use serde_json::json;

use crate::cli::arguments::{self, Queue};
use crate::cli::session::Session;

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
        let (capacity, committed) = session.open_stoppable()?.grow(self.capacity)?;
        let text = format!(
            "The vault stores {}. Its folder grows to at most {}.",
            size(capacity),
            size(2 * capacity)
        );
        session.report_change(json!({ "capacity_bytes": capacity }), text, committed)
    }
}
