//! Sending files to people, so that no server learns who shared what with whom.
//!
//! A service is two servers of two operators. Its guarantees hold while both follow the protocol,
//! and they do not collude.
//!
//! ```no_run
//! use caligo::share::{Options, Permission};
//!
//! # fn main() -> caligo::Result<()> {
//! # let service = "";
//! let reporter = Options::new().home("reporter").join(service, None)?;
//! let tips = reporter.anonym("tips")?;
//!
//! let source = Options::new().home("source").proxy("127.0.0.1:9050").join(service, None)?;
//! source.put("minutes.pdf", "minutes.pdf")?;
//! source.send("minutes.pdf", &tips, Permission::Read)?;
//!
//! // Once the inbox's interval has ended:
//! reporter.inbox()?;
//! reporter.get("tips/minutes.pdf", "minutes.pdf", false)?;
//! # Ok(())
//! # }
//! ```

mod account;
pub(crate) mod bundle;
mod key_file;
mod options;
mod pacing;
mod pack;
mod types;
mod unpack;

pub use account::Account;
pub(crate) use key_file::as_recovery_key;
pub use options::Options;
pub(crate) use pacing::Drip;
pub use types::{Anonym, Listed, Permission, Space};
