//! How a shard's memory is divided. It is worked out once and stored, since it rests on floating point.

use std::ops::Range;

use caligo_oblivious::CHUNK_LEN;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::bound::batch_size;

/// Smaller segments need more spare slots, and larger ones more comparisons.
const SEGMENT_SLOTS: u64 = 4096;
const SEGMENT_BYTES: u64 = 256 << 20;
const MIN_SEGMENT_SLOTS: u64 = 1024;
/// The most requests that one sweep of a segment serves.
const MAX_HAND: usize = 512;
const PART_BYTES: usize = 16 << 20;

/// Names a vault, and tells nothing of its key.
pub type VaultId = [u8; 16];

/// A cluster as its nodes know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    /// What the user chose.
    pub settings: Settings,
    /// Whose values it holds.
    pub vault: VaultId,
    pub(crate) segments: usize,
    pub(crate) segment_slots: usize,
    /// How many segments are saved in one blob.
    pub(crate) part_segments: usize,
}

fn largest_hand(settings: &Settings) -> usize {
    MAX_HAND.min(settings.max_batch().next_power_of_two())
}

impl Shape {
    /// Gives each shard the fewest segments that cannot overflow.
    pub fn new(settings: Settings, vault: VaultId) -> Self {
        // An epoch may take its new slots before it frees the old.
        let keys = settings.key_limit() + settings.rule_reserve() + settings.max_batch() as u64;
        let slot_len = (settings.slot_width() * CHUNK_LEN) as u64;
        let most = (SEGMENT_BYTES / slot_len).clamp(MIN_SEGMENT_SLOTS, SEGMENT_SLOTS);
        let fullest = |segments: u64| batch_size(keys, segments * u64::from(settings.shards));
        let (mut too_few, mut segments) = (0, keys);
        while segments - too_few > 1 {
            let middle = too_few.midpoint(segments);
            *(if fullest(middle) <= most { &mut segments } else { &mut too_few }) = middle;
        }
        let segment_slots = (fullest(segments) as usize).next_multiple_of(largest_hand(&settings));
        let part_segments = (PART_BYTES / (segment_slots * slot_len as usize)).max(1);
        Self { settings, vault, segments: segments as usize, segment_slots, part_segments }
    }

    /// What one shard's slots take, in memory and in its snapshot.
    pub fn shard_bytes(&self) -> u64 {
        self.segments as u64 * self.segment_len() as u64
    }

    pub(crate) fn largest_hand(&self) -> usize {
        largest_hand(&self.settings)
    }

    pub(crate) fn segment_len(&self) -> usize {
        self.segment_slots * self.settings.slot_width() * CHUNK_LEN
    }

    /// Which of a shard's bytes are in one part of its snapshot.
    pub(crate) fn part_range(&self, part: usize) -> Range<usize> {
        let [start, end] = [part, part + 1].map(|it| self.segments.min(it * self.part_segments));
        start * self.segment_len()..end * self.segment_len()
    }

    pub(crate) fn parts(&self) -> usize {
        self.segments.div_ceil(self.part_segments)
    }
}
