//! Random file operations against a model, with power cuts, full disks, and readers that lag.

use std::collections::BTreeMap;

use caligo_files::{Draft, Files};
use caligo_records::{Records, Upkeep};
use caligo_report::{ErrorKind, Result};
use caligo_sync::{Access, Pace, Reading};
use caligo_testkit::{Dice, Fault, dice, noise, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::rig::{Machine, Open, Tree, path, tree};

const READ: Access = Access::Read(Reading::Current);

#[derive(Clone, Default, PartialEq)]
struct Model {
    live: Tree,
    snapshots: BTreeMap<String, Tree>,
}

enum Operation {
    Write(String, Vec<u8>),
    Remove(String),
    Rename(String, String),
    Snapshot(String),
    DropSnapshot(String),
}

impl Model {
    fn read(files: &Files) -> Result<Self> {
        let names = files.snapshots()?.into_iter().map(|snapshot| snapshot.name);
        let snapshots = names.map(|name| Ok((name.clone(), tree(&files.snapshot(&name)?)?)));
        Ok(Self { live: tree(&files.view()?)?, snapshots: snapshots.collect::<Result<_>>()? })
    }

    fn take(&mut self, top: &str) -> Tree {
        self.live
            .extract_if(.., |name, _| name == top || name.starts_with(&format!("{top}/")))
            .collect()
    }

    fn apply(&mut self, operation: &Operation) {
        match operation {
            Operation::Write(name, bytes) => {
                self.live.extend(
                    name.match_indices('/').skip(1).map(|(at, _)| (name[..at].into(), None)),
                );
                self.live.insert(name.clone(), Some(bytes.clone()));
            }
            Operation::Remove(name) => drop(self.take(name)),
            Operation::Rename(from, to) => {
                let moved = self.take(from).into_iter();
                self.live.extend(moved.map(|(name, bytes)| (name.replacen(from, to, 1), bytes)));
            }
            Operation::Snapshot(name) => {
                drop(self.snapshots.insert(name.clone(), self.live.clone()))
            }
            Operation::DropSnapshot(name) => drop(self.snapshots.remove(name)),
        }
    }

    fn choose_edit(&self, dice: &mut Dice) -> Operation {
        let names: Vec<_> = self.live.keys().cloned().collect();
        let len = *[0, 300, 5000, 40_000].choose(dice).unwrap();
        let bytes = noise(dice.random(), dice.random_range(0..=len));
        match (dice.random_range(0..10), names.choose(dice).cloned()) {
            (0..2, Some(name)) => Operation::Remove(name),
            (2, Some(name)) => Operation::Rename(name, format!("/moved{}", dice.random::<u64>())),
            (3..5, Some(name)) if self.live[&name].is_some() => {
                let mut edited = self.live[&name].clone().unwrap();
                let at = dice.random_range(0..=edited.len());
                edited.splice(at..edited.len().min(at + bytes.len()), bytes);
                Operation::Write(name, edited)
            }
            _ => {
                let [top, middle, file] = [3, 2, 8].map(|choices| dice.random_range(0..choices));
                Operation::Write(format!("/d{top}/e{middle}/f{file}"), bytes)
            }
        }
    }
}

impl Operation {
    fn run(&self, draft: &mut Draft) -> Result<()> {
        match self {
            Self::Write(name, bytes) => draft.write_file(&path(name), &mut &bytes[..]).map(drop),
            Self::Remove(name) => draft.remove(&path(name), true).map(drop),
            Self::Rename(from, to) => draft.rename(&path(from), &path(to), false),
            Self::Snapshot(name) => draft.add_snapshot(name, 0),
            Self::DropSnapshot(name) => draft.drop_snapshot(name),
        }
    }
}

struct World {
    dice: Dice,
    writer: Machine,
    open: Open,
    reader: Machine,
    /// The state after each commit, acknowledged or in flight.
    history: Vec<Model>,
    acknowledged: usize,
    seen_by_reader: usize,
    /// Versions of files that the sync client has picked up and not delivered, oldest first.
    in_transit: BTreeMap<String, Vec<Vec<u8>>>,
    crashes: u64,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut dice = dice(seed);
        let (slots, slot_size) =
            *[(128, 8 << 10), (32, 32 << 10), (12, 64 << 10)].choose(&mut dice).unwrap();
        let writer = Machine::creator(seed, slots, slot_size, dice.random_range(1..=4));
        let (open, reader) = (writer.open(Access::Write).unwrap(), writer.peer());
        let (history, in_transit) = (vec![Model::default()], BTreeMap::new());
        Self {
            dice,
            writer,
            open,
            reader,
            history,
            acknowledged: 0,
            seen_by_reader: 0,
            in_transit,
            crashes: 0,
        }
    }

    /// One command: several operations in one commit, queued or published at once.
    fn commit(&mut self) -> Result<()> {
        let (mut model, mut operations) = (self.history.last().unwrap().clone(), Vec::new());
        for _ in 0..self.dice.random_range(0..5) {
            operations.push(model.choose_edit(&mut self.dice));
            model.apply(operations.last().unwrap());
        }
        if self.dice.random_bool(0.15) {
            let name = self.dice.random_range(0..2).to_string();
            let exists = model.snapshots.contains_key(&name);
            operations.push(if exists {
                Operation::DropSnapshot(name)
            } else {
                Operation::Snapshot(name)
            });
            model.apply(operations.last().unwrap());
        }
        let (engine, bursts) = (&self.open.engine, self.dice.random_bool(0.4));
        engine.set_pace(if bursts { Pace::Burst } else { Pace::Queue });
        self.history.push(model);
        let outcome = self.open.change(|draft| operations.iter().try_for_each(|it| it.run(draft)));
        if outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Full)
            && !self.writer.disk.has_failed()
        {
            self.history.pop();
            return Ok(());
        }
        outcome?;
        if bursts { engine.publish() } else { engine.flush().map(drop) }?;
        self.acknowledged = self.history.len() - 1;
        if bursts && self.dice.random_bool(0.2) {
            let elsewhere = Model::read(&self.writer.peer().open(READ).unwrap().files).unwrap();
            assert!(elsewhere == self.history[self.acknowledged], "a burst left something behind");
        }
        Ok(())
    }

    fn step_writer(&mut self) {
        if self.dice.random_bool(0.15) {
            let fault = *[Fault::PowerCut, Fault::DiskFull].choose(&mut self.dice).unwrap();
            self.writer.disk.fail_after(self.dice.random_range(0..60), fault);
        }
        let before = self.writer.folder();
        self.writer.clock.step(self.dice.random_range(-200..600));
        let outcome =
            if self.dice.random_bool(0.6) { self.commit() } else { self.open.engine.cover() };
        if self.writer.disk.has_failed() {
            self.restart();
        } else {
            outcome.unwrap();
        }
        for (name, bytes) in self.writer.folder() {
            if before.get(&name) != Some(&bytes) {
                self.in_transit.entry(name).or_default().push(bytes);
            }
        }
        self.writer.store.take_events();
    }

    fn restart(&mut self) {
        self.crashes += 1;
        if self.dice.random_bool(0.3) {
            // Only the process dies, and the next one gets a little way before the power does.
            self.writer.disk.fail_after(self.dice.random_range(0..30), Fault::PowerCut);
            let _ = self
                .writer
                .open(Access::Write)
                .and_then(|open| open.change(|_| open.engine.cover()));
        }
        self.writer.disk.reboot();
        self.open = self.writer.open(Access::Write).unwrap();
        assert_sound(&self.open);
        let found = Model::read(&self.open.files).unwrap();
        let survivor = self.history.iter().rposition(|it| *it == found).expect("a whole commit");
        assert!(
            survivor >= self.acknowledged.max(self.seen_by_reader),
            "an acknowledged commit was lost"
        );
        self.history.truncate(survivor + 1);
        self.acknowledged = survivor;
    }

    /// Delivers some files, and says whether the reader then has a tree.
    fn step_reader(&mut self, files: usize) -> bool {
        for _ in 0..files {
            let names: Vec<_> = self.in_transit.keys().cloned().collect();
            let Some(name) = names.choose(&mut self.dice) else { break };
            let versions = self.in_transit.get_mut(name).unwrap();
            let newest = versions.drain(..=self.dice.random_range(0..versions.len())).next_back();
            self.reader.receive(name, &newest.unwrap());
            self.in_transit.retain(|_, versions| !versions.is_empty());
        }
        match Model::read(&self.reader.open(READ).unwrap().files) {
            Ok(found) => {
                let newer = self.history[self.seen_by_reader..].iter().position(|it| *it == found);
                self.seen_by_reader += newer.expect("a whole commit, and no older than the last");
                true
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::NotNow, "a false alarm: {error}");
                false
            }
        }
    }

    fn assert_all_space_comes_back(&self) {
        let Model { live, snapshots } = self.history.last().unwrap();
        let tops = live.keys().filter(|name| name.rfind('/') == Some(0));
        let removals = tops.cloned().map(Operation::Remove);
        for operation in snapshots.keys().cloned().map(Operation::DropSnapshot).chain(removals) {
            self.open.change(|draft| operation.run(draft)).unwrap();
        }
        self.open.change(|_| Ok(())).unwrap();
        assert!(self.open.engine.usage().unwrap().used < 2000);
    }
}

fn assert_sound(open: &Open) {
    assert_eq!(open.engine.check().unwrap(), []);
    let report = open.files.check().unwrap();
    assert_eq!((report.damage, report.problems), (vec![], vec![]));
}

#[test]
fn nothing_acknowledged_is_lost_and_a_reader_sees_only_whole_commits() {
    let (mut whole_reads, mut crashes) = (0, 0);
    for seed in seeds(20) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        let eagerness = world.dice.random_range(5..60);
        for _ in 0..150 {
            world.step_writer();
            if world.dice.random_bool(0.4) {
                let files = world.dice.random_range(0..eagerness);
                whole_reads += u64::from(world.step_reader(files));
            }
        }
        world.writer.disk.recover();
        world.open.engine.publish().unwrap();
        world.writer.folder().iter().for_each(|(name, bytes)| world.reader.receive(name, bytes));
        let caught_up = world.reader.open(READ).unwrap();
        assert!(Model::read(&caught_up.files).unwrap() == *world.history.last().unwrap());
        assert_sound(&caught_up);
        world.assert_all_space_comes_back();
        crashes += world.crashes;
    }
    assert!(whole_reads > 0 && crashes > 0);
}

/// Fails each write of `command` in turn. Then the earlier file is whole, and a retry works.
fn fail_each_write(command: impl Fn(&Open) -> Result<()>, verify: impl Fn(&Open)) {
    let earlier = Operation::Write("/earlier".into(), noise(0, 30_000));
    for fault in [Fault::PowerCut, Fault::DiskFull] {
        for step in 0.. {
            let machine = Machine::creator(step, 32, 32 << 10, 2);
            let run = |command: &dyn Fn(&Open) -> Result<()>| {
                let open = machine.open(Access::Write)?;
                open.engine.set_pace(Pace::Burst);
                command(&open).and_then(|()| open.engine.publish())
            };
            run(&|open| open.change(|draft| earlier.run(draft))).unwrap();
            machine.disk.fail_after(step, fault);
            let outcome = run(&command);
            if !machine.disk.has_failed() {
                assert!(outcome.is_ok() && step > 10);
                break;
            }
            if fault == Fault::PowerCut {
                machine.disk.reboot()
            } else {
                machine.disk.recover()
            }
            for device in [&machine, &machine.peer()] {
                let found = tree(&device.open(READ).unwrap().files.view().unwrap()).unwrap();
                assert!(found["/earlier"] == Some(noise(0, 30_000)), "{fault:?} at {step}");
            }
            if outcome.is_err() {
                run(&command).unwrap();
            }
            let elsewhere = machine.peer().open(READ).unwrap();
            assert_sound(&elsewhere);
            verify(&elsewhere);
        }
    }
}

#[test]
fn a_put_may_fail_at_any_write() {
    let put = Operation::Write("/new".into(), noise(1, 100_000));
    fail_each_write(
        |open| open.change(|draft| put.run(draft)),
        |open| {
            assert!(tree(&open.files.view().unwrap()).unwrap()["/new"] == Some(noise(1, 100_000)))
        },
    );
}

#[test]
fn growing_may_fail_at_any_write() {
    fail_each_write(
        |open| open.engine.grow(2 << 20),
        |open| assert_eq!(open.engine.limits().capacity, 2 << 20),
    );
}
