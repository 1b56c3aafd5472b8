//! `remote` mode, from several devices at once.

mod commands;
mod hostile;
mod mount;
mod team;

use std::path::Path;

use caligo_store::Serving;
use caligo_testkit::LocalServer;

use crate::rig::Device;

/// Small, so that a few files bring every kind of merge round.
const SMALL: &str = "--mode remote --capacity 4MiB --block-size 4KiB --period 128";

impl Device {
    fn on_server(folder: &Path) -> (Self, LocalServer) {
        let server = LocalServer::start_with(Serving::folder(folder).unwrap());
        (Self::at(vec![("CALIGO_VAULT", server.address().secret_line())], SMALL), server)
    }
}
