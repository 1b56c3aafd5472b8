//! Storage that hides what your files say, and also which ones you touch, when, and how large they
//! are.
//!
//! A [`Vault`] lives in a folder that any sync client may carry to other devices, on storage that
//! a team shares, or on two servers that do not collude. Its [`Mode`] says which. To send files
//! to other people, see [`share`].
//!
//! A call sends at once, which shows when it was made and roughly how much it moved. To hide
//! that too for a vault, leave `caligo drip` running on the device, with `--pace` in any mode but
//! sync. For an account, leave `caligo --pace INTERVAL share drip` running.
//!
//! ```
//! # fn main() -> caligo::Result<()> {
//! # let scratch = tempfile::tempdir()?;
//! # let (folder, home) = (scratch.path().join("vault"), scratch.path().join("home"));
//! let options = caligo::Options::new().home(home).capacity(64 << 20);
//! let vault = options.create(&folder, "a long passphrase")?;
//! vault.write("/notes/today", &b"call the clinic"[..])?;
//!
//! let mut text = Vec::new();
//! options.open(&folder, "a long passphrase")?.read("/notes/today", &mut text)?;
//! assert_eq!(text, b"call the clinic");
//! # Ok(())
//! # }
//! ```

mod audit;
mod cli;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
pub mod fuzz;
mod header;
mod home;
mod owner;
mod pace;
pub mod share;
mod vault;

pub use caligo_report::{Error, ErrorKind, Progress, Result, Stage};
pub use vault::{
    Committed, Entry, EntryKind, GetOptions, GetReport, Mode, Options, PutOptions, PutReport,
    Snapshot, Vault,
};

/// The `caligo` program. It is here for the binary's sake, and is no part of the API.
#[doc(hidden)]
pub use cli::run as run_command_line;
