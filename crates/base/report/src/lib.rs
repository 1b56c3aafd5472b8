//! What every layer tells the user: errors and progress.

mod error;
mod progress;
mod words;

pub use error::{Context, Error, ErrorKind, Result};
pub use progress::{Progress, Silent, Stage};
pub use words::{count, escape, show_path, size};
