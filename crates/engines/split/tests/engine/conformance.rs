//! The suite that every engine passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caligo_crypto::MasterKey;
use caligo_records::{Records, Takeover, Upkeep};
use caligo_split::{Device, Server, Settings, SplitEngine, connect};
use caligo_store::Serving;
use caligo_testkit::records_suite::{self, Subject};
use caligo_testkit::{LocalServer, SimDisk, dice};
use caligo_wire::Identity;
use parking_lot::Mutex;
use rand::RngExt;

use crate::rig::{SMALL, Vault, cut, device, device_on, in_memory, settings};

struct Client<Servers> {
    _servers: Servers,
    open: Box<dyn Fn(Device) -> SplitEngine>,
    disk: SimDisk,
    engine: SplitEngine,
}

impl<Servers> Client<Servers> {
    fn new(
        servers: Servers,
        sides: [Vec<Server>; 2],
        master: MasterKey,
        settings: Settings,
    ) -> Self {
        let open =
            move |device| SplitEngine::new(sides.clone(), &master, settings, device).unwrap();
        let disk = SimDisk::new(0);
        Self {
            _servers: servers,
            engine: open(device_on(disk.clone())),
            open: Box::new(open),
            disk,
        }
    }
}

fn client_of(vault: Arc<Vault>) -> Client<Arc<Vault>> {
    Client::new(vault.clone(), vault.sides(Arc::default()), vault.master.clone(), vault.settings)
}

impl<Servers> Subject for Client<Servers> {
    fn records(&self) -> &dyn Records {
        &self.engine
    }

    fn crash(&mut self) {
        self.disk.reboot();
        self.engine = (self.open)(device_on(self.disk.clone()));
    }

    fn lose_device(&mut self) {
        self.disk = SimDisk::new(0);
        self.crash();
        self.engine.takeover(Takeover::Lossless).unwrap();
    }
}

#[test]
fn on_two_servers() {
    records_suite::run(|| client_of(Vault::on(in_memory(2), SMALL)));
}

#[test]
fn with_three_servers_on_each_side() {
    records_suite::run(|| client_of(Vault::on(in_memory(6), 16)));
}

#[test]
fn on_links_that_lose_requests_and_replies() {
    let losses = Arc::new(AtomicU64::new(0));
    records_suite::run(|| {
        let (vault, losses) = (Vault::on(in_memory(2), 16), losses.clone());
        let dice = Mutex::new(dice(losses.load(Relaxed)));
        vault.tap(move |message| {
            let roll = dice.lock().random_range(0..1000);
            let reply = if roll == 0 { Err(cut()) } else { message.deliver() };
            losses.fetch_add((roll < 2).into(), Relaxed);
            if roll == 1 { Err(cut()) } else { reply }
        });
        client_of(vault)
    });
    assert!(losses.load(Relaxed) > 50);
}

#[test]
fn over_tls() {
    records_suite::run(|| {
        let start = |store| {
            LocalServer::start_as(Serving::new(store, Identity::random()), caligo_split::serve)
        };
        let (servers, master) =
            (Vec::from_iter(in_memory(2).into_iter().map(start)), MasterKey::generate());
        let sides = [0, 1].map(|side| vec![connect(&servers[side].address())]);
        SplitEngine::create(sides.clone(), &master, settings(16), device()).unwrap();
        Client::new(servers, sides, master, settings(16))
    });
}
