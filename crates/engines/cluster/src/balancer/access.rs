//! Access control (appendix D). A rule is a key like any other, and so is looked up like one.
//!
//! A user's rights hold for every key, except where a rule for that user, key and operation exists.

use caligo_crypto::PrfKey;
use caligo_oblivious::{Chunk, Mask, Rows};
use caligo_report::Result;

use super::Links;
use super::operation::{Operation, any_in_command};
use super::routing::Routing;
use crate::User;
use crate::row::{flag, request, rule_space};

/// Marks the commands that their users may not make. Who made each request is public, and `None` is the operator.
pub fn deny(
    requests: &mut Rows,
    (users, joins_previous): (&[Option<&User>], &[Mask]),
    (placing, shards, links): (&PrfKey, usize, &dyn Links),
) -> Result<()> {
    let guests: Vec<_> =
        users.iter().enumerate().filter_map(|(at, user)| Some((at, (*user)?))).collect();
    if guests.is_empty() {
        return Ok(());
    }
    let changes = |at: usize| !Operation::of(&requests[at]).reads;
    let rule = |&(at, user): &(usize, &User)| {
        let Chunk([first, second, third, _]) = requests[at][1];
        Chunk([first, second, third, rule_space(user.number, changes(at))])
    };
    let routing = Routing::new(&Vec::from_iter(guests.iter().map(rule)), placing, shards)?;
    let mut rules: Vec<_> =
        routing.probe(links)?.versions.into_iter().map(|it| Chunk([it, 0, 0, 0])).collect();
    routing.sorting.undo(&mut rules);

    let mut denied = vec![Mask::NO; requests.len()];
    for (&(at, user), rule) in guests.iter().zip(rules) {
        let usual = changes(at).select(user.rights.write.into(), user.rights.read.into());
        denied[at] = Mask::equal(usual, Mask::nonzero(rule.0[0]).count());
    }
    for (row, is_denied) in requests.iter_mut().zip(any_in_command(joins_previous, denied)) {
        row[0].0[request::FLAGS] |= flag(is_denied, request::IS_DENIED);
    }
    Ok(())
}
