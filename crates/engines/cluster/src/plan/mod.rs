//! The planner (section 6 of the paper): the fewest machines like this one that serve a load.
//!
//! Requests arrive evenly. Each waits half an epoch for the next to start, and then through it.

mod calibration;

use std::sync::Arc;
use std::time::Duration;

use caligo_report::{Result, fail};
use caligo_store::Store;

use crate::bound::batch_size;
use crate::settings::SHARDS;
use crate::shard::snapshot_share;
use crate::{Settings, Shape, Wishes};
use calibration::Calibration;

/// They take turns at the shards, so more than a few only wait.
const BALANCERS: std::ops::RangeInclusive<u64> = 1..=8;
const EPOCHS_OF_LATENCY: f64 = 1.5;
/// A request's way through the proxy and TLS, as a multiple of sealing and opening it. It is not
/// timed, since that would take a server. This is the ratio in profiles. An epoch's requests
/// travel in one message, so more cores do not shorten it.
const CLIENT_PER_SEAL: f64 = 3.0;
/// The most rows of a batch that a node holds at once, as a multiple of the batch, with its bins.
const BATCH_COPIES: u64 = 12;
const USABLE_MEMORY: f64 = 0.8;

/// What a service needs.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// How many values.
    pub objects: u64,
    /// The longest, in bytes.
    pub object_size: u64,
    /// Requests a second.
    pub throughput: f64,
    /// The most that a request may take on average.
    pub latency: Duration,
}

/// A set-up, and how it should do under the demand.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// What to create the vault with.
    pub settings: Settings,
    /// Whether one process, with the proxy beside it, does it all. Otherwise each balancer and
    /// each shard has a machine.
    pub is_one_process: bool,
    /// How many balancers.
    pub balancers: u64,
    /// What a node with one shard needs.
    pub memory: u64,
    /// The requests in one balancer's epoch.
    pub batch: u64,
    /// The mean latency.
    pub latency: Duration,
    /// The most requests a second that stay within the demanded latency.
    pub most_throughput: f64,
}

impl Calibration {
    fn dealing(&self, rows: u64) -> f64 {
        self.deal * rows as f64 * (rows as f64).log2()
    }

    /// How long a shard takes for a batch of `rows`.
    fn shard(&self, shape: &Shape, rows: u64) -> f64 {
        let (segments, hand) = (shape.segments as u64, shape.largest_hand() as u64);
        let bin = batch_size(rows, segments);
        let rest = if bin.is_multiple_of(hand) { 0.0 } else { self.sweep.at((bin % hand) as f64) };
        let sweeps = ((bin / hand) as f64 * self.sweep.at(hand as f64) + rest)
            * (shape.segments * shape.segment_slots) as f64;
        let dealing = if segments > 1 { self.dealing(segments * bin) } else { 0.0 };
        let entry = rows as usize * shape.settings.request_len();
        let snapshot = snapshot_share(shape, entry) * shape.shard_bytes() as f64;
        // The snapshot is stored beside the pass, but takes its cores and the next entry's disk.
        sweeps + dealing + (entry as f64 + snapshot) * self.put_byte
    }

    /// From the start of one of a balancer's epochs to that of its next. No balancers stands for one process.
    fn epoch(&self, shape: &Shape, balancers: u64, requests: u64) -> f64 {
        let shards = u64::from(shape.settings.shards);
        let rows = batch_size(requests, shards);
        let (shard, balancer) =
            (self.shard(shape, rows) + self.least_epoch, self.balance.at(requests as f64));
        if balancers == 0 {
            let client = CLIENT_PER_SEAL * self.seal * requests as f64;
            return balancer + shard + client;
        }
        let moving = self.dealing(shards * rows) + self.seal * (shards * rows) as f64;
        let turn = shard + moving + self.share_in_turn * balancer;
        (shard + moving + balancer + self.seal * requests as f64).max(balancers as f64 * turn)
    }

    fn try_setup(&self, demand: &Demand, settings: Settings, balancers: u64) -> Option<Plan> {
        let (shape, most) = (Shape::new(settings, Default::default()), settings.max_batch() as u64);
        let memory = shape.shard_bytes() + BATCH_COPIES * most * settings.request_len() as u64;
        if memory as f64 > USABLE_MEMORY * self.memory as f64 {
            return None;
        }
        let batches = std::iter::successors(Some(1), |size| {
            (*size < most).then(|| most.min(size + size / 32 + 1))
        });
        let points = batches.map(|batch| (batch, self.epoch(&shape, balancers, batch)));
        let points: Vec<_> = points
            .take_while(|(_, epoch)| EPOCHS_OF_LATENCY * epoch <= demand.latency.as_secs_f64())
            .collect();
        let throughput = |&(batch, epoch): &(u64, f64)| (batch * balancers.max(1)) as f64 / epoch;
        let &(batch, epoch) = points.iter().find(|point| throughput(point) >= demand.throughput)?;
        let (latency, most_throughput) = (
            Duration::from_secs_f64(EPOCHS_OF_LATENCY * epoch),
            points.iter().map(throughput).fold(0.0, f64::max),
        );
        Some(Plan {
            settings,
            is_one_process: balancers == 0,
            balancers: balancers.max(1),
            memory,
            batch,
            latency,
            most_throughput,
        })
    }
}

impl Plan {
    /// Measures this machine for some seconds, with the empty `scratch` as its storage, which the
    /// caller then deletes. `None` if no set-up of such machines meets the demand.
    pub fn cheapest(demand: &Demand, scratch: Arc<dyn Store>) -> Result<Option<Self>> {
        if demand.objects == 0
            || demand.latency.is_zero()
            || !demand.throughput.is_normal()
            || demand.throughput < 0.0
        {
            fail!(Invalid, "the objects, the throughput and the latency must be above zero");
        }
        let capacity = Some(demand.objects.saturating_mul(demand.object_size));
        let alone = Settings::choose(&Wishes {
            capacity,
            block_size: Some(demand.object_size),
            ..Wishes::default()
        })?;
        let calibration = Calibration::measure(alone, scratch)?;
        let with_machines = |machines: u64| {
            // Beyond 64, only round numbers of shards are tried.
            let splits = BALANCERS
                .filter_map(|balancers| Some((balancers, machines.checked_sub(balancers)?)));
            let splits = splits.filter(|(_, shards)| {
                SHARDS.contains(shards) && (*shards <= 64 || shards.is_multiple_of(32))
            });
            let plans = splits.filter_map(|(balancers, shards)| {
                calibration.try_setup(
                    demand,
                    Settings { shards: shards as u32, ..alone },
                    balancers,
                )
            });
            plans.min_by_key(|plan| plan.latency)
        };
        Ok(calibration
            .try_setup(demand, alone, 0)
            .or_else(|| (2..=BALANCERS.end() + SHARDS.end()).find_map(with_machines)))
    }
}
