//! What `--pace` asks for: a fixed batch at a fixed interval, real or dummy.

mod cost;

use std::time::Duration;

use caligo_records::Beat;
use caligo_report::{Result, fail};

use crate::header::Mode;
pub use cost::DailyCost;

/// What a batch carries, unless its size is given.
const USUAL_BATCH_BYTES: usize = 256 << 10;
const MAX_USUAL_BATCH: usize = 1024;
/// The longest that a paced split vault goes without a checkpoint.
pub const CHECKPOINT_TIME: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub interval: Duration,
    /// In blocks. Each mode has its own default, and rounds up to a size that it can send.
    pub batch: Option<u32>,
}

impl Pace {
    /// The pace as a vault in this mode keeps it.
    pub fn beat(self, mode: Mode) -> Result<Beat> {
        let most = match mode {
            Mode::Sync(_) => fail!(
                Invalid,
                "`--pace` is not for sync mode, where `caligo drip` and `caligo mount` keep a steady rate; `--drip-time` sets it"
            ),
            Mode::Remote(settings) => settings.max_batch(),
            Mode::Split(settings) => settings.round_len(),
            Mode::Cluster(settings) => settings.max_batch(),
        };
        let usual =
            (USUAL_BATCH_BYTES / mode.block_size() as usize).clamp(1, most.min(MAX_USUAL_BATCH));
        let batch = self.batch.map_or(usual, |blocks| blocks as usize);
        if batch > most {
            fail!(
                Invalid,
                "a batch of this vault has at most {most} blocks; choose a smaller `--pace-batch`"
            );
        }
        let batch = if let Mode::Remote(_) = mode { batch.next_power_of_two() } else { batch };
        Ok(Beat { interval: self.interval, batch })
    }
}
