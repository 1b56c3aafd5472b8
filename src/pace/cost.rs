//! What a pace costs in a day, and what it can carry.

use std::fmt;
use std::time::Duration;

use caligo_records::Beat;
use caligo_remote::Estimate;
use caligo_report::{about, count, size, span};
use serde_json::{Value, json};

use super::CHECKPOINT_TIME;

use crate::header::Mode;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// It follows from public numbers, so it is the same for an idle vault and a busy one.
#[derive(Clone, Copy, Debug)]
pub struct DailyCost {
    beat: Beat,
    /// The most that the batches can read and write.
    carried: u64,
    download: u64,
    upload: u64,
    /// GETs, and PUTs and LISTs, where a store may bill them.
    requests: Option<(u64, u64)>,
}

impl DailyCost {
    /// For a vault that has grown to `capacity`.
    pub fn of(beat: Beat, mode: Mode, capacity: u64) -> Self {
        let blocks = DAY.div_duration_f64(beat.interval) * beat.batch as f64;
        let carried = blocks * f64::from(mode.block_size());
        let ([download, upload], requests) = match mode {
            Mode::Sync(_) => unreachable!("a sync vault has no beat"),
            Mode::Remote(settings) => {
                let estimate = Estimate::in_batches_of(
                    beat.batch,
                    &settings,
                    capacity / u64::from(settings.block_size),
                );
                let [gets, puts] = [estimate.gets_per_gib, estimate.puts_per_gib]
                    .map(|it| (it * carried / f64::from(1 << 30)) as u64);
                ([estimate.download * carried, estimate.upload * carried], Some((gets, puts)))
            }
            Mode::Split(settings) => {
                let wishes = caligo_split::Wishes {
                    capacity: Some(capacity),
                    block_size: Some(settings.block_size.into()),
                };
                let settings = caligo_split::Settings::choose(&wishes).unwrap_or(settings);
                let traffic = settings.traffic(blocks, DAY.div_duration_f64(CHECKPOINT_TIME));
                (traffic, None)
            }
            Mode::Cluster(settings) => ([blocks * settings.request_len() as f64; 2], None),
        };
        Self {
            beat,
            carried: carried as u64,
            download: download as u64,
            upload: upload as u64,
            requests,
        }
    }

    pub fn to_json(self) -> Value {
        json!({
            "interval_seconds": self.beat.interval.as_secs_f64(),
            "batch_blocks": self.beat.batch,
            "daily_carried_bytes": self.carried,
            "daily_download_bytes": self.download,
            "daily_upload_bytes": self.upload,
            "daily_get_requests": self.requests.map(|(gets, _)| gets),
            "daily_put_requests": self.requests.map(|(_, puts)| puts),
        })
    }
}

impl fmt::Display for DailyCost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (batch, interval) = (count(self.beat.batch, "block"), span(self.beat.interval));
        let [carried, down, up] = [self.carried, self.download, self.upload].map(size);
        write!(
            formatter,
            "{batch} every {interval}. A day of that carries up to {carried}, and costs about {down} down and {up} up"
        )?;
        match self.requests {
            Some((gets, puts)) => write!(
                formatter,
                ", and on S3 {} GETs and {} PUTs and LISTs",
                about(gets as f64),
                about(puts as f64)
            ),
            None => Ok(()),
        }
    }
}
