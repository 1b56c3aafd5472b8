//! `split` mode. No peer runs here, so the figures for scale are the paper's.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use caligo_crypto::{MasterKey, SumKey, random};
use caligo_host::RealDisk;
use caligo_records::Records;
use caligo_report::Silent;
use caligo_split::{Device, Settings, SplitEngine, Wishes, connect};
use caligo_testkit::records_suite::{id, record};
use caligo_testkit::{Dice, Link, dice, noise};
use rand::RngExt;

use crate::bench::{Bench, MIB, row};
use crate::server::Server;

const FAR: Duration = Duration::from_millis(50);

/// A full vault of the default capacity, on two servers.
struct Vault<'a> {
    bench: &'a Bench,
    master: MasterKey,
    settings: Settings,
    servers: [Server; 2],
    dice: Dice,
}

fn servers(bench: &Bench) -> [Server; 2] {
    ["a", "b"].map(|side| Server::start(bench, "split", &bench.path(side)))
}

fn bytes(links: &[Link; 2]) -> [u64; 2] {
    [Link::bytes_down, Link::bytes_up].map(|count| links.iter().map(count).sum())
}

impl<'a> Vault<'a> {
    fn full(bench: &'a Bench, block_size: Option<u64>) -> Self {
        let settings = Settings::choose(&Wishes { capacity: None, block_size }).unwrap();
        let vault = Self {
            bench,
            master: MasterKey::generate(),
            settings,
            servers: servers(bench),
            dice: dice(0),
        };
        SplitEngine::create(vault.sides(None, None), &vault.master, settings, vault.device())
            .unwrap();
        let (client, value) = (vault.client(None, None), noise(0, settings.block_size as usize));
        for first in (0..settings.blocks).step_by(1024) {
            client
                .put((first..first + 1024).map(|number| record(number, &*value)).collect())
                .unwrap();
        }
        vault
    }

    fn links(&self, round_trip: Duration) -> [Link; 2] {
        self.servers.each_ref().map(|server| server.link(round_trip))
    }

    fn sides(
        &self,
        own: Option<&[Link; 2]>,
        peers: Option<&[Link; 2]>,
    ) -> [Vec<caligo_split::Server>; 2] {
        [0, 1].map(|side| {
            let address = self.servers[side].address();
            let [own, peer] = [own, peers].map(|links| {
                connect(&links.map_or(address.clone(), |it| it[side].reroute(&address)))
            });
            vec![caligo_split::Server { introduction: peer.introduction, ..own }]
        })
    }

    fn device(&self) -> Device {
        Device {
            disk: Arc::new(RealDisk),
            state_dir: self.bench.path("state"),
            give_up_after: Some(Duration::ZERO),
            progress: Arc::new(Silent),
        }
    }

    /// It goes on from the journal of the one before it.
    fn client(&self, own: Option<&[Link; 2]>, peers: Option<&[Link; 2]>) -> SplitEngine {
        let client =
            SplitEngine::new(self.sides(own, peers), &self.master, self.settings, self.device())
                .unwrap();
        client.cover().map(|()| client).unwrap()
    }

    /// Reads or writes random blocks. It returns the seconds that each batch took, sorted.
    fn run(&mut self, client: &SplitEngine, batch: u64, batches: u64) -> Vec<f64> {
        let value = vec![1; self.settings.block_size as usize];
        let time_one = |_| {
            let numbers =
                Vec::from_iter((0..batch).map(|_| self.dice.random_range(0..self.settings.blocks)));
            let start = Instant::now();
            if self.dice.random() {
                assert!(
                    client
                        .get(&Vec::from_iter(numbers.into_iter().map(id)))
                        .unwrap()
                        .iter()
                        .all(Option::is_some)
                );
            } else {
                client
                    .put(numbers.into_iter().map(|number| record(number, &*value)).collect())
                    .unwrap();
            }
            start.elapsed().as_secs_f64()
        };
        let mut times: Vec<_> = (0..batches).map(time_one).collect();
        times.sort_by(f64::total_cmp);
        times
    }

    /// It spans the time from one checkpoint to the next, so it pays for one.
    fn traffic(&mut self, target: f64, paper: &str) {
        let (own, peers) = (self.links(Duration::ZERO), self.links(Duration::ZERO));
        let (client, batch) =
            (self.client(Some(&own), Some(&peers)), self.settings.round_len() as u64);
        let (before, batches) = (bytes(&own), self.settings.checkpoint_interval().div_ceil(batch));
        self.run(&client, batch, batches);
        let (block, accesses) = (u64::from(self.settings.block_size), batch * batches);
        let share = |bytes: u64| bytes as f64 / (accesses * block) as f64;
        let [down, up] = [0, 1].map(|way| share(bytes(&own)[way] - before[way]));
        let between = share(bytes(&peers).iter().sum());
        row(
            &format!("client bytes for each byte, {accesses} accesses of {} KiB", block >> 10),
            format!("{down:.3} down, {up:.3} up; {between:.1} between the servers"),
            paper,
            &format!("{:.3}", down + up),
            &format!("at most {target}"),
            down + up <= target,
        );
    }

    fn far(&mut self) {
        let own = self.links(FAR);
        let (client, batch) = (self.client(Some(&own), None), self.settings.round_len() as u64);
        // Every partition builds a top level in that time.
        let times = self.run(&client, batch, self.settings.blocks / batch);
        let speed = self.settings.limits().capacity as f64 / 1e6 / times.iter().sum::<f64>();
        row(
            &format!("50 ms, batches of {batch}"),
            spread(&times),
            "the paper: 0.8 to 1.6 MB/s",
            &format!("{speed:.1} MB/s"),
            "8",
            speed >= 8.0,
        );
        println!("| 50 ms, single blocks | {} | | | none |", spread(&self.run(&client, 1, 500)));
    }
}

fn spread(sorted: &[f64]) -> String {
    let [median, rare, worst] = [50, 99, 100].map(|it| sorted[(sorted.len() - 1) * it / 100] * 1e3);
    format!("median {median:.0} ms, 99% {rare:.0} ms, slowest of {} {worst:.0} ms", sorted.len())
}

pub fn small_blocks(bench: &Bench) {
    Vault::full(bench, Some(4096)).traffic(2.6, "the paper: 2.6");
}

pub fn default_blocks(bench: &Bench) {
    let mut vault = Vault::full(bench, None);
    vault.traffic(2.4, "the floor: 2");
    vault.far();
}

pub fn checksum(_: &Bench) {
    for block in [4 << 10, 16 << 10] {
        let (key, slots, start) =
            (SumKey::new(random(), block + 28), noise(0, 256 * (block + 28)), Instant::now());
        let passes = (4 << 30) / slots.len();
        for slot in (0..passes).flat_map(|_| slots.chunks(block + 28)) {
            black_box(key.sum(black_box(slot)));
        }
        let speed = (passes * slots.len()) as f64 / 1e9 / start.elapsed().as_secs_f64();
        let work = format!("checksums of {} KiB slots, one core", block >> 10);
        row(
            &work,
            "",
            "the paper: 0.35 on all cores",
            &format!("{speed:.1} GB/s"),
            "3",
            speed >= 3.0,
        );
    }
}

/// The cache fills within a few thousand accesses, so the large vaults show it without being full.
pub fn memory(_: &Bench) {
    for gibibytes in [1, 16, 1024] {
        let bench = Bench::new();
        let servers = servers(&bench);
        let caligo = format!("caligo --vault {},{}", servers[0].line, servers[1].line);
        bench.random_file("file", 1000);
        bench.run(&format!("{caligo} init --capacity {gibibytes}GiB"));
        let most = (gibibytes << 10) * 15 / 10_000 + 150;
        for work in ["put file", "get file out"] {
            let cost = bench.time(&format!("{caligo} {work}"));
            let state = bench.run("du -sb home | cut -f 1").trim().parse::<u64>().unwrap() / MIB;
            row(
                &format!("`{work}` of 1000 MiB, in a vault of {gibibytes} GiB"),
                cost,
                "",
                &format!("{} MiB of memory, {state} MiB of state", cost.peak_mib),
                &format!("each under {most}"),
                cost.peak_mib.max(state) < most,
            );
        }
        bench.run("cmp file out");
    }
}
