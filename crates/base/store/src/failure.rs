//! Which failures of a store are worth another try.

use std::io::{self, ErrorKind::*};

use caligo_report::{Error, ErrorKind};

/// Puts one of our errors into the `io::Error` that a store returns.
pub fn carry(error: Error) -> io::Error {
    let kind = match error.kind() {
        ErrorKind::NotNow => ResourceBusy,
        ErrorKind::NotAllowed => PermissionDenied,
        ErrorKind::Invalid => InvalidInput,
        ErrorKind::Full => QuotaExceeded,
        ErrorKind::TooLarge => FileTooLarge,
        ErrorKind::Unsupported => Unsupported,
        // Not `Interrupted` or `NotFound`, which callers take for "again" and "no such blob".
        _ => Other,
    };
    io::Error::new(kind, error)
}

/// Whether the same call may work later. It may also have taken effect already.
pub fn is_transient(error: &io::Error) -> bool {
    if let Some(own) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
        return own.kind() == ErrorKind::NotNow;
    }
    matches!(
        error.kind(),
        TimedOut
            | ResourceBusy
            | ConnectionRefused
            | ConnectionReset
            | ConnectionAborted
            | NotConnected
            | BrokenPipe
            | UnexpectedEof
            | HostUnreachable
            | NetworkUnreachable
            | NetworkDown
    )
}
