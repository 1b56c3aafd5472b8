//! `caligo share` and `caligo serve share`.

mod accounts;
mod files;
mod operators;
mod pace;

use crate::rig::{Device, wait_until};
use crate::server::Server;

const SMALL: &str = "--blocks 256 --block-size 1KiB --inbox-interval 1s";

/// Both servers in one process.
struct Trial {
    server: Server,
    host: Device,
}

impl Trial {
    fn start() -> Self {
        let host = Device::blank();
        let command =
            host.command(&format!("serve share --both --data d --listen 127.0.0.1:0 {SMALL}"));
        Self { server: Server::start(&host, command), host }
    }

    fn user(&self) -> Device {
        let user = Device::blank();
        user.ok(&format!("share join {}", self.server.line));
        user
    }
}

impl Device {
    fn anonym(&self, label: &str) -> String {
        self.ok(&format!("share anonym {label}")).trim().into()
    }

    fn share_put(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write("outgoing", content);
        self.ok(&format!("share put outgoing --as {name}"));
    }

    #[track_caller]
    fn share_get(&self, name: &str) -> Vec<u8> {
        self.ok(&format!("share get {name} fetched --force"));
        std::fs::read(self.path("fetched")).unwrap()
    }

    /// Waits until `name` is new, or has new keys.
    fn receive(&self, name: &str) {
        wait_until(|| {
            self.json("share inbox")
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["name"] == name && it["is_new"] == true)
        });
    }
}
