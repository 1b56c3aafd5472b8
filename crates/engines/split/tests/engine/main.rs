//! The engine on servers that behave, fail, and cheat.

mod bounds;
mod cheating;
mod conformance;
mod crashes;
mod damage;
mod devices;
mod ledger;
mod privacy;
mod rig;
mod takeovers;
