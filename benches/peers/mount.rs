//! A mounted vault, beside gocryptfs and CryFS. It needs root, to empty the system's cache.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use caligo_testkit::noise;
use serde_json::Value;

use crate::bench::{Bench, MIB, row};

const ROUNDS: usize = 3;
const FRESH: &str =
    "rm -rf home vault cipher cryfs-state; mkdir -p cipher mnt; echo benchmark > secret";

/// Each one's name, how to create it, and how to mount it in the foreground.
const SYSTEMS: [(&str, &str, &str); 3] = [
    ("Caligo", "caligo init --capacity 8GiB", "caligo mount mnt --journal-limit 8GiB"),
    (
        "gocryptfs",
        "gocryptfs -q -init -passfile secret cipher",
        "gocryptfs -q -fg -passfile secret cipher mnt",
    ),
    (
        "CryFS",
        "true",
        "env CRYFS_NO_UPDATE_CHECK=true CRYFS_FRONTEND=noninteractive CRYFS_LOCAL_STATE_DIR=$PWD/cryfs-state cryfs -f cipher mnt < secret",
    ),
];

struct Mounted<'a>(&'a Bench, Child);

impl<'a> Mounted<'a> {
    fn cold(bench: &'a Bench, line: &str) -> Self {
        let mut command = bench.command("sh");
        let mut child = command
            .args(["-c", &format!("exec {line}")])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let device = |name| bench.path(name).metadata().unwrap().dev();
        while device("mnt") == device("") {
            assert!(child.try_wait().unwrap().is_none(), "{line} failed");
            std::thread::sleep(Duration::from_millis(20));
        }
        bench.run("ls mnt; sync; echo 1 > /proc/sys/vm/drop_caches; cat source.tar > /dev/null");
        Self(bench, child)
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        self.0.run("fusermount3 -uz mnt");
        self.1.wait().unwrap();
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn write(bench: &Bench, name: &str, piece: &[u8], pieces: u64, syncs_each: bool) {
    let (mut file, mut piece) = (File::create(bench.path(name)).unwrap(), piece.to_vec());
    for number in 0..pieces {
        // No two blocks are equal, in case a cache could tell.
        piece.chunks_mut(4096).for_each(|page| page[..8].copy_from_slice(&number.to_le_bytes()));
        file.write_all(&piece).unwrap();
        if syncs_each || number + 1 == pieces {
            file.sync_all().unwrap();
        }
    }
}

/// The seconds for each kind of work, each on a fresh mount; and what Caligo had pending after the first.
fn round(bench: &Bench, (name, create, mount): (&str, &str, &str)) -> ([f64; 6], u64) {
    bench.run(&format!("{FRESH}; {create}"));
    let (large, small) = (noise(0, MIB as usize), noise(1, 4096));
    let timed = |work: &dyn Fn()| {
        let _mounted = Mounted::cold(bench, mount);
        seconds(work)
    };
    let synced = timed(&|| write(bench, "mnt/log", &small, 1000, true));
    let status = (name == "Caligo")
        .then(|| serde_json::from_str::<Value>(&bench.run("caligo status --json")).unwrap());
    let written = timed(&|| write(bench, "mnt/large", &large, 512, false));
    let [read, unpacked, listed, removed] = [
        "cat mnt/large > /dev/null",
        "tar -xf source.tar -C mnt",
        "ls -lR mnt/tree > /dev/null",
        "rm -r mnt/tree",
    ]
    .map(|line| timed(&|| drop(bench.run(line))));
    (
        [written, read, unpacked, listed, removed, synced],
        status.map_or(0, |it| it["pending_bytes"].as_u64().unwrap()),
    )
}

pub fn beside_peers(bench: &Bench) {
    let files = bench.source_tree("tree");
    bench.run("tar -cf source.tar tree");
    let rounds: Vec<_> = (0..ROUNDS).map(|_| SYSTEMS.map(|system| round(bench, system))).collect();
    let unpack = format!("Untar {files} source files");
    // The target, and whether it is against the better of the two peers.
    let works = [
        ("Write 512 MiB and fsync", 1.0, false),
        ("Read it cold", 1.0, false),
        (&unpack, 2.0, true),
        ("`ls -lR` them", 2.0, true),
        ("`rm -r` them", 2.0, true),
        ("1,000 pairs of a 4 KiB write and fsync", 0.5, false),
    ];
    for (number, (work, target, against_both)) in works.into_iter().enumerate() {
        let [own, gocryptfs, cryfs] = [0, 1, 2].map(|system| {
            let mut times: Vec<_> = rounds.iter().map(|round| round[system].0[number]).collect();
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        let ratio = if against_both { gocryptfs.min(cryfs) } else { gocryptfs } / own;
        let peers = format!("gocryptfs: {gocryptfs:.2} s; CryFS: {cryfs:.2} s");
        row(
            work,
            format!("{own:.2} s"),
            peers,
            &format!("{ratio:.2} times as fast"),
            &target.to_string(),
            ratio >= target,
        );
    }
    let pending = rounds.iter().map(|round| round[0].1).max().unwrap();
    row(
        "Pending after those pairs",
        format!("{:.1} MiB", pending as f64 / MIB as f64),
        "",
        "",
        "16 MiB",
        pending < 16 * MIB,
    );
}

pub fn memory(bench: &Bench) {
    let (_, create, mount) = SYSTEMS[0];
    bench.run(&format!("{FRESH}; touch source.tar; {create}"));
    let mounted = Mounted::cold(bench, &format!("{mount} --drip-time 1s"));
    let time = seconds(|| write(bench, "mnt/large", &noise(0, MIB as usize), 5120, false));
    let peak = bench.run(&format!("grep VmHWM /proc/{}/status | tr -dc 0-9", mounted.1.id()));
    let peak = peak.parse::<u64>().unwrap() >> 10;
    row(
        "Write 5 GiB to a mount",
        format!("{time:.2} s, {peak} MiB"),
        "",
        "",
        "400 MiB",
        peak < 400,
    );
}
