//! This device's disk, clock and cores, behind interfaces that a simulation can replace.

mod beacon;
mod clock;
mod disk;
mod heap;
mod parallel;
mod real_disk;

pub use beacon::Beacon;
pub use clock::{Clock, SystemClock};
pub use disk::{Disk, DiskFile, FileInfo, unless_missing};
pub use heap::set_up_heap;
pub use parallel::{cores, map_in_parallel};
pub use real_disk::{RealDisk, Volume};
