//! `CLIENT`, as far as it concerns the connection that asks.

use super::refused::{NO_WATCHING, unsupported};
use super::{Answer, SYNTAX, Session, subcommand};
use crate::parser::Request;
use crate::reply::{Complaint, Reply};

/// Each with the fewest and the most arguments that it takes.
const SUBCOMMANDS: [(&str, usize, usize); 15] = [
    ("id", 0, 0),
    ("info", 0, 0),
    ("getname", 0, 0),
    ("setname", 1, 1),
    ("setinfo", 2, 2),
    ("no-evict", 1, 1),
    ("no-touch", 1, 1),
    ("reply", 1, 1),
    ("tracking", 0, usize::MAX),
    ("caching", 0, usize::MAX),
    ("list", 0, usize::MAX),
    ("kill", 0, usize::MAX),
    ("pause", 0, usize::MAX),
    ("unpause", 0, usize::MAX),
    ("unblock", 0, usize::MAX),
];

/// None of these is kept track of, but some clients cannot parse `CLIENT INFO` without them.
const UNCOUNTED: &str = "age=0 idle=0 sub=0 psub=0 multi=-1 qbuf=0 qbuf-free=0 argv-mem=0 obl=0 \
    oll=0 omem=0 tot-mem=0";

impl Session<'_> {
    pub(super) fn client(&mut self, request: &Request, reply: &mut Reply<'_>) -> Answer {
        let says = |keyword| request.says(2, keyword);
        match subcommand("client", request, &SUBCOMMANDS)? {
            "id" => reply.count(self.id),
            "info" => {
                let (id, name, protocol) = (self.id, &self.name, self.protocol as u8);
                reply.text(&format!("id={id} name={name} db=0 resp={protocol} {UNCOUNTED}\n"));
            }
            "getname" if self.name.is_empty() => reply.null(),
            "getname" => reply.bulk(&self.name),
            "setname" => {
                self.name = checked_name(request.word(2))?;
                reply.ok();
            }
            // Nothing shows a library's name, and nothing is evicted, so none of these is kept.
            "setinfo" if says("lib-name") || says("lib-ver") => reply.ok(),
            "no-evict" | "no-touch" if says("on") || says("off") => reply.ok(),
            "reply" if says("on") => reply.ok(),
            "tracking" if says("off") => reply.ok(),
            "reply" if says("off") || says("skip") => {
                return Err(unsupported("client reply", "every command is answered"));
            }
            "setinfo" | "no-evict" | "no-touch" | "reply" => return Err(SYNTAX.into()),
            name @ ("tracking" | "caching") => {
                return Err(unsupported(&format!("client {name}"), NO_WATCHING));
            }
            name => {
                let why = "a connection can neither see nor touch another";
                return Err(unsupported(&format!("client {name}"), why));
            }
        }
        Ok(())
    }
}

pub fn checked_name(name: &[u8]) -> Result<String, Complaint> {
    if !name.iter().all(u8::is_ascii_graphic) {
        return Err(
            "ERR Client names cannot contain spaces, newlines or special characters.".into()
        );
    }
    Ok(String::from_utf8_lossy(name).into())
}
