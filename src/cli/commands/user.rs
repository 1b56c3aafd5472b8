//! `caligo user`

use caligo_cluster::Rights;
use caligo_crypto::hex;
use caligo_report::{Progress, Result};
use caligo_store::Location;
use clap::Subcommand;
use serde_json::{Value, json};

use crate::cli::session::Session;

/// Manage who may use a cluster vault, besides its operator
#[derive(Subcommand)]
pub enum User {
    /// Add a user, and print its location and its password for Redis
    Add {
        /// Letters, digits and -_.@
        name: String,
        /// What it may do to a key without a rule: none, read, write or read-write
        #[arg(long, value_name = "RIGHTS", default_value = "none")]
        allow: Rights,
    },
    /// List the users
    #[command(alias = "ls")]
    List,
    /// Remove a user. Its rules keep their room, so clear them first
    #[command(alias = "rm")]
    Remove {
        /// Its name
        name: String,
    },
}

impl User {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let vault = session.open()?;
        let cluster = vault.cluster()?;
        match self {
            Self::Add { name, allow } => {
                let credential = cluster.connection().add_user(&name, allow)?;
                let Location::Server(address) = vault.location() else {
                    unreachable!("it is a cluster")
                };
                let (location, password) =
                    (address.for_guest(credential).secret_line(), hex(&credential));
                let text = format!("Location  {location}\nRedis     AUTH {name} {password}");
                session.report(json!({ "name": name, "permission": allow.to_string(), "location": location, "password": password }), text)?;
                session
                    .terminal
                    .notice("both hold the user's credential, which is not shown again");
                Ok(())
            }
            Self::List => {
                let users = cluster.connection().users()?;
                let json: Value = users
                    .iter()
                    .map(|it| json!({ "name": it.name, "permission": it.rights.to_string() }))
                    .collect();
                session.report(
                    json,
                    users
                        .iter()
                        .map(|it| format!("{:10}  {}\n", it.rights, it.name))
                        .collect::<String>(),
                )
            }
            Self::Remove { name } => {
                cluster.connection().remove_user(&name)?;
                session.report(json!({ "name": name }), format!("Removed user {name}"))
            }
        }
    }
}
