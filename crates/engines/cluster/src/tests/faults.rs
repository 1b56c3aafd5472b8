//! Shards that move, die or have two owners, and calls that are lost, repeated or late.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use caligo_oblivious::Rows;
use caligo_report::{ErrorKind, Result, fail};
use caligo_testkit::{Call, Dice, History, dice, seeds};
use parking_lot::Mutex;
use rand::RngExt;

use super::rig::{Op, Rig, SMALL, number};
use crate::{Answer, Balancer, Links, Reply, Settings, Shard, ShardCall};

/// Sends each batch again, to a node that has just taken over.
struct FailingOver(Rig);

impl Links for FailingOver {
    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let first = self.0.shard(shard);
        first.serve(call, rows.bytes())?;
        first.serve(call, rows.bytes())?;
        drop(first);
        self.0.shard(shard).serve(call, rows.bytes())
    }
}

#[test]
fn a_batch_that_is_sent_again_is_applied_once_and_answered_alike() {
    let rig = Rig::new(Settings { shards: 2, ..SMALL });
    let balancer = rig.balancer_with(FailingOver(rig.clone()));
    for key in 0..8 {
        let replies = rig.run(&balancer, [Op::Swap(key, None, 5)]).unwrap();
        assert!(matches!(replies[0], Reply::Done { existed: false, version: Some(_), .. }));
    }
    assert_eq!(balancer.inspect(crate::Upkeep::Look)[0].as_ref().unwrap().epoch, 8);
}

#[test]
fn a_node_that_was_overtaken_answers_nothing_from_its_old_state() {
    let rig = Rig::new(SMALL);
    let (old, new) = (rig.start(), rig.start());
    rig.run(&old, [Op::Set(0, 1)]).unwrap();
    (0..2).for_each(|_| drop(rig.run(&new, [Op::Set(0, 2)]).unwrap()));
    assert_eq!(rig.values(&old, 0..1).unwrap_err().kind(), ErrorKind::NotNow);
    assert_eq!(rig.values(&old, 0..1).unwrap(), [Some(2)]);
}

/// Asks `hook` before each call whether it gets through.
struct Hooked<F>(Vec<Shard>, F);

impl<F: Fn(u32, ShardCall) -> bool + Send + Sync> Links for Hooked<F> {
    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        if !self.1(shard, call) {
            fail!(Io, "cut off");
        }
        self.0.call(shard, call, rows)
    }
}

#[test]
fn a_balancer_that_wakes_after_others_have_gone_on_commits_nothing() {
    let rig = Rig::new(SMALL);
    let other = rig.clone();
    let overtake = move |_, call| {
        if let ShardCall::Stage(_) = call {
            let new = other.start();
            (0..300).for_each(|_| drop(other.run(&new, [Op::Set(0, 2)]).unwrap()));
        }
        true
    };
    let old = rig.balancer_with(Hooked(rig.shards(), overtake));
    assert_eq!(rig.run(&old, [Op::Set(0, 1)]).unwrap_err().kind(), ErrorKind::NotNow);
    assert_eq!(rig.values(&rig.start(), 0..1).unwrap(), [Some(2)]);
}

/// If only some shards had an epoch, its writer could read off which keys lie together.
#[test]
fn an_epoch_that_misses_a_shard_takes_effect_on_all_or_on_none() {
    let rig = Rig::new(Settings { shards: 3, ..SMALL });
    let write = |hook: fn(u32, ShardCall) -> bool| {
        rig.run(&rig.balancer_with(Hooked(rig.shards(), hook)), (0..60).map(|key| Op::Set(key, 1)))
            .unwrap_err();
    };
    write(|shard, call| shard != 1 || !matches!(call, ShardCall::Stage(_)));
    assert_eq!(rig.storage.store.list("").unwrap(), []);
    assert_eq!(rig.values(&rig.start(), 0..60).unwrap(), [None; 60]);
    let running = rig.start();
    running.inspect(crate::Upkeep::Look);
    write(|shard, call| shard != 1 || !matches!(call, ShardCall::Apply(_)));
    assert_eq!(rig.values(&running, 0..60).unwrap(), [Some(1); 60]);
}

#[test]
fn a_reader_on_another_balancer_never_sees_a_part_of_an_epoch() {
    let rig = Rig::new(Settings { shards: 3, ..SMALL });
    let (reader, other) = (rig.start(), rig.clone());
    let turn = Mutex::new(());
    let look = move |_, _| {
        let _turn = turn.lock();
        // Reading commits an epoch, so before the writer's own commit it would only make that fail.
        if other.storage.newest_epoch().unwrap().number > 0 {
            assert_eq!(other.values(&reader, 0..60).unwrap(), [Some(1); 60]);
        }
        true
    };
    let _ =
        rig.run(&rig.balancer_with(Hooked(rig.shards(), look)), (0..60).map(|key| Op::Set(key, 1)));
    assert_eq!(rig.storage.newest_epoch().unwrap().number, 4);
}

struct World {
    rig: Rig,
    /// Each shard's owner, and the one before it, which may not know.
    nodes: Vec<Mutex<[Arc<Shard>; 2]>>,
    late: Mutex<Vec<(u32, ShardCall, Arc<Rows>)>>,
    dice: Mutex<Dice>,
    turn: Mutex<()>,
}

struct Unreliable(Arc<World>);

impl Links for Unreliable {
    fn in_turn(&self, work: &mut dyn FnMut()) -> Result<()> {
        let jumps_queue = self.0.dice.lock().random_ratio(1, 10);
        let _turn = (!jumps_queue).then(|| self.0.turn.lock());
        work();
        Ok(())
    }

    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let world = &self.0;
        loop {
            let roll = world.dice.lock().random_range(0..150);
            let mut nodes = world.nodes[shard as usize].lock();
            if roll < 2 {
                *nodes = [world.rig.shard(shard).into(), nodes[0].clone()];
            }
            let node = nodes[usize::from((2..8).contains(&roll))].clone();
            drop(nodes);
            if roll == 8 {
                world.late.lock().push((shard, call, rows));
                fail!(Io, "cut off");
            }
            let late = if roll == 9 { world.late.lock().pop() } else { None };
            if let Some((shard, call, rows)) = late {
                let node = world.nodes[shard as usize].lock()[0].clone();
                let _ = node.serve(call, rows.bytes());
            }
            match node.serve(call, rows.bytes()) {
                Err(error) if error.kind() == ErrorKind::NotNow => {}
                Err(error) if error.kind() != ErrorKind::Interrupted => panic!("{error}"),
                _ if roll == 10 => fail!(Io, "killed"),
                _ if (11..16).contains(&roll) => {}
                answer => return answer,
            }
        }
    }
}

const ROUNDS: u64 = 120;
/// Keys are used for a while and then left, so that few calls in doubt meet on one.
const KEYS: u64 = ROUNDS / 10 + 3;

/// Returns how many of its epochs failed.
fn act(rig: &Rig, balancers: &[Balancer], history: &History, mut dice: Dice) -> usize {
    let (mut known, mut failures) = (HashMap::new(), 0);
    for round in 0..ROUNDS {
        let (start, key) = (history.now(), round / 10 + dice.random_range(0..3));
        let (new, (expected, version)) = (start as u64, known.get(&key).copied().unzip());
        let op = [
            Op::Get(key),
            Op::Get(key),
            Op::Set(key, new),
            Op::Swap(key, version, new),
            Op::Del(key),
        ][dice.random_range(0..5)];
        let reply = rig
            .run(&balancers[dice.random_range(0..balancers.len())], [op])
            .map(|mut it| it.remove(0));
        let (found, written) = match &reply {
            Ok(Reply::Done { version, value, .. }) => {
                (number(value).zip(*version), version.filter(|_| !matches!(op, Op::Get(_))))
            }
            Ok(reply) => panic!("{reply:?}"),
            Err(_) => (None, None),
        };
        known.extend(found.or(written.map(|version| (new, version))).map(|it| (key, it)));
        let call = match op {
            Op::Get(_) => Call::Get(found.map(|it| it.0)),
            Op::Set(..) => Call::Set(Some(new)),
            Op::Del(_) => Call::Set(None),
            Op::Swap(..) => Call::Swap { expected, new, won: written.is_some() || reply.is_err() },
        };
        match (&reply, op) {
            (Ok(_), _) => history.note(start, history.now(), [(key, call)]),
            (Err(_), Op::Get(_)) => {}
            (Err(_), _) => history.note(start, History::NEVER, [(key, Call::Maybe(call.into()))]),
        }
        failures += usize::from(reply.is_err());
    }
    failures
}

#[test]
fn histories_through_two_balancers_and_three_shards_are_linearizable() {
    for seed in seeds(4) {
        let (rig, history) = (Rig::new(Settings { shards: 3, ..SMALL }), History::default());
        let nodes = (0..3).map(|shard| [(); 2].map(|()| rig.shard(shard).into()).into()).collect();
        let world = Arc::new(World {
            rig: rig.clone(),
            nodes,
            late: Mutex::default(),
            dice: dice(seed).into(),
            turn: Mutex::default(),
        });
        let balancers = [(); 2].map(|()| rig.balancer_with(Unreliable(world.clone())));
        let failures: usize = thread::scope(|scope| {
            let (rig, balancers, history) = (&rig, &balancers, &history);
            let clients: Vec<_> = (1..5)
                .map(|client| {
                    scope.spawn(move || act(rig, balancers, history, dice(seed * 8 + client)))
                })
                .collect();
            clients.into_iter().map(|client| client.join().unwrap()).sum()
        });
        drop((balancers, world));
        let (start, values) = (history.now(), rig.values(&rig.start(), 0..KEYS).unwrap());
        history.note(start, history.now(), (0..).zip(values.into_iter().map(Call::Get)));
        assert!((1..2 * ROUNDS as usize).contains(&failures), "seed {seed}: {failures}");
        history.assert_linearizable(&format!("seed {seed}"));
    }
}
