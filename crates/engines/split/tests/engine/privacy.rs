//! What one server sees is the same for any accesses, but for their count.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use caligo_audit::Battery;
use caligo_crypto::SumKey;
use caligo_records::{Records, Takeover, Upkeep};
use caligo_split::SplitEngine;
use caligo_split::protocol::{Extra, Fate, LEVELS, Order, Request, encode};
use caligo_testkit::records_suite::{id, record};
use parking_lot::Mutex;

use crate::rig::{SLOT_LEN, Vault, device};

const STORED: u64 = 200;
const STEPS: u64 = 1500;
const PARTITIONS: u64 = 5;
const BINS: u64 = 4;
const FALSE_ALARMS: f64 = 2e-6;
/// A round that reads too few slots downloads fewer, which moves the count by about ten.
const DOWNLOAD_SLACK: usize = 100;

type Workload = fn(&SplitEngine, u64);

const WORKLOADS: [(&str, Workload); 10] = [
    ("a scan", |engine, step| drop(engine.get(&[id(step % STORED)]).unwrap())),
    ("one hot block", |engine, _| drop(engine.get(&[id(7)]).unwrap())),
    ("a few blocks", |engine, step| drop(engine.get(&[id(step % 37)]).unwrap())),
    // Evictions take 36 accesses to go round, so these are in the cache about half of the time.
    ("blocks that are often cached", |engine, step| drop(engine.get(&[id(step % 18)]).unwrap())),
    ("blocks that are mostly cached", |engine, step| drop(engine.get(&[id(step % 9)]).unwrap())),
    ("absent ids", |engine, step| drop(engine.get(&[id(1000 + step % 3)]).unwrap())),
    ("writes", |engine, step| {
        engine.put(vec![record(step % 300, vec![1; step as usize])]).unwrap()
    }),
    ("deletions", |engine, step| engine.delete(&[id(step % STORED)]).unwrap()),
    ("swaps", |engine, step| _ = engine.swap(id(step % 300), None, vec![1]).unwrap()),
    ("cover", |engine, _| engine.cover().unwrap()),
];

/// Each of the client's requests to one server. The parcels between the servers follow from these.
type View = Vec<Request>;

fn record_views(vault: &Vault) -> Arc<[Mutex<View>; 2]> {
    let views = Arc::<[Mutex<View>; 2]>::default();
    let own = views.clone();
    vault.tap(move |message| {
        own[message.server].lock().extend(message.request());
        message.deliver()
    });
    views
}

/// It ends with a takeover.
fn observe(workload: impl Fn(&SplitEngine, u64)) -> [View; 2] {
    let vault = Vault::small();
    assert_eq!(vault.settings.partitions(), PARTITIONS);
    let (views, engine) = (record_views(&vault), vault.filled(&device(), STORED));
    for step in 0..STEPS {
        workload(&engine, step);
        if step % 100 == 90 {
            engine.close().unwrap();
        }
    }
    vault.client(&device()).takeover(Takeover::Lossless).unwrap();
    [0, 1].map(|server| views[server].lock().clone())
}

/// A request without its keys, its bytes, and what follows from the partitions that are read.
fn outline(request: &Request) -> String {
    let nameless = |name: &str| name.split('/').step_by(2).collect::<String>();
    match request {
        Request::Read(reads) => format!(
            "{:?}",
            Vec::from_iter(reads.iter().map(|(name, range)| (nameless(name), range)))
        ),
        Request::Greet(_) => "greet".into(),
        Request::Advance(_, head) => format!("head {}", head.len()),
        Request::Put(_, name, bytes) => format!("{} {}", nameless(name), bytes.len()),
        Request::Sweep(_, needed) => format!("{:?} {}", needed.levels, needed.checkpoint),
        Request::Order(order) => {
            let shuffles = order.parcels[1..].iter().map(|parcel| {
                let picks =
                    Vec::from_iter(parcel.picks.iter().map(|it| (it.level(), it.slots().len())));
                (
                    picks,
                    parcel.slots,
                    if let Extra::Blocks(blocks) = &parcel.extra { blocks.len() } else { 0 },
                )
            });
            let Order { attempt, round, dead, arrivals, .. } = &**order;
            format!("{:?}", (attempt.number, round, dead, &arrivals[1..], Vec::from_iter(shuffles)))
        }
        Request::Finish(finish) => format!(
            "{:?}",
            Vec::from_iter(finish.sums.iter().map(|(level, sums)| (level, sums.len())))
        ),
    }
}

/// What is left to chance in a view, each as a number that should be uniform.
#[derive(Default)]
struct Chances {
    /// For each round of one access: the partition, and how far that is from the last eviction's.
    partitions: Vec<(u64, u64)>,
    read_slots: Vec<u64>,
    kept_slots: Vec<u64>,
    downloads: Vec<u64>,
    has_read_twice: bool,
    has_uneven_read: bool,
}

/// Which of the equal parts of `0..count` has `rank`, if any.
fn bin(rank: usize, count: usize) -> Option<u64> {
    (rank < count / BINS as usize * BINS as usize).then_some(rank as u64 % BINS)
}

fn chances(view: &View) -> Chances {
    let (mut chances, mut unread) = (Chances::default(), HashMap::<_, BTreeSet<u16>>::new());
    let (mut held, mut turn) = (0, 0);
    for request in view {
        let order = match request {
            Request::Order(order) => order,
            Request::Finish(finish) => {
                chances
                    .downloads
                    .extend(finish.downloads.iter().filter_map(|it| bin(*it as usize, held)));
                continue;
            }
            _ => continue,
        };
        let mut counts = BTreeMap::<_, BTreeSet<_>>::new();
        for (number, pick) in order
            .parcels
            .iter()
            .enumerate()
            .flat_map(|(at, it)| it.picks.iter().map(move |pick| (at, pick)))
        {
            let (slots, left) =
                (pick.slots(), unread.get_mut(&(order.generation, pick.level())).unwrap());
            chances.has_read_twice |= !slots.iter().all(|slot| left.contains(slot));
            let first = bin(left.range(..slots[0]).count(), left.len());
            if number > 0 && slots.len() * 4 <= left.len() * 3 {
                let ranks = left.iter().enumerate().filter(|(_, slot)| slots.contains(slot));
                chances.kept_slots.extend(ranks.filter_map(|(rank, _)| bin(rank, left.len())));
            } else if number == 0 && slots.len() < left.len() {
                chances.read_slots.extend(first.filter(|_| slots.len() == 1));
                counts.entry(pick.level() % PARTITIONS).or_default().insert(slots.len());
                left.retain(|slot| !slots.contains(slot));
            }
        }
        chances.has_uneven_read |= counts.values().any(|it| it.len() > 1);
        let partitions =
            BTreeSet::from_iter(order.parcels[0].picks.iter().map(|it| it.level() % PARTITIONS));
        if let [partition] = Vec::from_iter(partitions)[..] {
            chances.partitions.push((partition, (partition + PARTITIONS - turn) % PARTITIONS));
        }
        held = order.arrivals[0].slots as usize;
        turn = (turn + (order.parcels.len() + order.arrivals.len() - 2) as u64) % PARTITIONS;
        for arrival in &order.arrivals {
            if let Fate::Stored(level) = arrival.fate {
                unread.insert((order.generation, level), (0..arrival.slots as u16).collect());
            }
        }
    }
    chances
}

/// The partition of each round of one access. A server sees it only if it has a level there.
fn partitions(views: &[View; 2]) -> Vec<(u64, u64)> {
    let is_order = |request: &&Request| matches!(request, Request::Order(_));
    let mut joined = views[0].clone();
    let orders =
        joined.iter_mut().filter(|it| is_order(&&**it)).zip(views[1].iter().filter(is_order));
    for (own, other) in orders {
        let (Request::Order(own), Request::Order(other)) = (own, other) else { unreachable!() };
        own.parcels[0].picks.extend(other.parcels[0].picks.clone());
        own.arrivals.extend(other.arrivals[1..].iter().copied());
        own.parcels.truncate(1);
    }
    chances(&joined).partitions
}

/// What gives a workload away, compared with the views of another.
fn leaks(views: &[View; 2], others: &[View; 2]) -> BTreeSet<&'static str> {
    let partitions = partitions(views);
    let pairs = partitions.as_chunks().0.iter().map(|[a, b]| a.0 * PARTITIONS + b.0);
    let downloads = |views: &[View; 2]| -> usize {
        views
            .iter()
            .flatten()
            .map(|it| if let Request::Finish(it) = it { it.downloads.len() } else { 0 })
            .sum()
    };
    let mut battery = Battery::new(FALSE_ALARMS);
    battery.never(
        "another count of downloads",
        downloads(views).abs_diff(downloads(others)) > DOWNLOAD_SLACK,
    );
    battery.uniform("uneven partitions", partitions.iter().map(|it| it.0), PARTITIONS);
    battery.uniform(
        "partitions that follow evictions",
        partitions.iter().map(|it| it.1),
        PARTITIONS,
    );
    battery.uniform("related partitions", pairs, PARTITIONS * PARTITIONS);
    for (view, other) in views.iter().zip(others) {
        let chances = chances(view);
        battery.never(
            "other requests or sizes",
            !view.iter().map(outline).eq(other.iter().map(outline)),
        );
        battery.never("a slot read twice", chances.has_read_twice);
        battery.never("a level read more than the others", chances.has_uneven_read);
        battery.uniform("uneven slots", chances.read_slots, BINS);
        battery.uniform("uneven slots in shuffles", chances.kept_slots, BINS);
        battery.uniform("uneven downloads", chances.downloads, BINS);
    }
    assert_eq!(battery.starved(), [].into());
    battery.alarms()
}

#[test]
fn each_server_sees_only_the_count_of_accesses() {
    let first = observe(WORKLOADS[0].1);
    for (name, workload) in WORKLOADS {
        assert_eq!(leaks(&observe(workload), &first), [].into(), "{name}");
    }
}

#[test]
fn planted_leaks_are_caught() {
    let honest = observe(WORKLOADS[1].1);
    let caught = |plant: &dyn Fn(usize, &mut Request)| {
        let mut views = honest.clone();
        views
            .iter_mut()
            .for_each(|view| view.iter_mut().enumerate().for_each(|(at, it)| plant(at, it)));
        leaks(&views, &honest)
    };

    let caching = observe(|engine, step| {
        if step % 50 != 49 {
            WORKLOADS[1].1(engine, step);
        }
    });
    assert!(leaks(&caching, &honest).contains("other requests or sizes"));

    // As if a checkpoint had only the blocks that were written.
    let shorter = |_, request: &mut Request| {
        if let Request::Put(_, _, bytes) = request {
            bytes.pop();
        }
    };
    assert_eq!(caught(&shorter), ["other requests or sizes"].into());

    // As if a block from the cache made the client download the first slot.
    let first_slot = |at: usize, request: &mut Request| {
        if let (Request::Finish(finish), 0) = (request, at % 3) {
            finish.downloads.fill(0);
        }
    };
    assert_eq!(caught(&first_slot), ["uneven downloads"].into());

    // As if a hot block kept its partition.
    let one_partition = |at: usize, request: &mut Request| {
        if let (Request::Order(order), true) = (request, at % 200 < 150) {
            order.parcels[0].picks.retain(|it| it.level() % PARTITIONS == 0);
        }
    };
    assert!(caught(&one_partition).contains("uneven partitions"));

    // As if a block from the cache read a fresh partition, so that only evicted ones read their own.
    let last = std::cell::Cell::new(0);
    let just_evicted = |_, request: &mut Request| {
        let Request::Order(order) = request else { return };
        order.parcels[0].picks.retain(|it| it.level() % PARTITIONS == last.get());
        if let Some(Fate::Stored(level)) = order.arrivals.last().map(|it| it.fate) {
            last.set(level % PARTITIONS);
        }
    };
    assert!(caught(&just_evicted).contains("partitions that follow evictions"));
}

#[test]
fn no_server_is_given_what_the_other_must_keep_from_it() {
    let vault = Vault::small();
    let views = record_views(&vault);
    vault.filled(&device(), STORED);
    let views = [0, 1].map(|server| views[server].lock().clone());
    let orders = |server: usize| {
        views[server]
            .iter()
            .filter_map(|it| if let Request::Order(it) = it { Some(it) } else { None })
    };
    for (server, other) in [(0, 1), (1, 0)] {
        let (seen, blobs) = (encode(&views[server]), vault.blobs(server));
        let others_secret = orders(other).next().unwrap().sum_secret;
        let mut secrets = BTreeSet::from([others_secret]);
        secrets
            .extend(orders(other).flat_map(|it| &it.parcels).map(|it| it.key.0.as_chunks().0[0]));
        let levels =
            blobs.iter().filter(|(name, _)| name.starts_with(LEVELS) && !name.ends_with("sums"));
        let slots = levels.flat_map(|(_, bytes)| bytes.chunks(SLOT_LEN));
        secrets.extend(
            slots.map(|slot| SumKey::new(others_secret, slot.len()).sum(slot).to_le_bytes()),
        );
        assert!(secrets.len() > 100 && seen.array_windows().all(|it| !secrets.contains(it)));
        // The one that shuffles a read last is not the one that is downloaded from.
        for pair in views[server].windows(2) {
            if let [Request::Order(order), Request::Finish(finish)] = pair {
                assert!(
                    finish.downloads.is_empty() || !matches!(order.parcels[0].extra, Extra::Held)
                );
            }
        }
    }
}
