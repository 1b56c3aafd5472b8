//! One shard on one core, beside the fastest oblivious map in Rust.

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_cluster::{Answer, Balancer, Links, Settings, Shape, Shard, ShardCall, Storage};
use caligo_host::{RealDisk, SystemClock};
use caligo_oblivious::Rows;
use caligo_report::Result;
use caligo_store::FolderStore;
use caligo_testkit::noise;
use parking_lot::Mutex;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{OBJECT_SIZE, OBJECTS};
use crate::bench::{Bench, row};

const EPOCHS: usize = 12;

/// Counts only the time in the shard, which has its own thread for the passes.
struct Timed(Vec<Shard>, rayon::ThreadPool, Mutex<Duration>);

impl Links for Timed {
    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let start = Instant::now();
        self.1
            .install(|| self.0.call(shard, call, rows))
            .inspect(|_| *self.2.lock() += start.elapsed())
    }
}

/// Requests a second, at each size of batch.
fn own_rates(bench: &Bench) -> Vec<(usize, f64)> {
    let settings = Settings { block_size: OBJECT_SIZE as u32, blocks: OBJECTS, shards: 1 };
    let store =
        Arc::new(FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), bench.path("shard")));
    let storage = Storage::scratch(store).unwrap();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let timed = Arc::new(Timed(
        vec![Shard::new(storage.clone(), Shape::new(settings, [0; 16]), 0)],
        pool,
        Mutex::default(),
    ));
    let balancer = Balancer::new(settings, storage, timed.clone(), Default::default());
    let rate = |batch: usize| {
        let epoch = |seed| {
            drop(balancer.exchange(&noise(seed, batch * settings.request_len()), None, 0).unwrap())
        };
        epoch(0);
        *timed.2.lock() = Duration::ZERO;
        (1..=EPOCHS as u64).for_each(epoch);
        (batch, (EPOCHS * batch) as f64 / timed.2.lock().as_secs_f64())
    };
    [4096, 16_384, 32_768, 65_536].map(rate).into()
}

pub fn one_shard(bench: &Bench) {
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/rostl/Cargo.toml");
    bench.run(&format!("RUSTFLAGS=-Ctarget-cpu=native {} build --release --locked --manifest-path '{manifest}' --target-dir peer", env!("CARGO")));
    // Threads and processes that start from here on inherit the one core. The shared pool must not.
    rayon::join(|| (), || ());
    let (all, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    one.set((0..CpuSet::MAX_CPU).find(|core| all.is_set(*core)).unwrap());
    sched_setaffinity(None, &one).unwrap();
    let (own, peer) =
        (own_rates(bench), bench.run("peer/release/rostl-peer").trim().parse::<f64>().unwrap());
    sched_setaffinity(None, &all).unwrap();
    let best = own.iter().map(|it| it.1).fold(0.0, f64::max);
    let rates: Vec<_> =
        own.iter().map(|(batch, rate)| format!("{:.0}K/s at {batch}", rate / 1e3)).collect();
    row(
        "one shard on one core, with its log",
        rates.join(", "),
        format!("rostl: {:.1}K/s", peer / 1e3),
        &format!("{:.1} times as fast", best / peer),
        "2",
        best >= 2.0 * peer,
    );
}
