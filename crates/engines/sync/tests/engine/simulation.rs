//! Random changes, power cuts and full disks on the writer, and readers fed late and out of order.

use std::collections::BTreeMap;

use caligo_records::{NewRecord, Records, Takeover, Upkeep};
use caligo_report::{ErrorKind, Result};
use caligo_sync::{Pace, SyncEngine};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{Dice, Fault, dice, noise, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::rig::{Machine, ROOT, read, set_root, settings};

const IDS: u64 = 40;

type Contents = BTreeMap<u64, Vec<u8>>;

struct World {
    dice: Dice,
    writer: Machine,
    engine: SyncEngine,
    reader: Machine,
    /// The contents after each change, accepted or in flight.
    history: Vec<Contents>,
    /// The newest of those that was promised to survive a crash.
    durable: usize,
    seen_by_reader: usize,
    /// Versions of files that the sync client has picked up and not delivered, oldest first.
    in_transit: BTreeMap<String, Vec<Vec<u8>>>,
}

fn contents(engine: &SyncEngine) -> Result<Contents> {
    let found =
        (0..IDS).chain([ROOT]).map(|number| Ok(read(engine, number)?.map(|it| (number, it))));
    found.filter_map(Result::transpose).collect()
}

impl World {
    fn new(seed: u64) -> Self {
        let mut dice = dice(seed);
        let (slots, slot_size) =
            *[(128, 4 << 10), (32, 16 << 10), (9, 64 << 10)].choose(&mut dice).unwrap();
        let mut writer =
            Machine::creator(seed, settings(slots, slot_size, dice.random_range(1..=4)));
        writer.journal_limit = 100_000;
        let (engine, reader, history) = (writer.writer(), writer.peer(), vec![Contents::new()]);
        Self {
            dice,
            writer,
            engine,
            reader,
            history,
            durable: 0,
            seen_by_reader: 0,
            in_transit: BTreeMap::new(),
        }
    }

    fn change(&mut self, number: u64, value: Option<Vec<u8>>) {
        let mut next = self.history.last().unwrap().clone();
        next.remove(&number);
        next.extend(value.map(|value| (number, value)));
        self.history.push(next);
    }

    fn act(&mut self) -> Result<()> {
        let number = self.dice.random_range(0..IDS);
        let value = noise(self.dice.random(), self.dice.random_range(0..=4096));
        match self.dice.random_range(0..100) {
            0..40 => {
                self.change(number, Some(value.clone()));
                self.engine.put(vec![NewRecord {
                    vital: self.dice.random_bool(0.2),
                    ..record(number, value)
                }])?;
            }
            40..55 => {
                self.change(number, None);
                self.engine.delete(&[id(number)])?;
            }
            55..68 => {
                self.change(ROOT, Some(value.clone()));
                set_root(&self.engine, &value)?;
                if self.engine.pace() != Pace::Burst {
                    self.durable = self.history.len() - 1;
                }
            }
            68..88 => self.engine.cover()?,
            88..92 => {
                self.engine.publish()?;
                self.durable = self.history.len() - 1;
                assert!(
                    contents(&self.writer.peer().reader()).unwrap() == self.history[self.durable]
                );
            }
            92..95 => {
                self.engine.set_pace(*[Pace::Queue, Pace::Burst].choose(&mut self.dice).unwrap())
            }
            95..99 => self.writer.clock.step(self.dice.random_range(-2000..6000)),
            _ if self.dice.random_bool(0.5) => {
                self.engine.grow(self.engine.limits().capacity + 20_000).or_else(|error| {
                    if error.kind() == ErrorKind::NotNow { Ok(()) } else { Err(error) }
                })?
            }
            _ => {}
        }
        Ok(())
    }

    fn step_writer(&mut self) {
        if self.dice.random_bool(0.08) {
            let fault = *[Fault::PowerCut, Fault::DiskFull].choose(&mut self.dice).unwrap();
            self.writer.disk.fail_after(self.dice.random_range(0..40), fault);
        }
        let (before, accepted) = (self.writer.folder(), self.history.len());
        let outcome = self.act();
        if self.writer.disk.has_failed() {
            self.restart();
        } else if let Err(error) = outcome {
            assert_eq!(error.kind(), ErrorKind::Full, "{error}");
            self.history.truncate(accepted);
        }
        for (name, bytes) in
            self.writer.folder().into_iter().filter(|(name, it)| before.get(name) != Some(it))
        {
            self.in_transit.entry(name).or_default().push(bytes);
        }
    }

    fn restart(&mut self) {
        if self.dice.random_bool(0.3) {
            // The process dies first, and the next one gets a little way before the power does.
            self.writer.disk.fail_after(self.dice.random_range(0..30), Fault::PowerCut);
            let _ = self.writer.open(caligo_sync::Access::Write).and_then(|engine| engine.cover());
        }
        self.writer.disk.reboot();
        self.engine = self.writer.writer();
        assert_eq!(self.engine.check().unwrap(), []);
        let found = contents(&self.engine).unwrap();
        let survivor =
            self.history.iter().rposition(|it| *it == found).expect("a state that existed");
        assert!(
            survivor >= self.durable.max(self.seen_by_reader),
            "an acknowledged change was lost"
        );
        self.history.truncate(survivor + 1);
        self.durable = survivor;
    }

    fn deliver(&mut self, files: usize) {
        for _ in 0..files {
            let names: Vec<_> = self.in_transit.keys().cloned().collect();
            let Some(name) = names.choose(&mut self.dice) else { return };
            let versions = self.in_transit.get_mut(name).unwrap();
            let newest = versions.drain(..=self.dice.random_range(0..versions.len())).next_back();
            self.reader.set_file(name, newest.as_deref());
            self.in_transit.retain(|_, versions| !versions.is_empty());
        }
    }

    fn step_reader(&mut self) -> bool {
        let engine = self.reader.reader();
        assert_eq!(engine.status().bad_slots, 0, "a false alarm: {:?}", engine.warnings());
        match contents(&engine) {
            Ok(found) => {
                let newer = self.history[self.seen_by_reader..].iter().position(|it| *it == found);
                self.seen_by_reader += newer.expect("a whole state, and no older than the last");
                true
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::NotNow, "a false alarm: {error}");
                false
            }
        }
    }

    /// The reader takes over with whatever it has, and the old writer becomes the reader.
    fn hand_over(&mut self) {
        let engine = self.reader.writer();
        if !self.step_reader() {
            return;
        }
        let shown = contents(&engine).unwrap();
        engine.takeover(Takeover::DropUnfinished).unwrap();
        assert!(contents(&engine).unwrap() == shown);
        assert_eq!(engine.check().unwrap(), []);
        self.writer.disk.recover();
        let next_reader = self.reader.peer();
        self.writer = std::mem::replace(&mut self.reader, next_reader);
        (self.engine, self.history, self.durable, self.seen_by_reader) =
            (engine, vec![shown], 0, 0);
        self.in_transit.clear();
    }
}

#[test]
fn nothing_acknowledged_is_lost_and_readers_see_only_whole_states() {
    let mut whole_reads = 0;
    // 475 cuts the power after a kill has left a new folder unsynced. In 1501, a reader learns of a
    // mark from a slot that is then replaced.
    for seed in seeds(30).chain([475, 1501]) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        let eagerness = world.dice.random_range(2..20);
        for _ in 0..400 {
            world.step_writer();
            if world.dice.random_bool(0.2) {
                let files = world.dice.random_range(0..eagerness);
                world.deliver(files);
                whole_reads += u64::from(world.step_reader());
            }
            if world.dice.random_bool(0.005) {
                world.hand_over();
            }
        }
        world.writer.disk.recover();
        world.engine.publish().unwrap();
        world.reader.set_folder(&world.writer.folder());
        assert!(contents(&world.reader.reader()).unwrap() == *world.history.last().unwrap());
    }
    assert!(whole_reads > 0);
}
