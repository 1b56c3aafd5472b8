//! `caligo ls`

use std::io::{self, Write};
use std::path::PathBuf;

use caligo_report::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use crate::cli::arguments::State;
use crate::cli::output::{Output, exact_time, local_time, set_name};
use crate::cli::session::Session;
use crate::vault::{Entry, EntryKind};

/// List a folder
#[derive(Args)]
pub struct Ls {
    /// The folder or file
    #[arg(default_value = "/")]
    path: PathBuf,
    /// Show modes, owners, sizes and times
    #[arg(long, short)]
    long: bool,
    /// List all that is below the folder, by whole paths
    #[arg(long, short = 'R', short_alias = 'r')]
    recursive: bool,
    /// End each line with a zero byte, for `xargs -0`
    #[arg(long, short = '0')]
    null: bool,
    #[command(flatten)]
    state: State,
}

impl Ls {
    pub fn run(self, session: &mut Session) -> Result<()> {
        session.options.reading = self.state.reading();
        let (vault, mut problems) = (session.open()?, Vec::new());
        let listed =
            vault.visit(&self.path, self.state.snapshot.as_deref(), self.recursive, |entry| {
                let printed = match entry {
                    Err(problem) => {
                        problems.push(problem);
                        Ok(())
                    }
                    // An array, written as it is found, since a vault may hold millions of names.
                    Ok(entry) if session.global.json => {
                        let opening = if std::mem::replace(&mut session.has_reported, true) {
                            ",\n"
                        } else {
                            "["
                        };
                        write!(session.out, "{opening}{}", to_json(&entry))
                    }
                    Ok(entry) => self.print(&mut session.out, &entry),
                };
                printed.context(|| "standard output")
            });
        if session.has_reported {
            session.out.line("]")?;
        } else if listed.is_ok() {
            session.report(json!([]), "")?;
        }
        session.out.unless_closed(listed).and_then(|()| session.fail_for(&problems, "listed"))
    }

    fn print(&self, out: &mut Output, entry: &Entry) -> io::Result<()> {
        if self.long {
            let Entry { uid, gid, size, modified, .. } = entry;
            write!(
                out,
                "{} {uid:5} {gid:5} {size:12} {} ",
                permissions(entry),
                local_time(*modified)
            )?;
        }
        let name =
            entry.path.file_name().filter(|_| !self.recursive).unwrap_or(entry.path.as_os_str());
        out.name(name.as_encoded_bytes())?;
        if let Some(target) = entry.target.as_ref().filter(|_| self.long) {
            out.write_all(b" -> ")?;
            out.name(target.as_os_str().as_encoded_bytes())?;
        }
        out.write_all(if self.null { b"\0" } else { b"\n" })
    }
}

fn letter_and_word(kind: EntryKind) -> (char, &'static str) {
    match kind {
        EntryKind::File => ('-', "file"),
        EntryKind::Folder => ('d', "folder"),
        EntryKind::Symlink => ('l', "symlink"),
        EntryKind::Fifo => ('p', "fifo"),
        EntryKind::Socket => ('s', "socket"),
        EntryKind::CharDevice => ('c', "char_device"),
        EntryKind::BlockDevice => ('b', "block_device"),
    }
}

fn permissions(Entry { kind, mode, .. }: &Entry) -> String {
    let mut letters = String::from(letter_and_word(*kind).0);
    for (shift, special, mark) in [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')] {
        let has = |bit: u32| (mode >> shift) & bit != 0;
        letters.push(if has(4) { 'r' } else { '-' });
        letters.push(if has(2) { 'w' } else { '-' });
        letters.push(match (mode & special != 0, has(1)) {
            (true, true) => mark,
            (true, false) => mark.to_ascii_uppercase(),
            (false, true) => 'x',
            (false, false) => '-',
        });
    }
    letters
}

fn to_json(entry: &Entry) -> Value {
    let mut json = json!({
        "kind": letter_and_word(entry.kind).1,
        "size_bytes": entry.size,
        "mode": entry.mode,
        "uid": entry.uid,
        "gid": entry.gid,
        "modified": exact_time(entry.modified),
    });
    set_name(&mut json, "name", entry.path.file_name().unwrap_or_default().as_encoded_bytes());
    set_name(&mut json, "path", entry.path.as_os_str().as_encoded_bytes());
    if let Some(target) = &entry.target {
        set_name(&mut json, "target", target.as_os_str().as_encoded_bytes());
    }
    json
}
