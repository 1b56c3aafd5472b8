//! What the API says of files and people. The engine's own types are free to change.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::str::FromStr;

use caligo_report::{Error, Result};

/// An address to which files can be sent. Nobody but its owner can link it to another.
///
/// It is passed around as text.
#[derive(Clone, PartialEq, Eq)]
pub struct Anonym(pub(super) caligo_share::Anonym);

impl fmt::Display for Anonym {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for Anonym {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Anonym({self})")
    }
}

impl FromStr for Anonym {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        typed.parse().map(Self)
    }
}

/// What may be done with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// Reading it.
    Read,
    /// Replacing it, without reading it.
    Write,
    /// Both.
    ReadWrite,
}

impl Permission {
    fn of(permission: caligo_share::Permission) -> Self {
        match permission {
            caligo_share::Permission::Read => Self::Read,
            caligo_share::Permission::Write => Self::Write,
            caligo_share::Permission::ReadWrite => Self::ReadWrite,
        }
    }

    pub(super) fn for_engine(self) -> caligo_share::Permission {
        match self {
            Self::Read => caligo_share::Permission::Read,
            Self::Write => caligo_share::Permission::Write,
            Self::ReadWrite => caligo_share::Permission::ReadWrite,
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.for_engine().fmt(formatter)
    }
}

/// A file of the account's, or one that it has received.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// `LABEL/NAME` if it was received.
    pub name: OsString,
    /// The bytes that it takes of its owner's quota.
    pub room: u64,
    /// What its sender has allowed. `None` for the account's own.
    pub permission: Option<Permission>,
    /// Whom the account has sent it to.
    pub recipients: Vec<(Anonym, Permission)>,
    /// An own file whose new keys are not all sent yet, or a received one that only this device has.
    pub is_pending: bool,
}

impl Listed {
    pub(super) fn of(file: caligo_share::Listed) -> Self {
        let recipients = file.recipients.into_iter();
        Self {
            name: OsString::from_vec(file.name),
            room: file.room,
            permission: file.permission.map(Permission::of),
            recipients: recipients.map(|(to, allow)| (Anonym(to), Permission::of(allow))).collect(),
            is_pending: file.is_pending,
        }
    }
}

/// An account's room, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Space {
    /// For all of its files.
    pub quota: u64,
    /// The room of its files.
    pub used: u64,
    /// The longest content.
    pub largest_file: u64,
}
