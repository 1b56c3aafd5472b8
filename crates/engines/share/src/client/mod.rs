//! A user's side: requests, and the account that is kept by means of them.

mod account;
pub(crate) mod anonym;
mod catalog;
pub(crate) mod content;
mod device;
mod files;
mod inbox;
pub(crate) mod letter;
mod pace;
mod rhythm;
mod route;
mod sharing;
pub(crate) mod shelf;
mod ticks;
mod transaction;

pub use account::Account;
pub use anonym::Anonym;
pub use device::Device;
pub use files::{Listed, Source, Space};
pub use pace::Pacer;
pub use rhythm::{DailyCost, Rhythm};
pub use route::{Outcome, Request, Route, Step};
pub use ticks::{SystemTimer, Tally, Ticks, Timer};
