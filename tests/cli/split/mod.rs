//! `split` mode, with each server in a process of its own.

mod commands;
mod crashes;
mod mount;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::rig::{Device, below};
use crate::server::Server;

const SMALL: &str = "--capacity 4MiB --block-size 4KiB";

/// A machine with `serve split`.
struct Provider {
    machine: Device,
    flags: String,
    line: String,
    port: u16,
    server: Option<Server>,
}

impl Provider {
    fn new() -> Self {
        Self::on(Device::blank(), "--data data")
    }

    fn on(machine: Device, flags: &str) -> Self {
        let (line, port, server) = Default::default();
        let mut provider = Self { machine, flags: flags.into(), line, port, server };
        provider.start();
        provider
    }

    fn start(&mut self) {
        let line = format!("serve split {} --listen 127.0.0.1:{}", self.flags, self.port);
        let server = Server::start(&self.machine, self.machine.command(&line));
        (self.line, self.port) = (server.line.clone(), server.port());
        self.server = Some(server);
    }

    fn kill(&mut self) {
        self.server = None;
    }

    /// It changes with each round that reaches this server.
    fn round(&self) -> Option<Vec<u8>> {
        std::fs::read(self.machine.path("data/blobs/round")).ok()
    }

    /// The first chunk of each level, oldest first.
    fn chunks(&self) -> Vec<PathBuf> {
        let numbered = |path: PathBuf| {
            Some((path.file_name()?.to_str()?.strip_suffix("-0")?.parse::<u64>().ok()?, path))
        };
        let levels = below(&self.machine.path("data/blobs/level")).into_iter().filter_map(numbered);
        BTreeMap::from_iter(levels).into_values().collect()
    }
}

fn location(sides: [&[Provider]; 2]) -> Vec<(&'static str, String)> {
    let side = |side: &[Provider]| Vec::from_iter(side.iter().map(|it| &*it.line)).join("+");
    vec![("CALIGO_VAULT", sides.map(side).join(","))]
}

fn vault(options: &str) -> (Device, [Provider; 2]) {
    let providers = [Provider::new(), Provider::new()];
    (Device::at(location([&providers[..1], &providers[1..]]), options), providers)
}
