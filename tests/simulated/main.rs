//! The file tree on the sync engine, on simulated disks and clocks.

mod crashes;
mod mount;
mod privacy;
mod rig;
