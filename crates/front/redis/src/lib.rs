//! The Redis protocol, in front of a key-value service.

mod backend;

pub use backend::{Action, Backend, Keyspace, Outcome, Step};
