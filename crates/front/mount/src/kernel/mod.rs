//! The tree in the kernel's terms: nodes, handles, caches and error numbers.

mod aliases;
mod attributes;
mod cache;
mod crew;
mod editing;
mod listing;
mod news;
mod nodes;
mod reading;
mod requests;
mod state;

pub use requests::{Requests, THREADS};
pub use state::{Invalidation, Shared, State, Tree};

use caligo_report::{Error, ErrorKind};
use fuser::Errno;

/// Why a request fails.
pub enum Refusal {
    Plain(Errno),
    Vault(Error),
}

pub type Outcome<T> = Result<T, Refusal>;

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Plain(errno)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Vault(error)
    }
}

/// `None` for what a number cannot tell the user.
fn everyday_errno(kind: ErrorKind) -> Option<Errno> {
    Some(match kind {
        ErrorKind::Invalid => Errno::EINVAL,
        ErrorKind::NotFound => Errno::ENOENT,
        ErrorKind::Exists => Errno::EEXIST,
        ErrorKind::NotADirectory => Errno::ENOTDIR,
        ErrorKind::IsADirectory => Errno::EISDIR,
        ErrorKind::NotEmpty => Errno::ENOTEMPTY,
        ErrorKind::NameTooLong => Errno::ENAMETOOLONG,
        ErrorKind::TooLarge => Errno::EFBIG,
        _ => return None,
    })
}

fn errno(kind: ErrorKind) -> Errno {
    everyday_errno(kind).unwrap_or(match kind {
        ErrorKind::Full => Errno::ENOSPC,
        ErrorKind::NotAllowed => Errno::EROFS,
        ErrorKind::NotNow => Errno::EAGAIN,
        _ => Errno::EIO,
    })
}
