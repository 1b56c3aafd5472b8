//! Balancers and shards together, in one process.

mod access;
mod conformance;
mod durability;
mod faults;
mod model;
mod privacy;
mod rig;
