//! Rows of equal width, laid out for the kernels.

use std::ops::{Index, IndexMut};
use std::slice::{ChunksExact, ChunksExactMut};

use bytemuck::{Pod, Zeroable};

/// The bytes in a [`Chunk`].
pub const CHUNK_LEN: usize = size_of::<Chunk>();

/// The unit in which rows are moved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Chunk(pub [u64; 4]);

/// A list of rows, each of the same number of chunks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    chunks: Vec<Chunk>,
    width: usize,
}

impl Rows {
    /// `len` rows of `width` chunks.
    pub fn zeroed(len: usize, width: usize) -> Self {
        assert!(width > 0);
        Self { chunks: vec![Chunk::default(); len * width], width }
    }

    /// Like [`zeroed`](Self::zeroed), for rows that are swept again and again. `None` if there is no memory for them.
    pub fn zeroed_for_sweeping(len: usize, width: usize) -> Option<Self> {
        let mut rows = Self::zeroed(0, width);
        rows.chunks.try_reserve_exact(len * width).ok()?;
        crate::memory::ask_for_huge_pages(rows.chunks.spare_capacity_mut());
        rows.resize(len);
        Some(rows)
    }

    /// `None` unless the bytes are whole rows.
    pub fn from_bytes(bytes: &[u8], width: usize) -> Option<Self> {
        bytes.len().is_multiple_of(width * CHUNK_LEN).then(|| {
            let mut rows = Self::zeroed(bytes.len() / (width * CHUNK_LEN), width);
            rows.bytes_mut().copy_from_slice(bytes);
            rows
        })
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.chunks.len() / self.width
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The chunks in each row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Drops the last rows, or adds rows of zeros.
    pub fn resize(&mut self, len: usize) {
        self.chunks.resize(len * self.width, Chunk::default());
    }

    /// Adds whole rows.
    pub fn append(&mut self, rows: &[Chunk]) {
        assert!(rows.len().is_multiple_of(self.width));
        self.chunks.extend_from_slice(rows);
    }

    /// Each row.
    pub fn iter(&self) -> ChunksExact<'_, Chunk> {
        self.chunks.chunks_exact(self.width)
    }

    /// Each row.
    pub fn iter_mut(&mut self) -> ChunksExactMut<'_, Chunk> {
        self.chunks.chunks_exact_mut(self.width)
    }

    /// All the rows, end to end.
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    /// All the rows, end to end.
    pub fn chunks_mut(&mut self) -> &mut [Chunk] {
        &mut self.chunks
    }

    /// All the rows, in this machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.chunks)
    }

    /// All the rows, in this machine's byte order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.chunks)
    }
}

impl FromIterator<Chunk> for Rows {
    /// Rows of one chunk each.
    fn from_iter<I: IntoIterator<Item = Chunk>>(chunks: I) -> Self {
        Self { chunks: chunks.into_iter().collect(), width: 1 }
    }
}

impl Index<usize> for Rows {
    type Output = [Chunk];

    fn index(&self, row: usize) -> &[Chunk] {
        &self.chunks[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Rows {
    fn index_mut(&mut self, row: usize) -> &mut [Chunk] {
        &mut self.chunks[row * self.width..][..self.width]
    }
}
