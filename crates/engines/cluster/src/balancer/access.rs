//! Access control (appendix D). A rule is a key like any other, and so is looked up like one.
//!
//! A user's rights hold for every key, except where a rule for that user, key and operation exists.

use caligo_oblivious::{Chunk, Mask, Rows, classify};
use caligo_report::Result;

use super::Balancer;
use super::operation::Operation;
use super::routing::Routing;
use crate::User;
use crate::anchors::Mark;
use crate::row::rule_space;

/// The rules that an epoch's requests need. Who made each request is public.
pub struct Checks {
    /// For each request of a user, its place in the epoch, and whether it is allowed without a rule.
    requests: Vec<(usize, Mask)>,
    routing: Routing,
}

impl Checks {
    /// `None` if all are the operator's.
    pub fn new(
        balancer: &Balancer,
        requests: &Rows,
        users: &[Option<&User>],
    ) -> Result<Option<Self>> {
        let check = |(at, user): (usize, &Option<&User>)| {
            let (User { number, rights, .. }, changes) =
                ((*user)?, !Operation::of(&requests[at]).reads);
            let (Chunk([first, second, third, _]), mut rights) =
                (requests[at][1], [rights.write, rights.read].map(u64::from));
            classify(&rights);
            let [write, read] = *std::hint::black_box(&mut rights);
            Some((
                (at, Mask::from_bit(changes.select(write, read))),
                Chunk([first, second, third, rule_space(*number, changes)]),
            ))
        };
        let (requests, rules): (Vec<_>, Vec<_>) =
            users.iter().enumerate().filter_map(check).unzip();
        (!rules.is_empty())
            .then(|| Ok(Self { requests, routing: Routing::new(balancer, &rules)? }))
            .transpose()
    }

    /// Marks the requests that their users may not make, in order of arrival.
    pub fn deny(&self, balancer: &Balancer, at: Mark, denied: &mut [Mask]) -> Result<()> {
        let versions = self.routing.probe(&*balancer.links, at)?.versions;
        let mut rules: Vec<_> = versions.into_iter().map(|it| Chunk([it, 0, 0, 0])).collect();
        self.routing.sorting.undo(&mut rules);
        for (&(request, is_usual), rule) in self.requests.iter().zip(rules) {
            denied[request] = Mask::equal(is_usual.count(), Mask::nonzero(rule.0[0]).count());
        }
        Ok(())
    }
}
