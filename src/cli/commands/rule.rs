//! `caligo rule`

use std::ffi::OsString;

use caligo_cluster::Rights;
use caligo_report::{Result, escape};
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use crate::cli::output::set_name;
use crate::cli::session::Session;

/// Manage what a user of a cluster vault may do to single keys
#[derive(Subcommand)]
pub enum Rule {
    /// Give a user rights to keys, in place of its usual ones
    Set {
        #[command(flatten)]
        target: Target,
        /// none, read, write or read-write
        #[arg(long, value_name = "RIGHTS")]
        allow: Rights,
    },
    /// Go back to the user's usual rights
    Clear(Target),
    /// Show what a user may do to keys. Rules cannot be listed, since keys are hashed
    Show(Target),
}

#[derive(Args)]
pub struct Target {
    /// The user's name
    user: String,
    /// Whole keys, as Redis clients send them. There are no patterns
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<OsString>,
}

impl Rule {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let (Self::Set { target, .. } | Self::Clear(target) | Self::Show(target)) = &self;
        let cluster = session.open()?.cluster()?;
        let (user, keys) = (
            cluster.connection().user(&target.user)?,
            Vec::from_iter(target.keys.iter().map(|it| it.as_encoded_bytes())),
        );
        match self {
            Self::Set { allow, .. } => cluster.set_rights(&user, &keys, allow)?,
            Self::Clear(_) => cluster.set_rights(&user, &keys, user.rights)?,
            Self::Show(_) => {}
        }
        let rules: Vec<_> = keys.iter().zip(cluster.rights(&user, &keys)?).collect();
        let to_json = |(key, rights): &(&&[u8], Rights)| {
            let mut json = json!({ "user": user.name, "permission": rights.to_string() });
            set_name(&mut json, "key", key);
            json
        };
        let lines = rules.iter().map(|(key, rights)| format!("{rights:10}  {}\n", escape(key)));
        session.report(rules.iter().map(to_json).collect::<Value>(), lines.collect::<String>())
    }
}
