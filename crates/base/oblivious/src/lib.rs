//! Select, swap, look-up, sort and compaction, whose branches and addresses depend only on lengths.
//!
//! The contents of every row, mask and key are secret. Lengths and widths are public. Large inputs
//! are spread over the threads of the current `rayon` pool.

mod compact;
mod kernel;
mod mask;
mod memory;
mod rows;
mod sort;
mod taint;

pub use compact::Compaction;
pub use kernel::Kernel;
pub use mask::Mask;
pub use memory::Ahead;
pub use rows::{CHUNK_LEN, Chunk, Rows};
pub use sort::Sorting;
pub use taint::{classify, declassify};

/// Less than this many chunks are not worth another thread.
const PARALLEL_CHUNKS: usize = 8 << 10;

fn join(chunks: usize, first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    if chunks >= PARALLEL_CHUNKS {
        rayon::join(first, second);
    } else {
        first();
        second();
    }
}
