//! Where each mode's time goes, and how far that is from the machine's limits.

mod machine;
mod profile;

use caligo_report::size;

use crate::bench::Bench;
use crate::cluster;
use crate::server::Server;
use machine::Machine;
use profile::{KINDS, Profile, Work};

pub fn limits(bench: &Bench) {
    machine::print_limits(bench);
}

/// The floor is the longest of three times: what the cryptography and the oblivious code took of all
/// cores, and what the machine needs at best for the disk's bytes, and for loopback's.
fn report(bench: &Bench, machine: &Machine, work: &str, line: &str) {
    let profile = Profile::of(bench, line);
    let shares = KINDS.map(|(kind, name)| format!("{name} {:.0}%", 100.0 * profile.share(kind)));
    let floors = [
        (profile.share(Work::Cryptography) + profile.share(Work::Oblivious)) * profile.seconds,
        profile.disk_bytes as f64 / machine.disk,
        profile.loopback_bytes as f64 / machine.loopback,
    ];
    let [cores, disk, loopback] = floors;
    println!(
        "| {work} | {:.2} s: {} | cores {cores:.2} s; disk {disk:.2} s for {}; loopback {loopback:.2} s for {} | {:.1} times the floor | |",
        profile.seconds,
        shares.join(", "),
        size(profile.disk_bytes),
        size(profile.loopback_bytes),
        profile.seconds / floors.into_iter().fold(0.0, f64::max),
    );
}

fn put_and_get(bench: &Bench, mode: &str, caligo: &str, mebibytes: u64) {
    let machine = Machine::measure(bench);
    bench.random_file("file", mebibytes);
    for (verb, line) in [("put", "put file"), ("get", "get file out")] {
        let work = format!("{mode}: `{verb}` {mebibytes} MiB");
        report(bench, &machine, &work, &format!("{caligo} {line}"));
    }
    bench.run("cmp file out");
}

fn in_new_vault(bench: &Bench, mode: &str, location: &str, mebibytes: u64) {
    let caligo = format!("caligo --vault {location}");
    bench.run(&format!("{caligo} init --mode {mode} --capacity 2GiB"));
    put_and_get(bench, mode, &caligo, mebibytes);
}

pub fn sync(bench: &Bench) {
    in_new_vault(bench, "sync", "vault", 1024);
}

pub fn remote(bench: &Bench) {
    let server = Server::start(bench, "store", &bench.path("data"));
    in_new_vault(bench, "remote", &server.line, 128);
}

pub fn split(bench: &Bench) {
    let [one, other] = ["a", "b"].map(|side| Server::start(bench, "split", &bench.path(side)));
    in_new_vault(bench, "split", &format!("{},{}", one.line, other.line), 256);
}

pub fn cluster(bench: &Bench) {
    let (machine, node) =
        (Machine::measure(bench), Server::start(bench, "cluster", &bench.path("data")));
    let (_proxy, port) = cluster::proxy(bench, &node, cluster::USUAL, "");
    bench.run(&cluster::load_line(port, "get", (40_000, 80_000)));
    let line = cluster::load_line(port, "get", (40_000, 1_000_000));
    report(bench, &machine, "cluster: a million `GET`", &line);
}

pub fn share(bench: &Bench) {
    let start = |name, flags: &str| {
        Server::start(bench, &format!("share --open {flags}"), &bench.path(name))
    };
    let first = start("first", "--first --blocks 1048576 --block-size 64KiB");
    let second = start("second", &format!("--peer {}", first.line));
    let caligo = "env -u CALIGO_VAULT -u CALIGO_PASSPHRASE caligo share";
    bench.run(&format!("{caligo} join {}", second.line));
    put_and_get(bench, "share", caligo, 4);
}
