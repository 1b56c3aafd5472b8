//! One story, cut at each of its steps in each way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use caligo_host::SystemClock;
use caligo_records::{Records, Takeover, Upkeep};
use caligo_report::{ErrorKind, Result};
use caligo_split::SplitEngine;
use caligo_split::protocol::{HEAD, MARK};
use caligo_store::FolderStore;
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{Fault, SimDisk, seeds};

use crate::ledger::Ledger;
use crate::rig::{Vault, assert_fails, cut, device, device_on, fill, in_memory, value, values};

const IDS: u64 = 40;

type Model = BTreeMap<u64, Vec<u8>>;

#[derive(Clone, Copy)]
enum Act {
    Put(u64),
    Delete(u64),
    Get,
    Publish,
    Close,
    Grow,
}

use Act::{Close, Delete, Get, Grow, Publish, Put};

const STORY: [Act; 9] = [Put(0), Get, Publish, Delete(5), Put(20), Close, Put(10), Get, Put(28)];

/// What the vault held at the moments that a crash may go back to.
#[derive(Default)]
struct Past {
    published: Model,
    acknowledged: Model,
    /// With the act that failed.
    attempted: Model,
    was_publishing: bool,
    acts: u64,
}

impl Past {
    fn act(&mut self, engine: &SplitEngine, act: Act) -> Result<()> {
        (self.acts, self.was_publishing) = (self.acts + 1, matches!(act, Publish | Close | Grow));
        match act {
            Put(first) => {
                let new =
                    (first..first + 12).map(|number| (number, value(self.acts * IDS + number)));
                self.attempted.extend(new.clone());
                engine.put(new.map(|(number, value)| record(number, value)).collect())?;
            }
            Delete(first) => {
                self.attempted.retain(|number, _| !(first..first + 9).contains(number));
                engine.delete(&Vec::from_iter((first..first + 9).map(id)))?;
            }
            Get => assert!(contents(engine)? == self.acknowledged),
            Publish => engine.publish()?,
            Close => engine.close()?,
            Grow => engine.grow(32 * 4096)?,
        }
        self.acknowledged = self.attempted.clone();
        if std::mem::take(&mut self.was_publishing) {
            self.published = self.attempted.clone();
        }
        Ok(())
    }

    fn tell(&mut self, engine: &SplitEngine, story: &[Act]) -> Result<()> {
        story.iter().try_for_each(|act| self.act(engine, *act))
    }

    /// It must go on as if nothing had happened.
    fn go_on(mut self, engine: &SplitEngine, ledger: &Ledger, found: Model) {
        (self.acknowledged, self.attempted) = (found.clone(), found);
        self.tell(engine, &[Put(15), Get, Close]).unwrap();
        assert_eq!(engine.check().unwrap(), []);
        assert_eq!(ledger.breaches(), [""; 0]);
    }
}

fn contents(engine: &SplitEngine) -> Result<Model> {
    Ok((0..).zip(values(engine, 0..IDS)?).filter_map(|(number, it)| Some((number, it?))).collect())
}

/// Calls `strike` at the `step`th moment, counting one before and one after each message.
fn watch(
    vault: &Vault,
    step: u64,
    strike: impl Fn(&Vault) + Send + Sync + 'static,
) -> (Arc<Ledger>, impl Fn() -> bool + 'static) {
    let (ledger, moments) = (Arc::new(Ledger::default()), Arc::new(AtomicU64::new(0)));
    let (own, passed) = (ledger.clone(), moments.clone());
    vault.tap(move |message| {
        let pass = || {
            if moments.fetch_add(1, Relaxed) != step {
                return Ok(());
            }
            strike(message.vault);
            Err(cut())
        };
        pass()?;
        let reply = own.deliver(message);
        pass().and(reply)
    });
    (ledger, move || passed.load(Relaxed) > step)
}

/// Runs `trial` for each step, until one is not reached.
fn at_every_step(least: u64, trial: impl Fn(u64) -> bool) {
    let steps = (0..).take_while(|step| trial(*step)).count();
    assert!(steps as u64 >= least, "only {steps} steps");
}

#[test]
fn a_link_that_is_cut_costs_only_time() {
    let repeats = AtomicU64::new(0);
    at_every_step(150, |step| {
        let (vault, mut past) = (Vault::on(in_memory(2), 16), Past::default());
        let ((ledger, has_struck), engine) = (watch(&vault, step, |_| ()), vault.client(&device()));
        past.tell(&engine, &STORY).unwrap();
        let (has_struck, found) = (has_struck(), past.acknowledged.clone());
        past.go_on(&engine, &ledger, found);
        repeats.fetch_add(ledger.repeats() as u64, Relaxed);
        has_struck
    });
    assert!(repeats.into_inner() > 100);
}

#[test]
fn a_server_that_is_killed_costs_only_time() {
    for server in 0..2 {
        at_every_step(150, |step| {
            let (vault, mut past) = (Vault::on(in_memory(2), 16), Past::default());
            let (ledger, has_struck) = watch(&vault, step, move |vault| vault.kill(server, || ()));
            let engine = vault.client(&device());
            past.tell(&engine, &STORY).unwrap();
            let (has_struck, found) = (has_struck(), past.acknowledged.clone());
            past.go_on(&engine, &ledger, found);
            has_struck
        });
    }
}

#[test]
fn a_server_whose_power_is_cut_loses_nothing() {
    for seed in seeds(2) {
        at_every_step(100, |step| {
            let (server, disk, mut stores) =
                (seed as usize % 2, SimDisk::new(seed << 16 | step), in_memory(2));
            stores[server] =
                Arc::new(FolderStore::new(Arc::new(disk.clone()), Arc::new(SystemClock), "/data"));
            let (vault, device, mut past) = (Vault::on(stores, 16), device(), Past::default());
            let (ledger, _) = watch(&vault, u64::MAX, |_| ());
            disk.fail_after(step, Fault::PowerCut);
            let _ = past.tell(&vault.client(&device), &STORY);
            let has_struck = disk.has_failed();
            vault.kill(server, || disk.reboot());
            let engine = vault.client(&device);
            let found = contents(&engine).unwrap();
            assert!(found == past.acknowledged || found == past.attempted, "step {step}");
            past.go_on(&engine, &ledger, found);
            has_struck
        });
    }
}

struct Wreck {
    vault: Arc<Vault>,
    ledger: Arc<Ledger>,
    disk: SimDisk,
    past: Past,
}

/// Kills the client at a message, or cuts its power at a write. `None` if the story ended first.
fn wreck(story: &[Act], step: u64, fault: Option<Fault>) -> Option<Wreck> {
    let (vault, disk, is_dead) =
        (Vault::on(in_memory(2), 16), SimDisk::new(step), Arc::<AtomicBool>::default());
    let (engine, mut past) =
        (vault.mortal_client(&device_on(disk.clone()), is_dead.clone()), Past::default());
    let killer = is_dead.clone();
    let (ledger, _) =
        watch(&vault, fault.map_or(step, |_| u64::MAX), move |_| killer.store(true, Relaxed));
    fault.inspect(|fault| disk.fail_after(step, *fault));
    let _ = past.tell(&engine, story);
    let has_struck = is_dead.swap(true, Relaxed) || disk.has_failed();
    disk.reboot();
    has_struck.then_some(Wreck { vault, ledger, disk, past })
}

fn the_device_goes_on(story: &[Act], fault: Option<Fault>) {
    at_every_step(30, |step| {
        let Some(Wreck { vault, ledger, disk, past }) = wreck(story, step, fault) else {
            return false;
        };
        let engine = vault.client(&device_on(disk));
        let found = contents(&engine).unwrap();
        assert!(found == past.acknowledged || found == past.attempted, "step {step}");
        past.go_on(&engine, &ledger, found);
        true
    });
}

#[test]
fn a_client_that_is_killed_loses_nothing_acknowledged() {
    for fault in [None, Some(Fault::PowerCut), Some(Fault::DiskFull)] {
        the_device_goes_on(&STORY, fault);
    }
}

#[test]
fn a_rebuild_that_is_killed_loses_nothing() {
    for fault in [None, Some(Fault::PowerCut)] {
        the_device_goes_on(&[Put(0), Put(20), Grow, Put(9)], fault);
    }
}

#[test]
fn a_takeover_loses_only_what_was_pending() {
    at_every_step(150, |step| {
        let Some(Wreck { vault, ledger, past, .. }) = wreck(&STORY, step, None) else {
            return false;
        };
        let engine = vault.client(&device());
        engine.takeover(Takeover::Lossless).unwrap();
        let found = contents(&engine).unwrap();
        assert!(
            found == past.published || (past.was_publishing && found == past.acknowledged),
            "step {step}"
        );
        past.go_on(&engine, &ledger, found);
        true
    });
}

#[test]
fn a_takeover_that_is_killed_can_be_made_again() {
    at_every_step(50, |step| {
        let (vault, is_dead, mut past) =
            (Vault::on(in_memory(2), 16), Arc::<AtomicBool>::default(), Past::default());
        past.tell(&vault.client(&device()), &STORY[..4]).unwrap();
        let (device, killer) = (device(), is_dead.clone());
        let (ledger, _) = watch(&vault, step, move |_| killer.store(true, Relaxed));
        if vault.mortal_client(&device, is_dead.clone()).takeover(Takeover::Lossless).is_ok()
            && !is_dead.load(Relaxed)
        {
            return false;
        }
        let engine = vault.client(&if step % 2 == 0 { device } else { self::device() });
        engine.takeover(Takeover::Lossless).unwrap();
        let found = past.published.clone();
        past.go_on(&engine, &ledger, found);
        true
    });
}

#[test]
fn whatever_a_takeover_would_lose_shows_as_pending() {
    let (vault, device, mut past) = (Vault::on(in_memory(2), 16), device(), Past::default());
    for act in STORY {
        let engine = vault.client(&device);
        engine.status().and_then(|_| past.act(&engine, act)).unwrap();
        let pending = vault.client(&device).usage().unwrap().pending;
        assert_eq!(pending > 0, past.acknowledged != past.published);
    }
}

#[test]
fn the_ledger_sees_a_state_that_is_used_twice() {
    let (vault, disk) = (Vault::small(), SimDisk::new(0));
    let (ledger, _) = watch(&vault, u64::MAX, |_| ());
    let engine = vault.filled(&device_on(disk.clone()), 200);
    let (journal, blobs) = (disk.files_below("/state"), [0, 1].map(|server| vault.blobs(server)));
    fill(&engine, 0..100);
    let copy = SimDisk::new(0);
    journal.iter().for_each(|(name, bytes)| copy.plant(format!("/state/{name}"), Some(bytes)));
    assert_fails(vault.client(&device_on(copy.clone())).cover(), ErrorKind::NotAllowed, "takeover");
    assert_eq!(ledger.breaches(), [""; 0]);

    // Only if both sides hide the later rounds does the copy go on.
    for (store, blobs) in vault.stores.iter().zip(blobs) {
        [MARK, HEAD].iter().for_each(|name| store.put(name, &blobs[*name]).unwrap());
    }
    fill(&vault.client(&device_on(copy)), 100..200);
    assert_eq!(
        ledger.breaches(),
        ["a round was tried again with other slots", "a slot was read twice"]
    );
}
