//! Conformance suites and simulated hardware. Never linked into the product.

mod clock;
mod daemon;
mod disk;
mod etcd;
mod flaky;
mod history;
mod layout;
mod link;
mod local_server;
mod memory_records;
mod minio;
mod mock_s3;
mod plug;
pub mod records_suite;
mod redis;
mod redis_mix;
mod relay;
mod socks;
mod stash;
pub mod store_suite;

use rand::rngs::ChaCha8Rng;
use rand::{Rng, SeedableRng};

pub use clock::FakeClock;
pub use disk::{Fault, SimDisk};
pub use etcd::EtcdServer;
pub use flaky::FlakyStore;
pub use history::{Call, History};
pub use layout::Layout;
pub use link::Link;
pub use local_server::LocalServer;
pub use memory_records::MemoryRecords;
pub use minio::Minio;
pub use mock_s3::{MockS3, Mood};
pub use plug::Plug;
pub use redis::RedisServer;
pub use redis_mix::redis_mix;
pub use socks::{SocksServer, Visit};
pub use stash::StashModel;

/// The generator behind every seeded test.
pub type Dice = ChaCha8Rng;

/// A generator that always gives the same values for one seed.
pub fn dice(seed: u64) -> Dice {
    Dice::seed_from_u64(seed)
}

/// Incompressible bytes that are fixed by `seed`.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    dice(seed).fill_bytes(&mut bytes);
    bytes
}

/// The seeds for a simulation: `0..quick`, or the `FIRST..END` in `CALIGO_SEEDS`.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let Ok(range) = std::env::var("CALIGO_SEEDS") else { return 0..quick };
    let (first, end) = range.split_once("..").expect("CALIGO_SEEDS is FIRST..END");
    first.parse().expect("a first seed")..end.parse().expect("an end seed")
}
