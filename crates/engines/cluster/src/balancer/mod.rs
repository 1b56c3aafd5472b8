//! A balancer (section 4 of the paper). It keeps nothing from one epoch to the next.

mod access;
mod admission;
mod epoch;
mod operation;
mod routing;
mod runs;

use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::PrfKey;
use caligo_oblivious::Rows;
use caligo_report::{Result, error};

use crate::gatherer::Gatherer;
use crate::meters::EpochMeters;
use crate::protocol::{Failure, ShardCall, ShardReport, Upkeep, take_rows};
use crate::row::reply;
use crate::shard::{Answer, Shard};
use crate::{NodeKey, Settings, User};
use epoch::Prepared;

/// By then its client may have given up, and must not be surprised much later.
const LONGEST_QUEUEING: Duration = Duration::from_secs(30);

/// Between epochs it pauses for this part of the last one, at least.
pub const EPOCH_PER_PAUSE: u32 = 16;

/// A balancer's way to the shards.
pub trait Links: Send + Sync {
    /// The number that no other balancer has now.
    fn seat(&self) -> Result<u32>;

    /// Has a shard serve a call. It may send it more than once.
    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer>;
}

impl Links for Vec<Shard> {
    fn seat(&self) -> Result<u32> {
        Ok(0)
    }

    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        self[shard as usize].serve(call, rows.bytes())
    }
}

fn call_all(links: &dyn Links, call: ShardCall, batches: Vec<Arc<Rows>>) -> Vec<Result<Answer>> {
    std::thread::scope(|scope| {
        let mut calls =
            batches.into_iter().zip(0..).map(|(rows, shard)| move || links.call(shard, call, rows));
        let first = calls.next();
        let others: Vec<_> = calls.map(|call| scope.spawn(call)).collect();
        let first = first.map(|call| call());
        first
            .into_iter()
            .chain(others.into_iter().map(|it| it.join().expect("a call does not panic")))
            .collect()
    })
}

/// The requests of one message from a client.
struct Submission {
    rows: Rows,
    user: Option<User>,
    seen: u64,
    since: Instant,
}

/// The progress after an epoch, and the replies to one submission.
type Outcome = Result<(u64, Rows), Failure>;

/// Turns requests into epochs, one at a time.
pub struct Balancer {
    settings: Settings,
    placing: PrfKey,
    links: Arc<dyn Links>,
    meters: EpochMeters,
    gatherer: Gatherer<Submission, Outcome>,
}

impl Balancer {
    /// A balancer in front of `links`.
    pub fn new(
        settings: Settings,
        key: &NodeKey,
        links: Arc<dyn Links>,
        meters: EpochMeters,
    ) -> Self {
        // Clients that were answered together come back together, and one pass can serve them all.
        let gatherer =
            Gatherer::new(settings.max_batch(), 1, |last| (last / EPOCH_PER_PAUSE, last / 2));
        Self { settings, placing: key.placing(), links, meters, gatherer }
    }

    /// Serves the rows of one client's message in the next epoch, unless the shards are older than
    /// `seen`. Returns the progress after that epoch, and a reply for each row.
    pub fn exchange(&self, rows: &[u8], user: Option<User>, seen: u64) -> Outcome {
        let rows = take_rows(rows, self.settings.request_width(), self.settings.max_batch())?;
        let (weight, since) = (rows.len(), Instant::now());
        self.gatherer.submit(Submission { rows, user, seen, since }, weight, |all| self.run(&all))
    }

    /// Each shard's report.
    pub fn inspect(&self, upkeep: Upkeep) -> Vec<Result<ShardReport>> {
        let nothing = (0..self.settings.shards).map(|_| Rows::zeroed(0, 1).into()).collect();
        let answers = call_all(&*self.links, ShardCall::Inspect(upkeep), nothing);
        answers.into_iter().map(|answer| answer.map(|(report, _)| report)).collect()
    }

    fn run(&self, submissions: &[Submission]) -> Vec<Outcome> {
        let too_late =
            || Err(error!(NotNow, "the balancer is overloaded, or waiting for a shard").into());
        let mut outcomes: Vec<_> = submissions
            .iter()
            .map(|it| (it.since.elapsed() > LONGEST_QUEUEING).then(too_late))
            .collect();
        let start = Instant::now();
        if let Err(failure) = self.try_run(submissions, &mut outcomes) {
            self.meters.failed_epochs.inc();
            for outcome in outcomes.iter_mut().filter(|it| it.is_none()) {
                *outcome = Some(Err(failure.clone()));
            }
        }
        self.meters.busy_seconds.inc_by(start.elapsed().as_secs_f64());
        outcomes.into_iter().map(|outcome| outcome.expect("each was served or refused")).collect()
    }

    /// Gives an outcome to each submission that has none.
    fn try_run(
        &self,
        submissions: &[Submission],
        outcomes: &mut [Option<Outcome>],
    ) -> Result<(), Failure> {
        let (open, slots): (Vec<_>, Vec<_>) =
            submissions.iter().zip(&mut *outcomes).filter(|(_, it)| it.is_none()).unzip();
        if open.is_empty() {
            return Ok(());
        }
        let (seat, prepared) = (self.links.seat()?, Prepared::new(self, &open)?);
        let progress = prepared.progress();
        if open.iter().any(|it| it.seen > progress) {
            for (it, slot) in open.iter().zip(slots).filter(|(it, _)| it.seen > progress) {
                *slot = Some(Err(rolled_back(progress, it.seen)));
            }
            return self.try_run(submissions, outcomes);
        }
        let (shards, batch_size) = (u64::from(self.settings.shards), prepared.batch_size() as u64);
        let replies = prepared.run(self, seat)?;
        self.meters.epochs.inc();
        self.meters.requests.inc_by(replies.len() as u64);
        self.meters.batch_rows.inc_by(shards * batch_size);
        let mut rest = replies.chunks();
        for (Submission { rows, user, .. }, slot) in open.into_iter().zip(slots) {
            let mut own = Rows::zeroed(0, rows.width());
            own.append(rest.split_off(..rows.chunks().len()).expect("each request has a reply"));
            // The count would show others' inserts to a user who cannot look for them.
            if user.as_ref().is_some_and(|user| !user.rights.read) {
                own.iter_mut().for_each(|row| row[0].0[reply::KEYS] = 0);
            }
            *slot = Some(Ok((progress + shards, own)));
        }
        Ok(())
    }
}

fn rolled_back(progress: u64, seen: u64) -> Failure {
    error!(
        RolledBack,
        "the cluster was rolled back: it is at epoch {progress}, and this device has seen {seen}. If a backup was restored on purpose, run `caligo check --accept-rollback`"
    )
    .into()
}
