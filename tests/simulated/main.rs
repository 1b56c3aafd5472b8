//! The file tree on the sync engine, on simulated disks and clocks.

mod crashes;
mod privacy;
mod rig;
