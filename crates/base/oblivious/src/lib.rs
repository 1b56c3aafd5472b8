//! constant-time select, swap, sort and compaction
