//! Cluster mode, with every process on this machine and the logs on its disk.

mod load;
mod shard;

use caligo_report::size;
use caligo_testkit::{EtcdServer, RedisServer};
use serde_json::Value;

use crate::bench::{Bench, row};
use crate::server::Server;
pub use load::load_line;
use load::{Served, closed, fill, paced};
pub use shard::one_shard;

const OBJECTS: u64 = 2_000_000;
const OBJECT_SIZE: u64 = 160;
pub const USUAL: (u64, u64) = (OBJECTS, OBJECT_SIZE);
const ROUNDS: usize = 3;

/// Creates the vault of `balancer`, and starts a proxy for it.
pub fn proxy(
    bench: &Bench,
    balancer: &Server,
    (objects, object_size): (u64, u64),
    more: &str,
) -> (Server, u16) {
    bench.run(&format!(
        "caligo --vault {} init --capacity {} --block-size {object_size} {more}",
        balancer.line,
        objects * object_size
    ));
    let mut command = bench.command("caligo");
    command.args(["--vault", &balancer.line, "serve", "redis", "--listen", "127.0.0.1:0"]);
    let server = Server::of(command);
    let port = server.line.rsplit_once(':').unwrap().1.parse().unwrap();
    (server, port)
}

fn median(mut runs: Vec<Served>) -> Served {
    runs.sort_by(|one, other| one.per_second.total_cmp(&other.per_second));
    runs[runs.len() / 2]
}

pub fn beside_redis(bench: &Bench) {
    let (node, redis) =
        (Server::start(bench, "cluster", &bench.path("data")), RedisServer::start());
    let ((_proxy, port), peer_port) = (proxy(bench, &node, USUAL, ""), redis.socket().port());
    closed(bench, port, "get", (50, 200));
    let idle = node.peak_bytes();
    [port, peer_port].into_iter().for_each(|port| fill(port, OBJECTS, OBJECT_SIZE as usize));
    let peer_at = |in_flight| {
        median(
            (0..ROUNDS).map(|_| closed(bench, peer_port, "get", (in_flight, 3_000_000))).collect(),
        )
    };
    let peer = [800, 5000, 50_000]
        .map(peer_at)
        .into_iter()
        .max_by(|one, other| one.per_second.total_cmp(&other.per_second))
        .unwrap();
    for (test, in_flight) in
        [("get", 50), ("get", 10_000), ("get", 40_000), ("set", 40_000), ("get", 60_000)]
    {
        let own = median(
            (0..ROUNDS).map(|_| closed(bench, port, test, (in_flight, 24 * in_flight))).collect(),
        );
        let (work, share) = (
            format!("{test}, {in_flight} in flight"),
            format!("1/{:.1} of Redis", peer.per_second / own.per_second),
        );
        if in_flight != 40_000 {
            println!("| {work} | {own} | Redis: {peer} | {share} | |");
        } else {
            let is_met =
                own.per_second >= (peer.per_second / 15.0).max(92e3) && own.mean_ms < 500.0;
            row(
                &work,
                own,
                format!("Redis: {peer}"),
                &share,
                "1/15, and 92K/s under 500 ms",
                is_met,
            );
        }
    }
    let (times, own) = (
        idle as f64 / (OBJECTS * OBJECT_SIZE) as f64,
        format!("{}; {} with the largest batches", size(idle), size(node.peak_bytes())),
    );
    row(
        "memory of the whole node",
        own,
        "",
        &format!("{times:.2} times its data"),
        "2, plus batches",
        times < 2.0,
    );
    println!(
        "| storage | {} | | | |",
        size(bench.run("du -sb data | cut -f1").trim().parse().unwrap())
    );
    let (line, start) = (node.line.clone(), std::time::Instant::now());
    drop(node);
    let restarted = Server::start(bench, "cluster", &bench.path("data"));
    assert_eq!(line.rsplit('/').next(), restarted.line.rsplit('/').next());
    println!("| start after a kill | {:.1} s | | | |", start.elapsed().as_secs_f64());
}

/// The planned and the measured latency, in milliseconds.
fn plan_and_run(bench: &Bench, (objects, object_size): (u64, u64), throughput: u64) -> [f64; 2] {
    let plan = bench.run(&format!("caligo plan --json --data . --objects {objects} --object-size {object_size} --throughput {throughput} --latency 2s"));
    let plan: Value = serde_json::from_str(&plan).unwrap();
    assert_eq!(plan["is_one_process"], true, "{plan}");
    let data = tempfile::tempdir_in(bench.path(".")).unwrap();
    let node = Server::start(bench, "cluster", data.path());
    let (_proxy, port) = proxy(bench, &node, (objects, object_size), "");
    [plan["latency_seconds"].as_f64().unwrap() * 1e3, paced(port, throughput as f64).mean_ms]
}

pub fn plans(bench: &Bench) {
    for (objects, object_size, throughput) in [
        (OBJECTS, OBJECT_SIZE, 20_000),
        (OBJECTS, OBJECT_SIZE, 80_000),
        (200_000, 160, 100_000),
        (100_000, 2000, 10_000),
        (8_000_000, 32, 20_000),
    ] {
        let rounds = [(); ROUNDS].map(|()| plan_and_run(bench, (objects, object_size), throughput));
        let [planned, mean_ms] = [0, 1].map(|at| {
            let mut times = rounds.map(|round| round[at]);
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        let own = Served { per_second: throughput as f64, mean_ms };
        let error = 100.0 * (planned / own.mean_ms - 1.0);
        row(
            &format!("{objects} of {object_size} B, evenly"),
            own,
            format!("plan: {planned:.0} ms"),
            &format!("{error:+.0}%"),
            "30%",
            error.abs() <= 30.0,
        );
    }
}

/// The nodes share this machine's cores, so only their own time says what they would do apart.
pub fn scaling(bench: &Bench) {
    const IN_FLIGHT: u64 = 50_000;
    const REQUESTS: u64 = 20 * IN_FLIGHT;
    let etcd = EtcdServer::start();
    for shards in [1, 2, 4, 8] {
        let start = |role| {
            let mut command = bench.command("caligo");
            let flags = format!(
                "serve cluster --listen 127.0.0.1:0 --role {role} --etcd {} --data data-{shards} --key-file key-{shards}",
                etcd.socket()
            );
            command.args(flags.split(' '));
            Server::of(command)
        };
        let (balancer, nodes) =
            (start("balancer"), Vec::from_iter((0..shards).map(|_| start("shard"))));
        let (proxy, port) = proxy(bench, &balancer, USUAL, &format!("--shards {shards}"));
        closed(bench, port, "get", (IN_FLIGHT, 2 * IN_FLIGHT));
        let spent = || {
            [
                proxy.cpu_seconds(),
                balancer.cpu_seconds(),
                nodes.iter().map(Server::cpu_seconds).sum::<f64>() / shards as f64,
            ]
        };
        let (before, own, after) =
            (spent(), closed(bench, port, "get", (IN_FLIGHT, REQUESTS)), spent());
        let [proxy, balancer, shard] =
            [0, 1, 2].map(|at| (after[at] - before[at]) * 1e6 / REQUESTS as f64);
        println!(
            "| {shards} shards | {own} | | CPU µs a request: proxy {proxy:.2}, balancer {balancer:.2}, each shard {shard:.2} | |"
        );
    }
}

pub fn files(bench: &Bench) {
    bench.random_file("large", 200);
    let node = Server::start(bench, "cluster", &bench.path("data"));
    let caligo = format!("caligo --vault {}", node.line);
    bench.run(&format!("{caligo} init --capacity 256MiB --block-size 16KiB"));
    let [put, get] =
        ["put large", "get large out"].map(|line| bench.time(&format!("{caligo} {line}")));
    bench.run("cmp large out");
    println!("| 200 MiB in a vault of 256 MiB | put {put}; get {get} | | | |");
}
