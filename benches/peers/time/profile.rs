//! Samples all cores with `perf` while a shell line runs, and sorts the samples by kind of work.

use std::fs;

use crate::bench::Bench;

const KERNEL: &str = "ffff";

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Cryptography,
    /// Comparing, sorting and selecting in constant time.
    Oblivious,
    /// Copying, and the kernel's fresh pages.
    Memory,
    Files,
    Network,
    Other,
    Idle,
}

pub const KINDS: [(Work, &str); 7] = [
    (Work::Cryptography, "cryptography"),
    (Work::Oblivious, "oblivious code"),
    (Work::Memory, "memory"),
    (Work::Files, "files"),
    (Work::Network, "network"),
    (Work::Other, "other"),
    (Work::Idle, "idle"),
];

/// The first kind of which a word is in the name of the function that runs.
const PROGRAM_WORDS: [(Work, &str); 3] = [
    (
        Work::Cryptography,
        "aegis blake aes gcm ghash chacha curve25519 caligo_crypto caligo_twoparty",
    ),
    (Work::Oblivious, "caligo_oblivious"),
    (Work::Memory, "memmove memcpy memset malloc _int_free"),
];

/// The same for any function on the kernel's stack.
const KERNEL_WORDS: [(Work, &str); 4] = [
    (Work::Memory, "exc_page_fault munmap madvise exit_mmap"),
    (Work::Network, "tcp_ sock_ net_rx"),
    (Work::Files, "ext4 vfs_ blk_ jbd2 writeback fadvise filp_open iput"),
    (Work::Idle, "do_idle"),
];

pub struct Profile {
    pub seconds: f64,
    pub disk_bytes: u64,
    pub loopback_bytes: u64,
    samples: Vec<Work>,
}

/// `frames` has a line of address and name for each function, the running one first.
fn classify(frames: &str) -> Work {
    let mut frames = frames.lines().map(str::trim_start).filter(|it| !it.is_empty()).peekable();
    let running = frames.peek().copied().unwrap_or_default();
    let (names, kinds) = if running.starts_with(KERNEL) {
        (frames.take_while(|it| it.starts_with(KERNEL)).collect(), &KERNEL_WORDS[..])
    } else {
        (running.to_lowercase(), &PROGRAM_WORDS[..])
    };
    let kind = kinds.iter().find(|(_, words)| words.split(' ').any(|word| names.contains(word)));
    kind.map_or(Work::Other, |(work, _)| *work)
}

fn counter(file: &str, name: &str) -> u64 {
    let text = fs::read_to_string(file).unwrap();
    let line = text.lines().find_map(|line| line.trim_start().strip_prefix(name)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

fn disk_and_loopback_bytes() -> [u64; 2] {
    [counter("/proc/vmstat", "pgpgout") << 10, counter("/proc/net/dev", "lo:")]
}

impl Profile {
    pub fn of(bench: &Bench, line: &str) -> Self {
        fs::write(bench.path("work"), line).unwrap();
        bench.run("sync");
        let before = disk_and_loopback_bytes();
        bench.run(
            "perf record --quiet --all-cpus -g --event cpu-clock --freq 499 --no-buildid --output samples \
             -- env time --format %e --output seconds sh -e work",
        );
        let after = disk_and_loopback_bytes();
        let stacks = bench.run("perf script --input samples --fields ip,sym --no-inline");
        Self {
            seconds: fs::read_to_string(bench.path("seconds")).unwrap().trim().parse().unwrap(),
            disk_bytes: after[0] - before[0],
            loopback_bytes: after[1] - before[1],
            samples: stacks.split_terminator("\n\n").map(classify).collect(),
        }
    }

    /// Its part of the time of all cores.
    pub fn share(&self, work: Work) -> f64 {
        self.samples.iter().filter(|it| **it == work).count() as f64 / self.samples.len() as f64
    }
}
