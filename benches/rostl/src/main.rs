//! Prints how many reads a second rostl's oblivious map serves, with 2 million values of 160 bytes.

use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use rostl_datastructures::map::UnsortedMap;
use rostl_primitives::traits::{_Cmovbase, Cmov};
use rostl_primitives::{cmov_body, cxchg_body, impl_cmov_for_pod};

const CAPACITY: usize = 2_000_000;
/// An access costs the same however full the map is.
const STORED: u64 = 50_000;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Value([u64; 20]);

impl_cmov_for_pod!(Value);

fn main() {
    let mut map = UnsortedMap::<u64, Value>::new(CAPACITY);
    (1..=STORED).for_each(|key| map.insert(key, Value([key; 20])));
    let (start, mut value) = (Instant::now(), Value::default());
    for key in (1..=STORED).cycle().take(3 * STORED as usize) {
        assert!(map.get(key, &mut value) && value.0[19] == key);
    }
    println!("{}", 3.0 * STORED as f64 / start.elapsed().as_secs_f64());
}
