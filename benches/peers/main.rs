//! Runs the program beside its peers, and prints each figure with its target.
//!
//! `cargo bench` runs all groups, and `cargo bench -- NAME...` some. It needs restic, gocryptfs,
//! CryFS, MinIO, Redis, etcd, GNU time, perf, root, and 25 GiB in the folder for temporary files.

mod audit;
mod backlog;
mod bench;
mod cluster;
mod mount;
mod remote;
mod server;
mod soak;
mod split;
mod sync;
mod time;

use bench::Bench;

type Group = (&'static str, fn(&Bench));

const GROUPS: [Group; 39] = [
    ("paper", sync::paper),
    ("latency", backlog::latency),
    ("backlog", backlog::backlog),
    ("file", sync::large_file),
    ("tree", sync::source_tree),
    ("scale", sync::scale),
    ("open", sync::opening),
    ("mount", mount::beside_peers),
    ("memory", mount::memory),
    ("remote-traffic", remote::traffic),
    ("remote-singles", |bench| remote::latency(bench, 1)),
    ("remote-batches", |bench| remote::latency(bench, 64)),
    ("remote-parallel", remote::parallel),
    ("remote-far", remote::far_batches),
    ("remote-s3", remote::s3),
    ("remote-s3-clients", remote::s3_clients),
    ("remote-files", remote::parallel_files),
    ("remote-memory", remote::memory),
    ("split-small", split::small_blocks),
    ("split-default", split::default_blocks),
    ("split-checksum", split::checksum),
    ("split-memory", split::memory),
    ("cluster-redis", cluster::beside_redis),
    ("cluster-shard", cluster::one_shard),
    ("cluster-plan", cluster::plans),
    ("cluster-scaling", cluster::scaling),
    ("cluster-files", cluster::files),
    ("limits", time::limits),
    ("time-sync", time::sync),
    ("time-remote", time::remote),
    ("time-split", time::split),
    ("time-cluster", time::cluster),
    ("time-share", time::share),
    ("audit", audit::every_mode),
    ("soak-sync", soak::sync),
    ("soak-remote", soak::remote),
    ("soak-split", soak::split),
    ("soak-cluster", soak::cluster),
    ("soak-share", soak::share),
];

fn main() {
    // Some groups run an engine in this process.
    caligo_host::set_up_heap();
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let names = GROUPS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&&**name)), "the groups are {names:?}");
    println!("| work | Caligo | peer | result | target |\n| --- | --- | --- | --- | --- |");
    for (name, group) in GROUPS {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            group(&Bench::new());
        }
    }
}
