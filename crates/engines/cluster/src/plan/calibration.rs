//! Times the real code of a client, a balancer and a shard on this machine, on samples.
//!
//! None of it depends on what rows hold, so they hold zeros.

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::MasterKey;
use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::{Result, error};
use caligo_store::{MemoryStore, Store};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::bins::Bins;
use crate::client::Sealer;
use crate::shard::segment;
use crate::{
    Action, Answer, Balancer, EpochMeters, Links, Request, Settings, Shape, Shard, ShardCall,
    ShardReport, Storage,
};

/// More than any cache holds.
const SAMPLE_BYTES: usize = 128 << 20;
const SAMPLE_BLOB_LEN: usize = 8 << 20;
const SAMPLE_TIME: Duration = Duration::from_millis(120);
/// Long enough for a snapshot, which deletes the log.
const EPOCH_SAMPLE_TIME: Duration = Duration::from_secs(1);

/// Seconds at some sizes, with straight lines between them.
pub struct Curve(Vec<(f64, f64)>);

/// Seconds, with all cores at work.
pub struct Calibration {
    /// For one slot's share of a probe and an apply, by the size of the bins, up to a hand.
    pub sweep: Curve,
    /// For a balancer's epoch, by its requests.
    pub balance: Curve,
    /// How much of that other balancers must wait for.
    pub share_in_turn: f64,
    /// To deal one row into bins and collect it, for each level of the network.
    pub deal: f64,
    /// To hash, seal and open one request, on one core.
    pub seal: f64,
    /// For an epoch of one request in a cluster of one value: its log entry, its anchor and the
    /// waking of threads.
    pub least_epoch: f64,
    /// To store each byte of a large blob.
    pub put_byte: f64,
    pub memory: u64,
}

fn time(work: impl FnMut() -> Result<()>) -> Result<f64> {
    time_for(SAMPLE_TIME, work)
}

/// The mean over a while, after one run to warm up.
fn time_for(span: Duration, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    work()?;
    let (start, mut runs) = (Instant::now(), 0.0);
    while runs == 0.0 || start.elapsed() < span {
        work()?;
        runs += 1.0;
    }
    Ok(start.elapsed().as_secs_f64() / runs)
}

impl Curve {
    fn measure(
        sizes: impl Iterator<Item = usize>,
        mut seconds: impl FnMut(usize) -> Result<f64>,
    ) -> Result<Self> {
        let mut sizes: Vec<_> = sizes.collect();
        sizes.dedup();
        sizes
            .into_iter()
            .map(|size| Ok((size as f64, seconds(size)?)))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn at(&self, size: f64) -> f64 {
        let after = self.0.partition_point(|point| point.0 < size).clamp(1, self.0.len() - 1);
        let ((left, low), (right, high)) = (self.0[after - 1], self.0[after]);
        low + (high - low) * (size - left) / (right - left)
    }
}

/// Shards that have no keys and take no time. They answer with the staged batch, and time the turns.
#[derive(Default)]
struct Empty(Mutex<Option<Arc<Rows>>>, Mutex<Duration>);

impl Links for Empty {
    fn call(&self, _: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let answers = match call {
            ShardCall::Probe(_) => Rows::zeroed(rows.len() + 1, 1).into(),
            ShardCall::Stage(_) => self.0.lock().insert(rows).clone(),
            _ => self.0.lock().take().unwrap_or(rows),
        };
        Ok((ShardReport::default(), answers))
    }

    fn in_turn(&self, work: &mut dyn FnMut()) -> Result<()> {
        let start = Instant::now();
        work();
        *self.1.lock() += start.elapsed();
        Ok(())
    }
}

fn sweep(shape: Shape) -> Result<Curve> {
    let (width, cores) = (shape.settings.slot_width(), rayon::current_num_threads());
    let segments =
        shape.segments.min((SAMPLE_BYTES / shape.segment_len()).max(1).next_multiple_of(cores));
    let slots = Rows::zeroed_for_sweeping(segments * shape.segment_slots, width);
    let mut slots =
        slots.ok_or_else(|| error!(TooLarge, "this machine has no memory for a sample"))?;
    // The cost steps up after each power of two.
    let hands = (4..=shape.largest_hand().ilog2()).map(|level| 1 << level);
    Curve::measure([1].into_iter().chain(hands.flat_map(|hand| [hand / 2 + 1, hand])), |bin| {
        let (mut probes, mut orders) =
            (Rows::zeroed(segments * bin, 1), Rows::zeroed(segments * bin, 1 + width));
        let seconds = time(|| {
            let work = slots
                .chunks()
                .par_chunks(shape.segment_slots * width)
                .zip(probes.chunks_mut().par_chunks_mut(bin));
            std::hint::black_box(
                work.map(|(slots, bin)| segment::probe(slots, width, bin)).sum::<u64>(),
            );
            let work = slots
                .chunks_mut()
                .par_chunks_mut(shape.segment_slots * width)
                .zip(orders.chunks_mut().par_chunks_mut(bin * (1 + width)));
            std::hint::black_box(
                work.map(|(slots, bin)| segment::apply(slots, width, bin).count()).sum::<u64>(),
            );
            Ok(())
        })?;
        Ok(seconds / slots.len() as f64)
    })
}

/// Also returns the share of that time in which no other balancer could use the shards.
fn balance(settings: Settings) -> Result<(Curve, f64)> {
    let (links, storage) =
        (Arc::new(Empty::default()), Storage::scratch(Arc::new(MemoryStore::default()))?);
    let (balancer, mut share) =
        (Balancer::new(settings, storage, links.clone(), EpochMeters::default()), 1.0);
    let sizes = [64, 16, 4, 2, 1].map(|part| settings.max_batch().div_ceil(part));
    let curve = Curve::measure([1].into_iter().chain(sizes), |requests| {
        let (rows, start) = (Rows::zeroed(requests, settings.request_width()), Instant::now());
        let seconds = time(|| Ok(balancer.exchange(rows.bytes(), None, 0).map(drop)?))?;
        share = std::mem::take(&mut *links.1.lock()).div_duration_f64(start.elapsed());
        Ok(seconds)
    })?;
    Ok((curve, share))
}

fn deal(settings: Settings) -> Result<f64> {
    let (len, bins) = (settings.max_batch(), 16);
    let places: Vec<_> = (0..len).map(|at| ((at * bins / len) as u64, Mask::YES)).collect();
    let seconds = time(|| {
        for width in [1, settings.request_width()] {
            let (bins, mut rows) = (Bins::new(&places, bins)?, Rows::zeroed(len, width));
            bins.deal(&mut rows);
            bins.collect(&mut rows);
        }
        Ok(())
    })?;
    let dealt = (bins * Bins::new(&places, bins)?.size()) as f64;
    Ok(seconds / (dealt * dealt.log2()))
}

fn seal(settings: Settings) -> Result<f64> {
    let (sealer, len) =
        (Sealer::new(&MasterKey::generate(), settings), settings.max_batch().min(1000));
    let request = |key: usize| Request {
        id: sealer.id(0, &key.to_le_bytes()),
        action: Action::Read,
        joins_previous: false,
    };
    let seconds = time(|| {
        let requests: Vec<_> = (0..len).map(request).collect();
        let sent = sealer.seal(&requests);
        let open =
            |(request, sent): (&Request<'_>, &[Chunk])| sealer.open(request, &mut sent.to_vec());
        std::hint::black_box(Vec::from_iter(requests.iter().zip(sent.iter()).map(open)));
        Ok(())
    })?;
    Ok(seconds / len as f64)
}

fn least_epoch(scratch: Arc<dyn Store>) -> Result<f64> {
    let (settings, storage) =
        (Settings { block_size: 1, blocks: 1, shards: 1 }, Storage::scratch(scratch)?);
    let shard = Shard::new(storage.clone(), Shape::new(settings, Default::default()), 0);
    let balancer = Balancer::new(settings, storage, Arc::new(vec![shard]), EpochMeters::default());
    let request = Rows::zeroed(1, settings.request_width());
    time_for(EPOCH_SAMPLE_TIME, || Ok(balancer.exchange(request.bytes(), None, 0).map(drop)?))
}

impl Calibration {
    pub fn measure(settings: Settings, scratch: Arc<dyn Store>) -> Result<Self> {
        let blob = vec![1; SAMPLE_BLOB_LEN];
        let put = time(|| Ok(scratch.put("sample", &blob)?))?;
        let (balance, share_in_turn) = balance(settings)?;
        Ok(Self {
            sweep: sweep(Shape::new(settings, Default::default()))?,
            balance,
            share_in_turn,
            deal: deal(settings)?,
            seal: seal(settings)?,
            least_epoch: least_epoch(scratch)?,
            put_byte: put / SAMPLE_BLOB_LEN as f64,
            memory: crate::machine::memory_of_machine(),
        })
    }
}
