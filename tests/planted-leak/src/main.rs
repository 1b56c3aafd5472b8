//! A balancer and a shard with a leak planted between them, for Valgrind to find.
//!
//! It marks nothing as secret itself, so a report shows that the product's own marks reach this far.

use std::hint::black_box;
use std::sync::Arc;

use caligo_cluster::{
    Anchors, Answer, Balancer, Links, NodeKey, Settings, Shape, Shard, ShardCall, Storage,
    StoredAnchors,
};
use caligo_oblivious::Rows;
use caligo_report::{Result, Silent};
use caligo_store::MemoryStore;

struct Leaking(Vec<Shard>, String);

impl Links for Leaking {
    fn seat(&self) -> Result<u32> {
        Ok(0)
    }

    fn call(&self, shard: u32, call: ShardCall, rows: Arc<Rows>) -> Result<Answer> {
        if self.1 == "branch" && rows[0][0].0[2] & 2 != 0 {
            println!("the first order is a write");
        }
        let (report, answers) = self.0.call(shard, call, rows)?;
        if self.1 == "address" && matches!(call, ShardCall::Apply(_)) {
            black_box(black_box(&[0u8; 256])[answers[0][1].0[2] as u8 as usize]);
        }
        Ok((report, answers))
    }
}

fn main() {
    let settings = Settings { block_size: 8, blocks: 10, shards: 1, balancers: 1 };
    let (store, key) = (Arc::new(MemoryStore::default()), NodeKey::random());
    let anchors = Arc::new(StoredAnchors::new(store.clone()));
    anchors.advance("shard-0", None, Default::default()).unwrap();
    let storage = Storage {
        store,
        anchors,
        key: key.clone(),
        accepts_loss: false,
        progress: Arc::new(Silent),
    };
    let links = Leaking(
        vec![Shard::new(storage, Shape::new(settings, [0; 16]), 0)],
        std::env::args().nth(1).unwrap(),
    );
    let balancer = Balancer::new(settings, &key, Arc::new(links), Default::default());
    // The second finds what the first has written.
    for _ in 0..2 {
        balancer.exchange(&vec![1; 4 * settings.request_len()], None, 0).unwrap();
    }
}
