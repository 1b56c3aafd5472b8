//! What every layer tells the user: errors and progress.

mod error;
mod limits;
mod progress;
mod words;

pub use error::{Context, Error, ErrorKind, Result, is_damage};
pub use limits::{check_blocks, check_size};
pub use progress::{Progress, Silent, Stage};
pub use words::{about, count, escape, show_path, size, span};
