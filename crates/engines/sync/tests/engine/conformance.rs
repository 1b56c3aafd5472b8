use caligo_records::{Records, Takeover, Upkeep};
use caligo_sync::{Settings, SyncEngine};
use caligo_testkit::records_suite::{self, Subject};

use crate::rig::{Machine, settings};

struct Vault(Machine, SyncEngine);

impl Subject for Vault {
    fn records(&self) -> &dyn Records {
        &self.1
    }

    fn crash(&mut self) {
        self.0.disk.reboot();
        self.1 = self.0.writer();
    }

    fn lose_device(&mut self) {
        self.0 = self.0.peer();
        self.1 = self.0.writer();
        assert_eq!(self.1.takeover(Takeover::Lossless).unwrap(), [""; 0]);
    }
}

fn conforms(settings: Settings) {
    records_suite::run(|| {
        let machine = Machine::creator(1, settings);
        let engine = machine.writer();
        Vault(machine, engine)
    });
}

#[test]
fn a_few_large_slots_conform() {
    conforms(settings(8, 128 << 10, 3));
}

#[test]
fn the_smallest_slots_conform_one_at_a_time() {
    conforms(settings(128, 4 << 10, 1));
}

#[test]
fn blocks_that_span_several_slots_conform() {
    conforms(Settings { block_size: 20_000, ..settings(100, 8 << 10, 2) });
}
