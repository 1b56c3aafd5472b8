//! One error type for all layers: a kind for programs and a sentence for people.

use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};

/// A result whose error is Caligo's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose fault an [`Error`] is, and so what to do about it.
///
/// It serializes as its name in snake case.
// Protocols encode a kind by its position, so a new one goes at the end, and is sent only in a new
// version of a protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// This device's disk or system failed, or no other kind fits.
    Io,
    /// An argument makes no sense or is outside its limits.
    Invalid,
    /// No such vault, path, snapshot or key.
    NotFound,
    /// Something is in the way.
    Exists,
    /// A folder was needed.
    NotADirectory,
    /// A folder was not expected.
    IsADirectory,
    /// The folder still has entries.
    NotEmpty,
    /// A name is too long, or a path too deep.
    NameTooLong,
    /// A file or attribute is too large.
    TooLarge,
    /// No room in the vault, its journal or on the disk.
    Full,
    /// A newer release wrote this.
    Unsupported,
    /// The caller asked to stop.
    Interrupted,
    /// The passphrase or recovery key does not open the vault.
    WrongPassphrase,
    /// This device may not do that.
    NotAllowed,
    /// Stored data does not verify, or is gone.
    Damaged,
    /// The storage shows an older state than this device has seen.
    RolledBack,
    /// Still syncing, or in use. The same call may work later.
    NotNow,
}

/// What happened, to what, and what to do next.
///
/// It serializes as `kind` and `message`, as in the command line's JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of this kind, with a message for people.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What a program should match on. The wording of messages may change.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// Whether what is stored is at fault, so that only a repair helps.
pub fn is_damage(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Damaged | ErrorKind::RolledBack)
}

impl Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // A store that knows more than an `io::ErrorKind` can say wraps one of ours.
        if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>()) {
            return own.clone();
        }
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(ErrorKind::Full, "the disk is full; free some space and try again")
            }
            _ => Self::new(ErrorKind::Io, error.to_string()),
        }
    }
}

/// Builds an [`Error`] from a kind and a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] from the enclosing function.
#[macro_export]
macro_rules! fail {
    ($($arguments:tt)+) => {
        return Err($crate::error!($($arguments)+))
    };
}

/// Says what an error happened to.
pub trait Context<T> {
    /// Puts `subject` before the message, and keeps the kind.
    fn context<D: Display>(self, subject: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, subject: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let Error { kind, message } = error.into();
            Error::new(kind, format!("{}: {message}", subject()))
        })
    }
}
