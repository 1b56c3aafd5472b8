//! What commands mean. One that names keys joins the batch; any other is answered at once, in its
//! place among the batch's replies.

mod about;
mod checks;
mod client;
mod login;
mod refused;
mod table;

use std::time::Instant;

use crate::batch::Batch;
use crate::limits::Bounds;
use crate::parser::{Request, integer};
use crate::proxy::Shared;
use crate::reply::{Complaint, Protocol, Reply};
use login::Standing;
use refused::NO_TRANSACTIONS;
use table::{Spec, Verb};

const SYNTAX: &str = "ERR syntax error";
const NO_LOGIN: &str = "NOAUTH Authentication required.";

/// Whoever fails has written no part of a reply.
type Answer = Result<(), Complaint>;

/// What became of a request.
pub enum Taken {
    Yes,
    /// It belongs in the next batch, and has had no effect.
    NotYet,
    /// It is answered, and is the last.
    Quit,
    /// A web page may have made a browser send this, so nothing after it may run.
    Http,
}

/// What a connection remembers from one command to the next.
pub struct Session<'a> {
    shared: &'a Shared,
    id: usize,
    standing: Standing,
    protocol: Protocol,
    name: String,
    /// After `MULTI`. Each command is then refused, and so is `EXEC`.
    is_in_transaction: bool,
}

impl<'a> Session<'a> {
    pub fn new(shared: &'a Shared, id: usize) -> Self {
        let mut session = Self {
            shared,
            id,
            standing: Standing::stranger(shared.patience.login_time),
            protocol: Protocol::Resp2,
            name: String::new(),
            is_in_transaction: false,
        };
        session.reset();
        session
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn is_stranger(&self) -> bool {
        self.deadline().is_some()
    }

    /// When a stranger must have logged in.
    pub fn deadline(&self) -> Option<Instant> {
        match self.standing {
            Standing::Stranger { deadline } => Some(deadline),
            Standing::User(_) => None,
        }
    }

    pub fn bounds(&self) -> &'a Bounds {
        if self.is_stranger() { &Bounds::STRANGER } else { &self.shared.user_bounds }
    }

    pub fn take(&mut self, request: &Request, batch: &mut Batch) -> Taken {
        if request.says(0, "post") || request.says(0, "host:") {
            return Taken::Http;
        }
        let taken = self.admit(request).and_then(|verb| self.perform(verb, request, batch));
        taken.unwrap_or_else(|complaint| {
            batch.reply(self.protocol).error(&complaint);
            Taken::Yes
        })
    }

    /// Finds fault in the order that Redis does: the name, the arity, the login.
    fn admit(&self, request: &Request) -> Result<Verb, Complaint> {
        let spec = Spec::find(request.word(0)).ok_or_else(|| refused::explain(request))?;
        if !spec.takes(request.count()) {
            return Err(wrong_arity(spec.name));
        }
        if self.is_stranger() && !spec.is_for_strangers() {
            return Err(NO_LOGIN.into());
        }
        if self.is_in_transaction
            && !matches!(spec.verb, Verb::Exec | Verb::Discard | Verb::Reset | Verb::Quit)
        {
            let text = "ERR not run, like all from MULTI to EXEC or DISCARD";
            return Err(format!("{text}: {NO_TRANSACTIONS}").into());
        }
        checks::sizes(spec, request, self.shared, self.bounds())?;
        Ok(spec.verb)
    }

    fn perform(
        &mut self,
        verb: Verb,
        request: &Request,
        batch: &mut Batch,
    ) -> Result<Taken, Complaint> {
        let reply = &mut batch.reply(self.protocol);
        match verb {
            Verb::Keyed(kind) => {
                let Standing::User(user) = &self.standing else { return Err(NO_LOGIN.into()) };
                let kind = checks::options(kind, request)?;
                if !batch.has_room(user, kind.keys(request.count()), self.shared.most_steps) {
                    return Ok(Taken::NotYet);
                }
                batch.add(user, kind, request, self.protocol);
            }
            Verb::Ping if request.count() == 1 => reply.status("PONG"),
            Verb::Ping if request.count() > 2 => return Err(wrong_arity("ping")),
            Verb::Ping | Verb::Echo => reply.bulk(request.word(1)),
            Verb::Select => select(request, reply)?,
            Verb::Auth => self.auth(request, reply)?,
            Verb::Hello => self.hello(request, reply)?,
            Verb::Client => self.client(request, reply)?,
            Verb::Info => about::info(self.shared, request, reply),
            Verb::Config => about::config(self.shared, request, reply)?,
            Verb::Command => about::command(request, reply)?,
            Verb::Multi | Verb::Exec | Verb::Discard => self.refuse_transaction(verb, reply)?,
            // Pools send it before they reuse a connection.
            Verb::Unwatch => reply.ok(),
            Verb::Reset => {
                self.reset();
                reply.status("RESET");
            }
            Verb::Quit => {
                reply.ok();
                return Ok(Taken::Quit);
            }
        }
        Ok(Taken::Yes)
    }

    fn refuse_transaction(&mut self, verb: Verb, reply: &mut Reply<'_>) -> Answer {
        let was_in_transaction = self.is_in_transaction;
        self.is_in_transaction = verb == Verb::Multi;
        Err(match (verb, was_in_transaction) {
            (Verb::Exec, true) => format!("EXECABORT nothing was run: {NO_TRANSACTIONS}").into(),
            (Verb::Exec, false) => "ERR EXEC without MULTI".into(),
            (Verb::Discard, false) => "ERR DISCARD without MULTI".into(),
            // A client whose `MULTI` failed would never end the transaction.
            _ => {
                reply.ok();
                return Ok(());
            }
        })
    }
}

fn select(request: &Request, reply: &mut Reply<'_>) -> Answer {
    match integer(request.word(1)) {
        Some(0) => reply.ok(),
        Some(_) => return Err("ERR DB index is out of range".into()),
        None => return Err("ERR value is not an integer or out of range".into()),
    }
    Ok(())
}

/// Finds the second word among `known`, each with the fewest and most arguments that it takes.
fn subcommand(
    command: &str,
    request: &Request,
    known: &[(&'static str, usize, usize)],
) -> Result<&'static str, Complaint> {
    let Some(&(name, fewest, most)) = known.iter().find(|it| request.says(1, it.0)) else {
        return Err(Complaint::quoting("ERR unknown subcommand ", request.word(1), "."));
    };
    if !(fewest..=most).contains(&(request.count() - 2)) {
        return Err(wrong_arity(&format!("{command}|{name}")));
    }
    Ok(name)
}

fn wrong_arity(name: &str) -> Complaint {
    format!("ERR wrong number of arguments for '{name}' command").into()
}
