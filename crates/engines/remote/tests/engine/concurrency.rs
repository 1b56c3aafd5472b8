//! Many clients at once, some of which are killed or fall asleep.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use caligo_records::{Records, Swap, Upkeep, Version};
use caligo_remote::{DEFAULT_MEMORY, Device, RemoteEngine};
use caligo_report::{ErrorKind, Result};
use caligo_store::{Event, MemoryStore, RecordingStore};
use caligo_testkit::records_suite::{id, record, value_of};
use caligo_testkit::{Call, Dice, History, dice, seeds};
use parking_lot::Mutex;
use rand::RngExt;

use crate::rig::{Hooked, Moment, SCANT_MEMORY, SMALL, Vault, assert_filled, device, fill};
use crate::trace::{probe, repeated_slots};

const CLIENTS: u64 = 8;
const KEYS: u64 = 24;
const CALLS: u64 = 60;

#[derive(Default)]
struct World {
    history: History,
    kills: AtomicUsize,
    naps: AtomicUsize,
}

impl World {
    /// One call of one client. `known` is what it last saw under each key.
    fn call(
        &self,
        engine: &RemoteEngine,
        dice: &mut Dice,
        known: &mut HashMap<u64, (u64, Version)>,
    ) -> Result<()> {
        let call_time = self.history.now();
        // A few keys are fought over, and the others sink into the levels.
        let first =
            if dice.random() { dice.random_range(0..2) } else { dice.random_range(0..KEYS) };
        let keys: Vec<_> = (first..KEYS).take(dice.random_range(1..4)).collect();
        let (ids, new) = (keys.iter().map(|key| id(*key)).collect::<Vec<_>>(), call_time as u64);
        let to_all = |call: Call| keys.iter().map(|key| (*key, call.clone())).collect();
        let (outcome, calls): (_, Vec<_>) = match dice.random_range(0..10) {
            0..4 => match engine.get(&ids) {
                Ok(found) => {
                    let found = found.into_iter().map(|it| {
                        it.map(|it| (u64::from_le_bytes(it.value.try_into().unwrap()), it.version))
                    });
                    let note = |(key, found): (&u64, Option<_>)| {
                        known.remove(key);
                        known.extend(found.map(|found| (*key, found)));
                        (*key, Call::Get(found.map(|(value, _)| value)))
                    };
                    (Ok(()), keys.iter().zip(found).map(note).collect())
                }
                Err(error) => (Err(error), Vec::new()),
            },
            4..6 => (
                engine.put(keys.iter().map(|key| record(*key, new.to_le_bytes())).collect()),
                to_all(Call::Set(Some(new))),
            ),
            6 => (engine.delete(&ids), to_all(Call::Set(None))),
            _ => {
                let (expected, version) = known.get(&first).copied().unzip();
                let swap = engine.swap(id(first), version, new.to_le_bytes().into());
                let won = swap != Ok(Swap::Lost);
                (swap.map(drop), vec![(first, Call::Swap { expected, new, won })])
            }
        };
        let unless_failed = |call| if outcome.is_ok() { call } else { Call::Maybe(Box::new(call)) };
        self.history.note(
            call_time,
            self.history.now(),
            calls.into_iter().map(|(key, call)| (key, unless_failed(call))),
        );
        outcome
    }

    /// A store through which a client is killed, or sleeps, at random requests.
    fn risky(self: &Arc<Self>, vault: &Vault, seed: u64) -> Vault {
        let (world, dice, is_dead) = (self.clone(), Mutex::new(dice(seed)), AtomicBool::new(false));
        Hooked::around(vault, move |moment, _| {
            // All of the client's threads sleep behind this lock.
            let mut dice = dice.lock();
            match dice.random_range(0..if moment == Moment::BeforeRead { 3000 } else { 300 }) {
                0 if !is_dead.swap(true, SeqCst) => drop(world.kills.fetch_add(1, SeqCst)),
                1 | 2 => {
                    // Long enough, at times, for the others to delete what it was working on.
                    let (end, start) =
                        (world.history.elapsed() + dice.random_range(1..200), Instant::now());
                    world.naps.fetch_add(1, SeqCst);
                    while world.history.elapsed() < end
                        && start.elapsed() < Duration::from_millis(200)
                    {
                        thread::sleep(Duration::from_millis(1));
                    }
                }
                _ => {}
            }
            if is_dead.load(SeqCst) { Err(io::Error::other("killed")) } else { Ok(()) }
        })
    }

    fn run_client(self: &Arc<Self>, vault: &Vault, seed: u64) {
        let (mut dice, mut known) = (dice(seed), HashMap::new());
        let memory = if seed.is_multiple_of(2) { DEFAULT_MEMORY } else { SCANT_MEMORY };
        let (mut device, mut engine) = (Device { workers: 2, memory, ..device() }, None);
        for _ in 0..CALLS {
            let opened = engine
                .take()
                .map_or_else(|| self.risky(vault, dice.random()).try_open(&device), Ok);
            match opened.and_then(|it| self.call(&it, &mut dice, &mut known).map(|()| it)) {
                Ok(opened) => engine = Some(opened),
                Err(error) => {
                    assert!(
                        matches!(error.kind(), ErrorKind::Io | ErrorKind::NotNow),
                        "seed {seed}: {error}"
                    );
                    if dice.random() {
                        device.disk = crate::rig::device().disk;
                    }
                }
            }
        }
    }
}

#[test]
fn histories_of_eight_clients_that_die_and_sleep_are_linearizable() {
    let (mut kills, mut naps) = (0, 0);
    for seed in seeds(3) {
        let (vault, world) = (Vault::small(), Arc::new(World::default()));
        fill(&vault.open(&device()), 100..200);
        thread::scope(|scope| {
            for client in 0..CLIENTS {
                let (vault, world) = (&vault, &world);
                scope.spawn(move || world.run_client(vault, seed * CLIENTS + client));
            }
        });
        let (engine, mut dice) = (vault.open(&device()), dice(seed));
        (0..100).for_each(|_| world.call(&engine, &mut dice, &mut HashMap::new()).unwrap());
        assert_filled(&engine, 100..200);
        assert_eq!(engine.check().unwrap(), [], "seed {seed}");
        let present = (0..KEYS).filter(|key| value_of(&engine, *key).is_some()).count() as u64;
        assert_eq!(engine.usage().unwrap().used, (100 + present) * 4096, "seed {seed}");

        world.history.assert_linearizable(&format!("seed {seed}"));
        (kills, naps) = (kills + world.kills.load(SeqCst), naps + world.naps.load(SeqCst));
    }
    assert!(kills > 0 && naps > 0);
}

#[test]
fn clients_that_ask_for_the_same_blocks_at_once_read_no_slot_twice() {
    let store = Arc::new(RecordingStore::new(MemoryStore::default()));
    let vault = Vault::on(store.clone(), SMALL);
    fill(&vault.open(&device()), 0..200);
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            // Nobody is ever given up on, so each position is read once.
            let engine =
                vault.open(&Device { workers: 2, patience: Duration::from_secs(60), ..device() });
            scope.spawn(move || {
                (0..66).for_each(|step| assert_filled(&engine, 3 * step..3 * step + 3))
            });
        }
    });
    let events: Vec<_> = store.take_events().into_iter().map(|(_, event)| event).collect();
    assert!(events.iter().filter_map(probe).count() > 5000);
    assert_eq!(repeated_slots(&events), 0);
}

#[test]
fn a_stalled_entry_is_finished_with_the_same_reads_and_its_write_does_not_count() {
    let store = Arc::new(RecordingStore::new(MemoryStore::default()));
    let vault = Vault::on(store.clone(), SMALL);
    let scant = || Device { memory: SCANT_MEMORY, ..device() };
    fill(&vault.open(&device()), 0..200);
    let probes = || {
        store
            .take_events()
            .iter()
            .filter_map(|(_, event): &(_, Event)| probe(event))
            .collect::<Vec<_>>()
    };
    let dies_before_result =
        |moment, name: &str| match moment == Moment::BeforeWrite && name.starts_with("result") {
            true => Err(io::Error::other("killed")),
            false => Ok(()),
        };
    let doomed = Hooked::around(&vault, dies_before_result).open(&scant());
    probes();
    doomed.put(vec![record(3, "lost"), record(999, "lost")]).unwrap_err();
    let first = probes();
    let helper = vault.open(&scant());
    assert_filled(&helper, 3..4);
    assert!(first.len() >= 8 && probes().ends_with(&first));
    assert_eq!(value_of(&helper, 999), None);
}

/// Runs `call` on a client that sleeps at its first `moment` with `folder`, while another does so
/// much that all it knew is deleted. Returns the client's probes after it woke, up to its next query.
fn oversleep(
    moment: Moment,
    folder: &'static str,
    call: impl Fn(&RemoteEngine) + Sync,
) -> (RemoteEngine, usize) {
    let store = Arc::new(RecordingStore::new(MemoryStore::default()));
    let vault = Vault::on(store.clone(), SMALL);
    let other = vault.open(&device());
    fill(&other, 0..200);
    let (gate, has_slept) = (Arc::new(Barrier::new(2)), AtomicBool::new(false));
    let its_gate = gate.clone();
    let sleeps = move |now, name: &str| {
        if now == moment && name.starts_with(folder) && !has_slept.swap(true, SeqCst) {
            its_gate.wait();
            its_gate.wait();
        }
        Ok(())
    };
    let sleeper = Hooked::around(&vault, sleeps).open(&device());
    thread::scope(|scope| {
        scope.spawn(|| call(&sleeper));
        gate.wait();
        fill(&other, 200..280);
        store.take_events();
        gate.wait();
    });
    let events: Vec<_> = store.take_events().into_iter().map(|(_, event)| event).collect();
    let reloads = events
        .iter()
        .position(|it| matches!(it, Event::Read(name, _) if name.starts_with("checkpoint")));
    (other, events[..reloads.unwrap()].iter().filter_map(probe).count())
}

#[test]
fn a_client_that_slept_through_a_clean_up_does_not_believe_what_it_creates() {
    for folder in ["query", "result"] {
        let (other, stale_probes) =
            oversleep(Moment::BeforeWrite, folder, |it| it.put(vec![record(3, "woke")]).unwrap());
        assert_eq!((value_of(&other, 3), stale_probes), (Some("woke".into()), 0), "{folder}");
    }
}

#[test]
fn a_client_that_slept_after_its_result_does_not_write_twice() {
    let put = |engine: &RemoteEngine| {
        assert_eq!(engine.put(vec![record(200, "old")]).unwrap_err().kind(), ErrorKind::NotNow)
    };
    assert_filled(&oversleep(Moment::AfterWrite, "result", put).0, 200..201);
}

#[test]
fn a_client_killed_at_any_write_of_a_merge_leaves_work_that_another_finishes() {
    let start = Vault::small();
    fill(&start.open(&device()), 0..280);
    for writes in (0..260).step_by(7) {
        let (vault, left) = (start.fork(), AtomicI64::new(writes));
        let hook = move |moment, _: &str| match left
            .fetch_sub(i64::from(moment != Moment::BeforeRead), SeqCst)
        {
            ..=0 => Err(io::Error::other("killed")),
            _ => Ok(()),
        };
        if let Ok(doomed) = Hooked::around(&vault, hook).try_open(&device()) {
            while doomed.get(&[0, 1, 2, 3].map(id)).is_ok() {}
        }
        let survivor = vault.open(&Device { patience: Duration::from_millis(1), ..device() });
        assert_filled(&survivor, 0..280);
        assert_eq!(survivor.check().unwrap(), [], "after {writes} writes");
    }
}
