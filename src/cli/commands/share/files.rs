//! `caligo share put`, `get` and `rm`

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use caligo_report::{Context, Result, count, error, escape, show_path, size};
use clap::Args;
use serde_json::json;

use super::listing::{as_json, find};
use super::open_for_requests;
use crate::cli::arguments;
use crate::cli::output::set_name;
use crate::cli::session::Session;
use crate::share::Options;

/// Store a file or folder, or replace one that you may write
#[derive(Args)]
pub struct Put {
    /// What to store
    path: PathBuf,
    /// Its name. LABEL/NAME writes to a file that you have received [default: that of PATH]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<OsString>,
    /// Give it this much room, a little of which sealing takes, to hide its size or to let others write more [default: what it had, or needs]
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    reserve: Option<u64>,
}

/// Fetch a file or folder
#[derive(Args)]
pub struct Get {
    /// One of your own, or LABEL/NAME
    name: OsString,
    /// This becomes its copy. A file goes into a folder that exists
    #[arg(value_name = "DEST")]
    destination: PathBuf,
    /// Replace a file that is in the way
    #[arg(long, short)]
    force: bool,
}

/// Remove a file of yours for everyone, or forget one that you have received
#[derive(Args)]
pub struct Rm {
    /// One of your own, LABEL/NAME, or LABEL/ for all that came through a label
    name: OsString,
}

impl Put {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let name = self.name.clone().map_or_else(|| self.own_name(), Ok)?;
        let account = open_for_requests(session, options)?;
        account.put_path(&self.path, &name, self.reserve, self.name.is_none())?;
        let file = find(&account, &name)?;
        let mut text =
            format!("Stored {}, in {} of room.", escape(file.name.as_bytes()), size(file.room));
        if !file.recipients.is_empty() {
            text += &format!(" It is shared with {}.", count(file.recipients.len(), "recipient"));
        }
        session.report(as_json(&file), text)
    }

    fn own_name(&self) -> Result<OsString> {
        let path = match self.path.file_name() {
            Some(_) => self.path.clone(),
            None => self.path.canonicalize().context(|| show_path(&self.path))?,
        };
        path.file_name()
            .map(OsStr::to_owned)
            .ok_or_else(|| error!(Invalid, "{} has no name; give one with --as", show_path(&path)))
    }
}

impl Get {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let path =
            open_for_requests(session, options)?.get(&self.name, &self.destination, self.force)?;
        let mut json = json!({});
        set_name(&mut json, "name", self.name.as_bytes());
        set_name(&mut json, "path", path.as_os_str().as_bytes());
        session.report(
            json,
            format!("Fetched {} to {}.", escape(self.name.as_bytes()), show_path(&path)),
        )
    }
}

impl Rm {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        open_for_requests(session, options)?.remove(&self.name)?;
        let (name, mut json) = (self.name.as_bytes(), json!({}));
        set_name(&mut json, "removed", name);
        let verb = if name.contains(&b'/') { "Forgot" } else { "Removed" };
        session.report(json, format!("{verb} {}.", escape(name)))
    }
}
