//! The proxy, as clients see it, in front of a map in memory.

mod commands;
mod limits;
mod login;
mod memory;
mod peers;
mod pipelines;
mod rig;
