//! A balancer (section 4 of the paper). It keeps nothing from one epoch to the next, and
//! of the storage it uses only the anchor.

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
use caligo_report::{Error, ErrorKind, Result, error};

use crate::anchors::Mark;
use crate::gatherer::Gatherer;
use crate::meters::EpochMeters;
use crate::protocol::{Failure, ShardCall, ShardReport, Upkeep, take_rows};
use crate::row::reply;
use crate::shard::{Answer, Shard};
use crate::{Settings, Storage, User};
use epoch::Epoch;

/// By then its client may have given up, and must not be surprised much later.
const LONGEST_QUEUEING: Duration = Duration::from_secs(30);

/// A balancer's way to the shards.
pub trait Links: Send + Sync {
    /// Runs `work` while no other balancer should be using the shards.
    fn in_turn(&self, work: &mut dyn FnMut()) -> Result<()> {
        work();
        Ok(())
    }

    /// Has a shard serve a call. It may send it more than once.
    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer>;
}

impl Links for Vec<Shard> {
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

/// An epoch's number, and the replies to one submission.
type Outcome = Result<(u64, Rows), Failure>;

/// Turns requests into epochs, one at a time.
pub struct Balancer {
    settings: Settings,
    storage: Storage,
    placing: PrfKey,
    links: Arc<dyn Links>,
    meters: EpochMeters,
    gatherer: Gatherer<Submission, Outcome>,
}

impl Balancer {
    /// A balancer in front of `links`.
    pub fn new(
        settings: Settings,
        storage: Storage,
        links: Arc<dyn Links>,
        meters: EpochMeters,
    ) -> Self {
        let gatherer = Gatherer::new(settings.max_batch());
        Self { settings, placing: storage.key.placing(), storage, links, meters, gatherer }
    }

    /// Serves the rows of one client's message in the next epoch, unless the shards are older than
    /// `seen`. Returns that epoch's number, and a reply for each row.
    pub fn exchange(&self, rows: &[u8], user: Option<User>, seen: u64) -> Outcome {
        let rows = take_rows(rows, self.settings.request_width(), self.settings.max_batch())?;
        let (weight, since) = (rows.len(), Instant::now());
        self.gatherer.submit(Submission { rows, user, seen, since }, weight, |all| self.run(&all))
    }

    fn tell_all(&self, call: ShardCall) -> Vec<Result<Answer>> {
        call_all(
            &*self.links,
            call,
            (0..self.settings.shards).map(|_| Rows::zeroed(0, 1).into()).collect(),
        )
    }

    /// Each shard's report.
    pub fn inspect(&self, upkeep: Upkeep) -> Vec<Result<ShardReport>> {
        let answers = self.tell_all(ShardCall::Inspect(upkeep));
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
        if let Err(failure) = self.try_run(submissions, &mut outcomes).map_err(for_client) {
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
        let (mut epoch, mut outcome) = (Epoch::sort(self, &open)?, None);
        let seen = open.iter().map(|it| it.seen).max().unwrap_or(0);
        self.links.in_turn(&mut || {
            let commit = |newest: Mark| {
                (newest.number, (newest.number >= seen).then(|| epoch.commit(newest)))
            };
            outcome = Some(self.storage.newest_epoch().map(commit));
        })?;
        let (newest, committed) = outcome.expect("it had its turn")?;
        let Some(committed) = committed else {
            for (it, slot) in open.iter().zip(slots).filter(|(it, _)| it.seen > newest) {
                *slot = Some(Err(rolled_back(newest, it.seen)));
            }
            return self.try_run(submissions, outcomes);
        };
        let (shards, batch_size) = (u64::from(self.settings.shards), epoch.batch_size() as u64);
        let replies = epoch.replies(committed?)?;
        self.meters.epochs.inc();
        self.meters.requests.inc_by(replies.len() as u64);
        self.meters.batch_rows.inc_by(shards * batch_size);
        let mut rest = replies.chunks();
        for (Submission { rows, user, .. }, slot) in open.into_iter().zip(slots) {
            let mut own = Rows::zeroed(0, rows.width());
            own.append(rest.split_off(..rows.chunks().len()).expect("each request has a reply"));
            // The count would show a user when others insert.
            if user.is_some() {
                own.iter_mut().for_each(|row| row[0].0[reply::KEYS] = 0);
            }
            *slot = Some(Ok((newest + 1, own)));
        }
        Ok(())
    }
}

fn rolled_back(newest: u64, seen: u64) -> Failure {
    error!(
        RolledBack,
        "the cluster was rolled back: it is at epoch {newest}, and this device has seen {seen}. If a backup was restored on purpose, run `caligo check --accept-rollback`"
    )
    .into()
}

/// What a shard should not be asked again, a client may try again.
fn for_client(mut failure: Failure) -> Failure {
    let (Failure::NotBegun(error) | Failure::InDoubt(error)) = &mut failure;
    if error.kind() == ErrorKind::Interrupted {
        *error = Error::new(ErrorKind::NotNow, error.to_string());
    }
    failure
}
