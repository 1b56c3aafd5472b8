//! One epoch, from its submissions to their replies. What it does depends only on how many
//! requests each user sent.
//!
//! It takes effect on all shards or on none, and in the same order on all. Otherwise a user who
//! wrote many keys and read them back would see which lie together, and could aim at their shard.

use std::sync::Arc;

use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::{Result, error};

use super::access::Checks;
use super::operation::any_in_command;
use super::routing::Routing;
use super::{Balancer, Submission, admission, call_all, runs};
use crate::anchors::{EPOCH, Mark};
use crate::protocol::{Failure, ShardCall, Step};
use crate::row::{VERSION, flag, has, reply, request};

pub struct Epoch<'a> {
    balancer: &'a Balancer,
    /// In sorted order.
    requests: Rows,
    /// In order of arrival.
    joins_previous: Vec<Mask>,
    routing: Routing,
    checks: Option<Checks>,
}

/// What the shards said to an epoch that is committed.
pub struct Committed {
    answers: Vec<Arc<Rows>>,
    keys_before: u64,
}

impl<'a> Epoch<'a> {
    /// Does all that needs no shard.
    pub fn sort(balancer: &'a Balancer, submissions: &[&Submission]) -> Result<Self> {
        let (mut requests, mut users) =
            (Rows::zeroed(0, balancer.settings.request_width()), Vec::new());
        let (mut names, mut joins_previous) = (Vec::new(), Vec::new());
        for Submission { rows, user, .. } in submissions {
            let (start, is_operator) = (requests.len(), Mask::from_bit(user.is_none().into()));
            requests.append(rows.chunks());
            users.resize(requests.len(), user.as_ref());
            for (at, row) in requests.iter_mut().skip(start).enumerate() {
                let (Chunk([first, second, third, _]), Chunk(control)) = (row[1], &mut row[0]);
                control[request::FLAGS] &= request::FROM_CLIENT;
                control[request::SPACE] = is_operator.keep(control[request::SPACE]);
                names.push(Chunk([first, second, third, control[request::SPACE]]));
                joins_previous.push(
                    has(control[request::FLAGS], request::JOINS_PREVIOUS)
                        & Mask::nonzero(at as u64),
                );
            }
        }
        let (checks, routing) =
            (Checks::new(balancer, &requests, &users)?, Routing::new(balancer, &names)?);
        routing.sorting.apply(requests.chunks_mut());
        Ok(Self { balancer, requests, joins_previous, routing, checks })
    }

    /// The rows in each shard's batch.
    pub fn batch_size(&self) -> usize {
        self.routing.batch_size()
    }

    fn refuse(&mut self, by_arrival: Vec<Mask>, reason: u32) {
        let mut verdicts: Vec<_> =
            by_arrival.into_iter().map(|it| Chunk([flag(it, reason), 0, 0, 0])).collect();
        self.routing.sorting.apply(&mut verdicts);
        for (row, verdict) in self.requests.iter_mut().zip(verdicts) {
            row[0].0[request::FLAGS] |= verdict.0[0];
        }
    }

    /// Settles what each request does, and returns how many keys there were.
    fn decide(&mut self, Step { from, to }: Step) -> Result<u64> {
        if let Some(checks) = &self.checks {
            let mut denied = vec![Mask::NO; self.requests.len()];
            checks.deny(self.balancer, from, &mut denied)?;
            self.refuse(any_in_command(&self.joins_previous, denied), request::IS_DENIED);
        }
        let probed = self.routing.probe(&*self.balancer.links, from)?;
        for ((row, key), version) in
            self.requests.iter_mut().zip(&self.routing.keys).zip(probed.versions)
        {
            row[0].0[request::PROBED] = version;
            row[1].0[..2].copy_from_slice(&key.tag);
            row[1].0[VERSION] = to.number << 16 | key.arrival;
        }
        let room = (self.balancer.settings, probed.keys);
        self.refuse(
            admission::refusals(&self.requests, &self.routing, &self.joins_previous, room),
            request::FINDS_NO_ROOM,
        );
        Ok(probed.keys)
    }

    /// Makes it the epoch after `newest`, unless another balancer is faster.
    pub fn commit(&mut self, newest: Mark) -> Result<Committed, Failure> {
        let (step, balancer) = (Step { from: newest, to: newest.next() }, self.balancer);
        let keys_before = self.decide(step)?;
        let batches = self.routing.batches(runs::fold(&self.requests, &self.routing.keys));
        let staged = call_all(&*balancer.links, ShardCall::Stage(step), batches);
        if let Some(error) = staged.into_iter().find_map(Result::err) {
            // Or every attempt would leave its batches in the other shards' logs.
            balancer.tell_all(ShardCall::Abandon(step));
            return Err(error.into());
        }
        let anchors = &balancer.storage.anchors;
        if !anchors.advance(EPOCH, Some(step.from), step.to).map_err(Failure::InDoubt)? {
            let overtaken = error!(NotNow, "another balancer has gone on meanwhile");
            // A request may be repeated, so only a rival of the same number proves that this never counted.
            if !anchors
                .get(EPOCH)
                .is_ok_and(|it| it.is_some_and(|it| it.number == step.to.number && it != step.to))
            {
                return Err(Failure::InDoubt(overtaken));
            }
            balancer.tell_all(ShardCall::Abandon(step));
            return Err(overtaken.into());
        }
        let answers = balancer
            .tell_all(ShardCall::Apply(step.to))
            .into_iter()
            .map(|it| it.map(|(_, rows)| rows));
        Ok(Committed {
            answers: answers.collect::<Result<_>>().map_err(Failure::InDoubt)?,
            keys_before,
        })
    }

    /// The replies, in order of arrival.
    pub fn replies(self, Committed { answers, keys_before }: Committed) -> Result<Rows, Failure> {
        let Self { mut requests, routing, .. } = self;
        let answers = routing.spread(&answers, requests.width(), 0).map_err(Failure::InDoubt)?;
        let keys = keys_before.wrapping_add(runs::unfold(&mut requests, &answers, &routing.keys));
        requests.iter_mut().for_each(|row| row[0].0[reply::KEYS] = keys);
        routing.sorting.undo(requests.chunks_mut());
        Ok(requests)
    }
}
