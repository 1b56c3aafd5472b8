//! `caligo share anonym`, `send` and `revoke`

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use caligo_report::{Result, count, escape};
use clap::{Args, ValueEnum};
use serde_json::json;

use super::listing::{as_json, find};
use super::status::seconds;
use super::{open, open_for_requests};
use crate::cli::session::Session;
use crate::share::{Options, Permission};

/// Print a new address to receive files at. No two of yours have anything in common. Nothing is sent
#[derive(Args)]
pub struct NewAnonym {
    /// Only you see it. What comes to this address is named LABEL/NAME
    label: String,
}

/// Let the owner of an anonym use a file of yours
#[derive(Args)]
pub struct Send {
    /// One of your own
    name: OsString,
    /// What the recipient's `caligo share anonym` printed
    anonym: String,
    /// What the recipient may do. Less than before revokes the rest
    #[arg(long, value_name = "WHAT")]
    allow: Allow,
}

#[derive(Clone, Copy, ValueEnum)]
enum Allow {
    Read,
    Write,
    ReadWrite,
}

/// End an anonym's access to a file. The other recipients get new keys through the inbox
#[derive(Args)]
pub struct Revoke {
    /// One of your own
    name: OsString,
    /// `caligo share ls -l` lists them
    anonym: String,
}

impl NewAnonym {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let anonym = open(session, options)?.anonym(&self.label)?.to_string();
        session.report(json!({ "label": self.label, "anonym": anonym }), anonym)
    }
}

impl Send {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let allow = match self.allow {
            Allow::Read => Permission::Read,
            Allow::Write => Permission::Write,
            Allow::ReadWrite => Permission::ReadWrite,
        };
        let (to, account) = (self.anonym.parse()?, open_for_requests(session, options)?);
        account.send(&self.name, &to, allow)?;
        let plan = account.remembered()?.plan();
        let text = format!(
            "Sent {}, to {allow}. It reaches the inbox within {}, and waits there for {}.",
            escape(self.name.as_bytes()),
            seconds(plan.inbox_interval),
            seconds(plan.inbox_lifetime)
        );
        session.report(as_json(&find(&account, &self.name)?), text)
    }
}

impl Revoke {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let (to, account) = (self.anonym.parse()?, open_for_requests(session, options)?);
        let others = account.revoke(&self.name, &to)?;
        let mut text = "Revoked. Copies that were fetched earlier stay where they are.".to_owned();
        if others > 0 {
            text += &format!(
                "\nNew keys went to {}, who must run `caligo share inbox` to go on.",
                count(others, "other recipient")
            );
        }
        session.report(as_json(&find(&account, &self.name)?), text)
    }
}
