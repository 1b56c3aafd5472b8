//! The program, as its users meet it.

mod audit;
mod basics;
mod cluster;
mod crashes;
mod damage;
mod default_vault;
mod devices;
mod distant;
mod docs;
mod drip;
mod fixtures;
mod json;
mod keys;
mod limits;
mod mount;
mod names;
mod pace;
mod remote;
mod rig;
mod serve;
mod server;
mod share;
mod split;
mod terminal;
mod watch;
