//! A mount's operations against a model, with power cuts and full disks.

use std::collections::BTreeMap;
use std::sync::Arc;

use caligo_files::{Attributes, Ino, Inode, Kind, ROOT, Time};
use caligo_mount::{Backing, Live, Piece, Replace, Setup};
use caligo_records::Records;
use caligo_report::{ErrorKind, Result, Silent};
use caligo_sync::{Access, Pace, SyncEngine};
use caligo_testkit::{Dice, Fault, dice, noise, seeds};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::rig::{Machine, Open, Seat, path};

const MOUNT: u32 = 7;
const NOW: Time = Time { seconds: 0, nanos: 0 };

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

struct Journal(Arc<SyncEngine>);

impl Backing for Journal {
    fn flush(&self) -> Result<()> {
        self.0.flush().map(drop)
    }

    fn has_room(&self) -> bool {
        true
    }

    fn wait_for_room(&self) -> Result<()> {
        Ok(())
    }

    fn free_on_disk(&self) -> u64 {
        u64::MAX
    }
}

fn mount(machine: &Machine, pace: Pace) -> Result<(Open, Live)> {
    let open = machine.open(Access::Write)?;
    open.engine.set_pace(pace);
    let setup = Setup {
        files: open.files.clone(),
        reach: caligo_mount::Reach::Local,
        backing: Arc::new(Journal(open.engine.clone())),
        seat: Arc::new(Seat(MOUNT)),
        tidying_seat: Arc::new(Seat(1)),
        disk: Arc::new(machine.disk.clone()),
        state_dir: "/state".into(),
        progress: Arc::new(Silent),
    };
    Ok((open, Live::open(setup, &machine.key)?))
}

fn read(live: &Live, ino: Ino) -> Vec<u8> {
    let mut bytes = vec![0; live.inode(ino).unwrap().unwrap().size as usize];
    for (block, part) in (0..).zip(bytes.chunks_mut(live.view().block_size() as usize)) {
        let stored = live.piece(ino, block).unwrap().map_or(Vec::new(), |piece| match piece {
            Piece::Dirty(bytes) => bytes.to_vec(),
            Piece::Stored(block) => block.read().unwrap().to_vec(),
        });
        part[..stored.len()].copy_from_slice(&stored);
    }
    bytes
}

fn contents(live: &Live) -> Model {
    let entries = live.view().entries(ROOT, b"").map(Result::unwrap);
    entries
        .filter(|(name, _)| name != b"guest")
        .map(|(name, entry)| (name, read(live, entry.ino)))
        .collect()
}

struct World {
    dice: Dice,
    open: Open,
    live: Live,
    /// The state after each operation since the last that was promised to survive.
    history: Vec<Model>,
    /// What a command last stored beside the mount, and what it is storing.
    guest: [u64; 2],
    /// A file that is open, with its content once it has lost its name.
    held: Option<(Ino, Option<Vec<u8>>)>,
    refusals: u64,
}

impl World {
    /// Does what the kernel side does when there is no room.
    fn change<T>(&mut self, next: Model, edit: impl Fn(&mut Live) -> Result<T>) -> Result<()> {
        let is_full = |outcome: &Result<T>| {
            outcome.as_ref().is_err_and(|it| it.to_string() == "the vault is full")
        };
        self.history.push(next);
        let mut outcome = edit(&mut self.live);
        if is_full(&outcome) {
            self.live.tidy(true)?;
            outcome = edit(&mut self.live);
        }
        if is_full(&outcome) {
            self.refusals += 1;
            self.history.pop();
            return Ok(());
        }
        outcome.map(drop)
    }

    fn act(&mut self) -> Result<()> {
        let mut next = self.history.last().unwrap().clone();
        let [name, other] = [(); 2].map(|()| vec![b'a' + self.dice.random_range(0..12)]);
        let Some(ino) = self.live.view().lookup(ROOT, &name)?.map(|entry| entry.ino) else {
            next.insert(name.clone(), Vec::new());
            let inode = Inode::new(Kind::File, Attributes::default());
            return self.change(next, |live| live.create(ROOT, Some(&name), inode, None));
        };
        let block = self.live.view().block_size() as usize;
        let (bytes, at) = (next.get_mut(&name).unwrap(), self.dice.random_range(0..12 * block));
        match self.dice.random_range(0..100) {
            0..60 => {
                let at = if self.dice.random_bool(0.5) { at / block * block } else { at };
                let most = block - at % block;
                let new = noise(
                    self.dice.random(),
                    *[1, most.div_ceil(9), most, most].choose(&mut self.dice).unwrap(),
                );
                bytes.resize(bytes.len().max(at + new.len()), 0);
                bytes[at..][..new.len()].copy_from_slice(&new);
                self.change(next, |live| live.write(ino, at as u64, &new))
            }
            60..64 => {
                bytes.resize(at, 0);
                self.change(next, |live| live.resize(ino, at as u64))
            }
            64..67 => {
                let end = at + self.dice.random_range(1..3 * block);
                bytes.iter_mut().take(end).skip(at).for_each(|byte| *byte = 0);
                self.change(next, |live| live.punch(ino, at as u64..end as u64))
            }
            67..69 => {
                let content = next.remove(&name).unwrap();
                self.change(next, |live| live.remove(ROOT, &name, NOW))?;
                self.held
                    .iter_mut()
                    .filter(|(held, _)| *held == ino)
                    .for_each(|(_, last)| *last = Some(content.clone()));
                Ok(())
            }
            69..71 => {
                let moved = next.remove(&name).unwrap();
                next.insert(other.clone(), moved);
                self.change(next, |live| {
                    live.rename((ROOT, &name), (ROOT, &other), Replace::Yes, NOW)
                })
            }
            71..74 => {
                if let Some((held, last)) = self.held.replace((ino, None)) {
                    assert!(
                        last.is_none_or(|last| read(&self.live, held) == last),
                        "an open file lost its content"
                    );
                    self.live.release(held)?;
                }
                self.live.hold(ino);
                Ok(())
            }
            74..90 => {
                self.live.log_changes()?.map_or(Ok(()), |log| log.sync())?;
                self.history = vec![next];
                Ok(())
            }
            90..93 => self.live.tidy(false).map(|()| self.history = vec![next]),
            93..96 => {
                self.guest[1] += 1;
                self.open.change(|draft| {
                    draft.write_file(&path("guest"), &mut &self.guest[1].to_be_bytes()[..])
                })?;
                self.open.engine.flush().map(|_| self.guest[0] = self.guest[1])
            }
            _ => self.open.engine.cover(),
        }
    }

    fn restart(&mut self, machine: &Machine, pace: Pace) {
        while self.dice.random_bool(0.3) {
            // The recovery is cut short too, after a crash of the process or of the device.
            if self.dice.random_bool(0.5) {
                machine.disk.reboot();
            }
            machine.disk.fail_after(self.dice.random_range(0..30), Fault::PowerCut);
            let _ = mount(machine, pace).and_then(|(_, live)| live.close());
        }
        machine.disk.reboot();
        (self.open, self.live) = mount(machine, pace).unwrap();
        let found = contents(&self.live);
        assert!(self.history.contains(&found), "a synced change was lost, or one was torn");
        let guest = self.live.view().lookup(ROOT, b"guest").unwrap();
        let guest =
            guest.map_or(0, |it| u64::from_be_bytes(read(&self.live, it.ino).try_into().unwrap()));
        assert!(self.guest.contains(&guest) && self.live.view().hidden().unwrap().is_empty());
        let report = self.open.files.check().unwrap();
        assert_eq!((report.damage, report.problems), (vec![], vec![]));
        (self.history, self.guest, self.held) = (vec![found], [guest; 2], None);
    }
}

#[test]
fn what_was_synced_survives_any_crash_and_what_was_admitted_can_be_committed() {
    let (mut crashes, mut refusals) = (0, 0);
    for seed in seeds(16) {
        println!("seed {seed}");
        let mut dice = dice(seed);
        let machine = Machine::creator(seed, *[16, 64].choose(&mut dice).unwrap(), 32 << 10, 2);
        let pace = *[Pace::Queue, Pace::Burst].choose(&mut dice).unwrap();
        let (open, live) = mount(&machine, pace).unwrap();
        let mut world = World {
            dice,
            open,
            live,
            history: vec![Model::new()],
            guest: [0; 2],
            held: None,
            refusals: 0,
        };
        for _ in 0..1500 {
            if world.dice.random_bool(0.004) {
                let fault = *[Fault::PowerCut, Fault::DiskFull].choose(&mut world.dice).unwrap();
                machine.disk.fail_after(world.dice.random_range(0..40), fault);
            }
            let outcome = world.act();
            if machine.disk.has_failed() {
                crashes += 1;
                world.restart(&machine, pace);
            } else {
                assert_ne!(
                    outcome.as_ref().map_err(|it| it.kind()),
                    Err(ErrorKind::Full),
                    "{outcome:?}"
                );
                outcome.unwrap();
            }
            machine.store.take_events();
        }
        machine.disk.recover();
        assert!(contents(&world.live) == *world.history.last().unwrap());
        world.live.close().unwrap();
        refusals += world.refusals;
    }
    assert!(crashes > 0 && refusals > 0, "{crashes} crashes, {refusals} refusals");
}
