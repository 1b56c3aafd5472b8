//! One epoch, from its submissions to their replies. What it does depends only on how many
//! requests each user sent.

use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::{Error, ErrorKind, Result};

use super::routing::{Probed, Routing};
use super::{Balancer, Submission, access, admission, call_all, runs};
use crate::protocol::{Failure, ShardCall, Ticket};
use crate::row::{VERSION, has, reply, request};

/// An epoch that has probed the shards, and changed nothing yet.
pub struct Prepared {
    requests: Rows,
    joins_previous: Vec<Mask>,
    routing: Routing,
    probed: Probed,
}

impl Prepared {
    pub fn new(balancer: &Balancer, submissions: &[&Submission]) -> Result<Self> {
        let (mut requests, mut users) =
            (Rows::zeroed(0, balancer.settings.request_width()), Vec::new());
        let (mut names, mut joins_previous) = (Vec::new(), Vec::new());
        for Submission { rows, user, .. } in submissions {
            let (first, is_operator) = (requests.len(), Mask::from_bit(user.is_none().into()));
            requests.append(rows.chunks());
            users.resize(requests.len(), user.as_ref());
            for (at, row) in requests.iter_mut().skip(first).enumerate() {
                let (Chunk(control), Chunk([first, second, third, _])) = (row[0], row[1]);
                row[0].0[request::FLAGS] &= request::FROM_CLIENT;
                names.push(Chunk([
                    first,
                    second,
                    third,
                    is_operator.keep(control[request::SPACE]),
                ]));
                joins_previous.push(
                    has(control[request::FLAGS], request::JOINS_PREVIOUS)
                        & Mask::nonzero(at as u64),
                );
            }
        }
        let (placing, shards, links) =
            (&balancer.placing, balancer.settings.shards as usize, &*balancer.links);
        access::deny(&mut requests, (&users, &joins_previous), (placing, shards, links))?;
        let routing = Routing::new(&names, placing, shards)?;
        let probed = std::thread::scope(|scope| {
            let probing = scope.spawn(|| routing.probe(links));
            routing.sorting.apply(requests.chunks_mut());
            probing.join().expect("probing does not panic")
        });
        Ok(Self { requests, joins_previous, probed: probed?, routing })
    }

    /// The sum of the shards' epochs.
    pub fn progress(&self) -> u64 {
        self.probed.progress
    }

    /// The rows in each shard's batch.
    pub fn batch_size(&self) -> usize {
        self.routing.batch_size()
    }

    /// The replies, in order of arrival.
    pub fn run(self, balancer: &Balancer, seat: u32) -> Result<Rows, Failure> {
        let Self { mut requests, joins_previous, routing, probed } = self;
        let ticket = Ticket { seat, clock: probed.clock + 1, id: caligo_crypto::random() };
        // A shard's own epoch would tell users which shard has their key.
        let first_version = ticket.clock << 24 | u64::from(seat) << 16;
        for ((row, key), probed) in requests.iter_mut().zip(&routing.keys).zip(probed.versions) {
            row[0].0[request::PROBED] = probed;
            row[1].0[..2].copy_from_slice(&key.tag);
            row[1].0[VERSION] = first_version | key.arrival;
        }
        let room = balancer.settings.key_limit().wrapping_sub(probed.keys);
        admission::admit(&mut requests, &routing, &joins_previous, room);

        let batches = routing.batches(runs::fold(&requests, &routing.keys));
        let answers = call_all(&*balancer.links, ShardCall::Apply(ticket), batches);
        let answers: Result<Vec<_>> =
            answers.into_iter().map(|answer| answer.map(|(_, rows)| rows)).collect();
        let answers =
            answers.and_then(|it| routing.spread(&it, requests.width(), 0)).map_err(in_doubt)?;
        let keys = probed.keys.wrapping_add(runs::unfold(&mut requests, &answers, &routing.keys));
        requests.iter_mut().for_each(|row| row[0].0[reply::KEYS] = keys);
        routing.sorting.undo(requests.chunks_mut());
        Ok(requests)
    }
}

fn in_doubt(cause: Error) -> Failure {
    let kind =
        if cause.kind() == ErrorKind::Interrupted { ErrorKind::NotNow } else { cause.kind() };
    Failure::InDoubt(Error::new(kind, cause.to_string()))
}
