//! A balancer and a shard with a leak planted between them, for Valgrind to find.
//!
//! It marks nothing as secret itself, so a report shows that the product's own marks reach this far.

use std::hint::black_box;
use std::sync::Arc;

use caligo_cluster::{Answer, Balancer, Links, Settings, Shape, Shard, ShardCall, Storage};
use caligo_oblivious::Rows;
use caligo_report::Result;
use caligo_store::MemoryStore;

const SETTINGS: Settings = Settings { block_size: 8, blocks: 10, shards: 1 };

struct Leaking {
    storage: Storage,
    shard: Shard,
    leak: String,
}

fn shard(storage: &Storage) -> Shard {
    Shard::new(storage.clone(), Shape::new(SETTINGS, [0; 16]), 0)
}

fn version(rows: &Rows) -> u64 {
    rows[0][1].0[2]
}

impl Links for Leaking {
    fn call(&self, _: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        let (report, answers) = self.shard.serve(call, rows.bytes())?;
        match (&*self.leak, call) {
            ("branch", ShardCall::Stage(_)) if rows[0][0].0[2] & 2 != 0 => println!("a write"),
            ("address", ShardCall::Apply(_)) => {
                black_box(black_box(&[0u8; 256])[version(&answers) as u8 as usize]);
            }
            ("replayed", ShardCall::Apply(_))
                if version(&shard(&self.storage).serve(call, &[])?.1) != 0 =>
            {
                println!("it existed")
            }
            _ => {}
        }
        Ok((report, answers))
    }
}

fn main() {
    let storage = Storage::scratch(Arc::new(MemoryStore::default())).unwrap();
    let links = Leaking {
        shard: shard(&storage),
        storage: storage.clone(),
        leak: std::env::args().nth(1).unwrap(),
    };
    let balancer = Balancer::new(SETTINGS, storage, Arc::new(links), Default::default());
    // The second finds what the first has written.
    for _ in 0..2 {
        balancer.exchange(&vec![1; 4 * SETTINGS.request_len()], None, 0).unwrap();
    }
}
