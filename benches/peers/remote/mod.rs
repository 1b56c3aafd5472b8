//! `remote` mode. No peer runs here, so the figures for scale are published ones.

mod rig;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use caligo_records::Records;
use caligo_remote::RemoteEngine;
use caligo_testkit::{Minio, dice};

use crate::bench::{Bench, MIB, ROUNDS, median, row};
use crate::server::Server;
use rig::{BATCH, CALLS, CYCLE, Counting, Vault};

const FAR: Duration = Duration::from_millis(50);
const USUAL_BLOCK: u64 = 16 << 10;

/// Blocks a second, with one thread for each of `clients`, until they have done `blocks` and the
/// merges that those owe.
fn rate(vault: &Vault, clients: &[&RemoteEngine], batch: u64, blocks: u64) -> f64 {
    let (start, begun) = (Instant::now(), AtomicU64::new(0));
    thread::scope(|scope| {
        for (seed, client) in (0..).zip(clients) {
            let (begun, mut dice) = (&begun, dice(seed));
            scope.spawn(move || {
                while begun.fetch_add(batch, Relaxed) < blocks {
                    vault.access(client, &mut dice, batch);
                }
                client.publish().unwrap();
            });
        }
    });
    blocks as f64 / start.elapsed().as_secs_f64()
}

fn warm(client: RemoteEngine) -> RemoteEngine {
    client.cover().and_then(|()| client.publish()).unwrap();
    client
}

pub fn latency(bench: &Bench, batch: u64) {
    let vault = Vault::new(bench, USUAL_BLOCK);
    let server = vault.serve_steady();
    let client = warm(vault.client(Arc::new(Counting(server.store(None)))));
    let (mut dice, start) = (dice(batch), Instant::now());
    let time_one = |_| {
        let (start, _) = (Instant::now(), CALLS.take());
        vault.access(&client, &mut dice, batch);
        (start.elapsed().as_secs_f64() * 1e3, CALLS.take())
    };
    let (mut times, trips): (Vec<_>, Vec<_>) = (0..(CYCLE / batch).max(1024)).map(time_one).unzip();
    let speed = (times.len() as u64 * batch) as f64 / start.elapsed().as_secs_f64();
    times.sort_by(f64::total_cmp);
    let (usual, rare, worst) =
        (times[times.len() / 2], times[times.len() * 999 / 1000], times[times.len() - 1]);
    row(
        &format!("slowest access in a thousand, batches of {batch}"),
        format!(
            "{rare:.1} ms; median {usual:.1} ms; slowest of {} {worst:.1} ms; {speed:.0} blocks/s",
            times.len()
        ),
        "",
        &format!("{:.1} times the median", rare / usual),
        "at most 10",
        rare <= 10.0 * usual,
    );
    let (most, over) = (trips.iter().max().unwrap(), trips.iter().filter(|it| **it > 3).count());
    let mean = f64::from(trips.iter().sum::<u32>()) / trips.len() as f64;
    let own = format!("mean {mean:.3}; {over} of {} took over 3", trips.len());
    row(
        &format!("round trips, batches of {batch}"),
        own,
        "the paper: 19",
        &format!("at most {most}"),
        "at most 4",
        *most <= 4,
    );
}

pub fn traffic(bench: &Bench) {
    let vault = Vault::new(bench, USUAL_BLOCK);
    let server = vault.serve_steady();
    let link = server.link(Duration::ZERO);
    let client = warm(vault.client(server.store(Some(&link))));
    let (up, down) = (link.bytes_up(), link.bytes_down());
    rate(&vault, &[&client], BATCH, CYCLE);
    let [up, down] = [link.bytes_up() - up, link.bytes_down() - down]
        .map(|it| it as f64 / (CYCLE * USUAL_BLOCK) as f64);
    let own = format!("{down:.1} down, {up:.1} up");
    row(
        "bytes on the wire for each byte accessed",
        own,
        "Path ORAM: 128",
        &format!("{:.1}", up + down),
        "at most 64",
        up + down <= 64.0,
    );
}

pub fn parallel(bench: &Bench) {
    let vault = Vault::new(bench, USUAL_BLOCK);
    let server = vault.serve_steady();
    let link = server.link(FAR);
    let clients: Vec<_> = (0..16).map(|_| warm(vault.client(server.store(Some(&link))))).collect();
    // A whole cycle would take one client 40 minutes. It waits only for round trips.
    let one = rate(&vault, &[&clients[0]], 1, 200);
    let all = rate(&vault, &clients.iter().collect::<Vec<_>>(), 1, CYCLE);
    let result = format!("{:.1} times", all / one);
    row(
        "50 ms, single blocks, 16 clients",
        format!("{all:.1} blocks/s"),
        format!("one client: {one:.1}"),
        &result,
        "8",
        all >= 8.0 * one,
    );
}

pub fn far_batches(bench: &Bench) {
    let vault = Vault::new(bench, 4096);
    let server = vault.serve_steady();
    let link = server.link(FAR);
    let client = warm(vault.client(server.store(Some(&link))));
    let [serial, overlapped] =
        [1, 4].map(|in_flight| rate(&vault, &vec![&client; in_flight], BATCH, CYCLE));
    let own = format!("one client with 4 batches in flight; with 1: {serial:.0}");
    row(
        "50 ms, batches of 4 KiB blocks",
        own,
        "ConcurORAM: 65",
        &format!("{overlapped:.0} blocks/s"),
        "650",
        overlapped >= 650.0,
    );
}

fn exports(minio: &Minio) -> String {
    minio.variables().iter().map(|(name, value)| format!("export {name}={value}; ")).collect()
}

pub fn s3(bench: &Bench) {
    let minio = Minio::start();
    bench.random_file("file", 16);
    let (mut puts, mut gets) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let caligo = format!(
            "{}caligo --vault {}",
            exports(&minio),
            minio.location(&format!("new-{round}"))
        );
        bench.run(&format!("{caligo} init --mode remote"));
        puts.push(bench.time(&format!("{caligo} put file")));
        gets.push(bench.time(&format!("{caligo} get file out")));
        bench.run("cmp file out; rm out");
    }
    for (work, cost) in [("put", median(puts)), ("get", median(gets))] {
        let speed = (16 * MIB) as f64 / 1e6 / cost.seconds;
        row(
            &format!("{work} of 16 MiB, new vault, MinIO"),
            cost,
            "UtahFS: 0.3 to 1.0 MB/s",
            &format!("{speed:.1} MB/s"),
            "5",
            speed >= 5.0,
        );
    }
}

pub fn s3_clients(bench: &Bench) {
    let (minio, vault) = (Minio::start(), Vault::new(bench, USUAL_BLOCK));
    for count in [1, 2, 4, 8, 16] {
        let rates = [(1, 512), (BATCH, 4096)].map(|(batch, blocks)| {
            let store = || minio.store(&format!("scale-{count}-{batch}"));
            vault.create(&*store());
            rate(&vault, &[&vault.client(store())], BATCH, 1024);
            let clients: Vec<_> = (0..count).map(|_| warm(vault.client(store()))).collect();
            rate(&vault, &clients.iter().collect::<Vec<_>>(), batch, blocks)
        });
        println!(
            "| {count} clients on MinIO, young vault | single blocks: {:.0}/s | | batches: {:.0} blocks/s | none |",
            rates[0], rates[1]
        );
    }
}

/// Section 7 of the paper: ten files of 512 KB are written at once, and then hashed at once.
pub fn parallel_files(bench: &Bench) {
    bench.random_file("noise", 5);
    bench.run("mkdir in; split -d -n 10 noise in/; truncate -s 512000 in/*");
    for milliseconds in [0, 40, 160] {
        let server = Server::start(bench, "store", &bench.path(&format!("data-{milliseconds}")));
        let link = server.link(Duration::from_millis(milliseconds));
        let line = server.line.replace(
            &format!(":{}/", server.address().port()),
            &format!(":{}/", link.socket().port()),
        );
        let caligo = format!("caligo --vault {line}");
        bench.run(&format!("{caligo} init --mode remote --block-size 4k"));
        let mounted = |work: &str| {
            let timed = format!("start=$(date +%s%N); {work}; echo $(($(date +%s%N) - start))");
            let script = format!(
                "mkdir -p mnt; {caligo} mount mnt >&2 & until mountpoint -q mnt; do sleep 0.05; done; trap 'fusermount3 -u mnt; wait' EXIT; {timed}"
            );
            5120.0 / (bench.run(&script).trim().parse::<f64>().unwrap() / 1e9)
        };
        let written =
            mounted("ls in | xargs -P 10 -I @ dd if=in/@ of=mnt/@ bs=64k conv=fsync status=none");
        let read = mounted(
            "ls in | xargs -P 10 -I @ sha256sum mnt/@ > sums; sed s/mnt/in/ sums | sha256sum --check --quiet",
        );
        println!(
            "| ten files at once in a mount, {milliseconds} ms | write {written:.0} KB/s | | read {read:.0} KB/s | none |"
        );
    }
}

pub fn memory(bench: &Bench) {
    const MEMORY: u64 = 64;
    let server = Server::start(bench, "store", &bench.path("data"));
    let caligo = format!("caligo --vault {} --memory {MEMORY}MiB", server.line);
    bench.random_file("file", 10 * MEMORY);
    bench.run(&format!("{caligo} init --mode remote --capacity {}MiB", 10 * MEMORY + 16));
    for work in ["put file", "get file out", "check"] {
        let cost = bench.time(&format!("{caligo} {work}"));
        let (work, most) =
            (format!("`{work}` of {} MiB with `--memory {MEMORY}MiB`", 10 * MEMORY), MEMORY + 150);
        row(
            &work,
            cost,
            "",
            &format!("{} MiB", cost.peak_mib),
            &format!("at most {most}"),
            cost.peak_mib <= most,
        );
    }
    bench.run("cmp file out");
}
