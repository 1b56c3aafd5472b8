//! The commands that are offered.

use crate::batch::Keyed;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Keyed(Keyed),
    Auth,
    Client,
    Command,
    Config,
    Discard,
    Echo,
    Exec,
    Hello,
    Info,
    Multi,
    Ping,
    Quit,
    Reset,
    Select,
    Unwatch,
}

pub struct Spec {
    pub name: &'static str,
    pub verb: Verb,
    /// As Redis counts: the words with the name, and negative for "at least".
    pub arity: i64,
    pub summary: &'static str,
}

const fn spec(name: &'static str, verb: Verb, arity: i64, summary: &'static str) -> Spec {
    Spec { name, verb, arity, summary }
}

/// The busiest come first, since it is searched in order.
static SPECS: [Spec; 23] = [
    spec("get", Verb::Keyed(Keyed::Get), 2, "Fetches a value"),
    spec("set", Verb::Keyed(Keyed::Set), -3, "Stores a value; the only option is NX"),
    spec("del", Verb::Keyed(Keyed::Delete), -2, "Removes keys"),
    spec("mget", Verb::Keyed(Keyed::GetMany), -2, "Fetches several values"),
    spec("mset", Verb::Keyed(Keyed::SetMany), -3, "Stores several values"),
    spec("setnx", Verb::Keyed(Keyed::SetIfAbsentAndCount), 3, "Stores a value under a new key"),
    spec("exists", Verb::Keyed(Keyed::Exists), -2, "Counts the keys that have values"),
    spec("unlink", Verb::Keyed(Keyed::Delete), -2, "The same as DEL"),
    spec("ping", Verb::Ping, -1, "Tests the connection to the proxy"),
    spec("echo", Verb::Echo, 2, "Repeats its argument"),
    spec("auth", Verb::Auth, -2, "Logs in"),
    spec("hello", Verb::Hello, -1, "Chooses the protocol, and may log in"),
    spec("select", Verb::Select, 2, "Chooses database 0, the only one"),
    spec("client", Verb::Client, -2, "Names or describes this connection"),
    spec("command", Verb::Command, -1, "Describes the commands"),
    spec("config", Verb::Config, -2, "Shows settings"),
    spec("info", Verb::Info, -1, "Shows what is public about the service"),
    spec("reset", Verb::Reset, 1, "Makes the connection as new"),
    spec("quit", Verb::Quit, -1, "Closes the connection"),
    spec("multi", Verb::Multi, 1, ""),
    spec("exec", Verb::Exec, 1, ""),
    spec("discard", Verb::Discard, 1, ""),
    spec("unwatch", Verb::Unwatch, 1, ""),
];

impl Spec {
    pub fn find(name: &[u8]) -> Option<&'static Self> {
        SPECS.iter().find(|spec| name.eq_ignore_ascii_case(spec.name.as_bytes()))
    }

    /// What `COMMAND` lists.
    pub fn listed() -> impl Iterator<Item = &'static Self> + Clone {
        SPECS.iter().filter(|spec| spec.is_listed())
    }

    /// The commands of a transaction are known only so that it can be refused safely.
    pub fn is_listed(&self) -> bool {
        !matches!(self.verb, Verb::Multi | Verb::Exec | Verb::Discard | Verb::Unwatch)
    }

    pub fn is_for_strangers(&self) -> bool {
        matches!(self.verb, Verb::Auth | Verb::Hello | Verb::Quit | Verb::Reset)
    }

    pub fn takes(&self, words: usize) -> bool {
        if self.arity < 0 { words as i64 >= -self.arity } else { words as i64 == self.arity }
    }

    pub fn is_value(&self, at: usize) -> bool {
        match self.verb {
            Verb::Keyed(Keyed::SetMany) => at > 0 && at.is_multiple_of(2),
            Verb::Keyed(kind) => kind.takes_values() && at == 2,
            _ => false,
        }
    }
}
