//! What this machine can do at best.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::thread;
use std::time::Instant;

use caligo_crypto::{MasterKey, Nonce};
use caligo_testkit::noise;
use rustix::fs::OFlags;

use crate::bench::{Bench, MIB, figure};

const CHUNK: usize = MIB as usize;
const PAGE: usize = 4096;

/// Bytes a second.
pub struct Machine {
    pub disk: f64,
    pub loopback: f64,
}

/// Bytes a second in the best of three runs.
fn rate(bytes: usize, mut work: impl FnMut()) -> f64 {
    let run = |_| {
        let start = Instant::now();
        work();
        bytes as f64 / start.elapsed().as_secs_f64()
    };
    (0..3).map(run).fold(0.0, f64::max)
}

fn chunk_rate(chunks: usize, mut work: impl FnMut()) -> f64 {
    rate(chunks * CHUNK, || (0..chunks).for_each(|_| work()))
}

/// Past the cache, so that it is the device's rate and not the kernel's.
fn disk(bench: &Bench) -> f64 {
    const WRITE: usize = 16 * CHUNK;
    const WRITES: usize = 32;
    let bytes = noise(0, WRITE + PAGE);
    let aligned = &bytes[bytes.as_ptr().align_offset(PAGE)..][..WRITE];
    rate(WRITES * WRITE, || {
        let mut options = File::options();
        options.write(true).create_new(true).custom_flags(OFlags::DIRECT.bits() as i32);
        let mut file = options.open(bench.path("probe")).unwrap();
        fs::remove_file(bench.path("probe")).unwrap();
        (0..WRITES).for_each(|_| file.write_all(aligned).unwrap());
        file.sync_all().unwrap();
    })
}

fn sync_seconds(bench: &Bench) -> f64 {
    let file = File::create(bench.path("probe")).unwrap();
    let append = |page: u64| {
        file.write_all_at(&[1; PAGE], page * PAGE as u64).and_then(|()| file.sync_data()).unwrap()
    };
    let mut pages = 0..;
    1.0 / rate(200, || pages.by_ref().take(200).for_each(append))
}

fn loopback() -> f64 {
    const CHUNKS: usize = 1024;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut sender = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let (mut receiver, _) = listener.accept().unwrap();
    let (sent, mut received) = (vec![1; CHUNK], vec![1; CHUNK]);
    rate(CHUNKS * CHUNK, || {
        thread::scope(|scope| {
            scope.spawn(|| (0..CHUNKS).for_each(|_| sender.write_all(&sent).unwrap()));
            (0..CHUNKS).for_each(|_| receiver.read_exact(&mut received).unwrap());
        })
    })
}

impl Machine {
    pub fn measure(bench: &Bench) -> Self {
        Self { disk: disk(bench), loopback: loopback() }
    }
}

pub fn print_limits(bench: &Bench) {
    let (key, mut chunk) = (MasterKey::generate(), noise(0, CHUNK));
    let (seal, prf) = (key.seal_key("benchmark"), key.prf_key("benchmark"));
    let (from, mut to) = (vec![1_u8; 256 * CHUNK], vec![2; 256 * CHUNK]);
    let rates = [
        (
            "AEGIS-256X2, one core",
            chunk_rate(1024, || seal.seal_in_place(Nonce::random(), &[], &mut chunk)),
        ),
        ("BLAKE3, one core", chunk_rate(1024, || _ = black_box(prf.digest(&chunk)))),
        ("Copying memory, one core", rate(to.len(), || black_box(&mut to).copy_from_slice(&from))),
        (
            "Filling fresh memory, one core",
            rate(to.len(), || drop(black_box(vec![1_u8; 256 * CHUNK]))),
        ),
        ("Writing to the disk", disk(bench)),
        ("TCP on loopback", loopback()),
    ];
    rates.iter().for_each(|(work, rate)| figure(work, format!("{:.1} GB/s", rate / 1e9)));
    figure("Appending a page and syncing it", format!("{:.2} ms", sync_seconds(bench) * 1e3));
}
