//! What a command must pass before it has any effect.

use super::refused::{NO_EXPIRY, NO_UPDATES, unsupported};
use super::table::{Spec, Verb};
use super::{SYNTAX, wrong_arity};
use crate::batch::Keyed;
use crate::limits::{Bounds, MAX_LOCAL_WORDS, MAX_WORD_LEN};
use crate::parser::Request;
use crate::proxy::Shared;
use crate::reply::Complaint;

/// A request that passes this is whole, and fits in one call.
pub fn sizes(
    spec: &Spec,
    request: &Request,
    shared: &Shared,
    bounds: &Bounds,
) -> Result<(), Complaint> {
    let (what, count, most) = match spec.verb {
        Verb::Keyed(kind) => ("keys", kind.keys(request.count()), shared.most_steps),
        _ => ("arguments", request.count() - 1, MAX_LOCAL_WORDS),
    };
    if count > most {
        return Err(format!("ERR too many {what}: {count}, and a command takes {most}").into());
    }
    for (at, len) in request.lens().enumerate() {
        let (what, most) = match spec.is_value(at) {
            true => ("value", shared.longest_value),
            false => ("key or argument", MAX_WORD_LEN),
        };
        if len > most {
            return Err(format!("ERR {what} too long: {len} bytes, and the limit is {most}").into());
        }
    }
    if !request.is_whole() {
        let most = bounds.command_len;
        return Err(format!("ERR command too long: the limit is {most} bytes in all").into());
    }
    Ok(())
}

/// What the command is, given the words after its keys and values.
pub fn options(kind: Keyed, request: &Request) -> Result<Keyed, Complaint> {
    match kind {
        Keyed::SetMany if request.count().is_multiple_of(2) => Err(wrong_arity("mset")),
        Keyed::Set if request.count() > 3 => {
            match (3..request.count()).find(|&at| !request.says(at, "nx")) {
                None => Ok(Keyed::SetIfAbsent),
                Some(at) => Err(refuse_option(request, at)),
            }
        }
        _ => Ok(kind),
    }
}

fn refuse_option(request: &Request, at: usize) -> Complaint {
    let reasons = [
        (NO_EXPIRY, ["ex", "px", "exat", "pxat", "keepttl"].as_slice()),
        (NO_UPDATES, &["xx", "get", "ifeq", "ifne", "ifdeq", "ifdne"]),
    ];
    let known = reasons.iter().find_map(|(why, options)| {
        let option = options.iter().find(|option| request.says(at, option))?;
        Some(unsupported(&format!("set {option}"), why))
    });
    known.unwrap_or_else(|| SYNTAX.into())
}
