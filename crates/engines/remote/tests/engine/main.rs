//! The engine on stores that behave, fail, and cheat.

mod cheating;
mod concurrency;
mod conformance;
mod damage;
mod growth;
mod privacy;
mod rig;
mod trace;
