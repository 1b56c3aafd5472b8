//! The file tree on the plainest engine.

mod damage;
mod importing;
mod merging;
mod rig;
mod space;
