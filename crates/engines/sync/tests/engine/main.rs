//! The engine on simulated devices, each with its own copy of the folder.

mod conformance;
mod damage;
mod handover;
mod rig;
mod simulation;
mod space;
