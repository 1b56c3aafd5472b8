//! The commands of a pipeline that share one call, and the replies that lie between them.
//!
//! Each key that a command names is one step. No step is merged, dropped, held back or repeated
//! for its key or its outcome. A command's steps are all in one call, and a call is of one user.

use std::rc::Rc;
use std::sync::Arc;

use caligo_report::{Result, fail};

use crate::connection::Outbox;
use crate::limits::SPARE_LEN;
use crate::parser::Request;
use crate::reply::{Complaint, Protocol, Reply};
use crate::{Action, Keyspace, Outcome, Step};

const FULL: &str = "OOM the store is full and takes no new keys; DEL makes room";
const DENIED: &str = "NOPERM this user may not do that to one of these keys";
const DAMAGED: &str = "ERR a stored value is damaged: it does not verify";

/// Someone who has logged in.
pub struct User {
    pub name: Vec<u8>,
    pub keys: Arc<dyn Keyspace>,
}

/// A command that names keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keyed {
    Get,
    GetMany,
    Exists,
    Delete,
    Set,
    SetMany,
    /// `SET` with `NX`, which answers `OK` or null.
    SetIfAbsent,
    /// `SETNX`, which answers 1 or 0.
    SetIfAbsentAndCount,
}

impl Keyed {
    pub fn takes_values(self) -> bool {
        !matches!(self, Self::Get | Self::GetMany | Self::Exists | Self::Delete)
    }

    /// How many keys a command of this many words names.
    pub fn keys(self, words: usize) -> usize {
        match self {
            Self::GetMany | Self::Exists | Self::Delete => words - 1,
            Self::SetMany => words / 2,
            Self::Get | Self::Set | Self::SetIfAbsent | Self::SetIfAbsentAndCount => 1,
        }
    }

    fn action(self, value: &[u8]) -> Action<'_> {
        match self {
            Self::Get | Self::GetMany | Self::Exists => Action::Read,
            Self::Delete => Action::Delete,
            Self::Set | Self::SetMany => Action::Write(value),
            Self::SetIfAbsent | Self::SetIfAbsentAndCount => Action::WriteIfAbsent(value),
        }
    }

    fn answer(self, outcomes: &[Outcome], reply: &mut Reply<'_>) {
        let mut present = 0;
        for outcome in outcomes {
            match outcome {
                Outcome::Absent => {}
                Outcome::Present(_) => present += 1,
                Outcome::Full => return reply.error(&FULL.into()),
                Outcome::Denied => return reply.error(&DENIED.into()),
                Outcome::Damaged => return reply.error(&DAMAGED.into()),
            }
        }
        match self {
            Self::Get | Self::GetMany => {
                if self == Self::GetMany {
                    reply.array(outcomes.len());
                }
                for outcome in outcomes {
                    match outcome {
                        Outcome::Present(value) => reply.bulk(value),
                        _ => reply.null(),
                    }
                }
            }
            Self::Exists | Self::Delete => reply.count(present),
            Self::SetIfAbsent if present > 0 => reply.null(),
            Self::Set | Self::SetMany | Self::SetIfAbsent => reply.ok(),
            Self::SetIfAbsentAndCount => reply.count(1 - present),
        }
    }
}

/// A command that waits for its outcomes.
struct Waiting {
    kind: Keyed,
    steps: usize,
    /// A `HELLO` later in the pipeline does not change how this is answered.
    protocol: Protocol,
    /// How much of the ready replies comes before its own.
    ready_len: usize,
}

#[derive(Default)]
pub struct Batch {
    user: Option<Rc<User>>,
    waiting: Vec<Waiting>,
    /// The lengths of each step's key and value, which follow each other in `bytes`.
    lens: Vec<(usize, usize)>,
    bytes: Vec<u8>,
    /// The replies to commands without steps.
    ready: Vec<u8>,
}

impl Batch {
    /// Where a command without steps is answered.
    pub fn reply(&mut self, protocol: Protocol) -> Reply<'_> {
        Reply { out: &mut self.ready, protocol }
    }

    pub fn ready_len(&self) -> usize {
        self.ready.len()
    }

    pub fn has_room(&self, user: &User, steps: usize, most_steps: usize) -> bool {
        self.lens.len() + steps <= most_steps
            && self.user.as_ref().is_none_or(|own| own.name == user.name)
    }

    pub fn add(&mut self, user: &Rc<User>, kind: Keyed, request: &Request, protocol: Protocol) {
        let steps = kind.keys(request.count());
        for step in 0..steps {
            let (key, value) = match kind.takes_values() {
                true => (request.word(1 + 2 * step), request.word(2 + 2 * step)),
                false => (request.word(1 + step), &[][..]),
            };
            self.bytes.extend_from_slice(key);
            self.bytes.extend_from_slice(value);
            self.lens.push((key.len(), value.len()));
        }
        self.waiting.push(Waiting { kind, steps, protocol, ready_len: self.ready.len() });
        self.user = Some(user.clone());
    }

    /// Makes the call, if there are steps, and answers every command in order. It is then empty.
    pub fn run(&mut self, outbox: &mut Outbox) {
        let outcomes = self.call().map_err(|error| -> Complaint {
            format!("ERR this command may or may not have taken effect: {error}").into()
        });
        let (mut ready_len, mut step) = (0, 0);
        for command in &self.waiting {
            outbox.extend(&self.ready[ready_len..command.ready_len]);
            let mut reply = Reply { out: outbox.tail(), protocol: command.protocol };
            match &outcomes {
                Ok(outcomes) => command.kind.answer(&outcomes[step..][..command.steps], &mut reply),
                Err(complaint) => reply.error(complaint),
            }
            (ready_len, step) = (command.ready_len, step + command.steps);
        }
        outbox.extend(&self.ready[ready_len..]);
        self.user = None;
        recycle(&mut self.waiting);
        recycle(&mut self.lens);
        recycle(&mut self.bytes);
        recycle(&mut self.ready);
    }

    fn call(&self) -> Result<Vec<Outcome>> {
        let Some(user) = &self.user else { return Ok(Vec::new()) };
        let (mut steps, mut rest) = (Vec::with_capacity(self.lens.len()), &self.bytes[..]);
        for command in &self.waiting {
            let lens = &self.lens[steps.len()..][..command.steps];
            for (at, &(key_len, value_len)) in lens.iter().enumerate() {
                let (key, value) = rest[..key_len + value_len].split_at(key_len);
                rest = &rest[key_len + value_len..];
                steps.push(Step {
                    key,
                    action: command.kind.action(value),
                    joins_previous: at > 0,
                });
            }
        }
        let outcomes = user.keys.run(&steps)?;
        if outcomes.len() != steps.len() {
            fail!(Damaged, "the service did not answer each request once");
        }
        Ok(outcomes)
    }
}

fn recycle<T>(buffer: &mut Vec<T>) {
    buffer.clear();
    buffer.shrink_to(SPARE_LEN / size_of::<T>());
}
