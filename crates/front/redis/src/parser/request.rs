//! The words of one command, in one buffer.

use crate::limits::{Bounds, SPARE_LEN};

/// A command's name and its arguments. From the first word that breaks a bound, none is kept.
#[derive(Default)]
pub struct Request {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
    /// The length of the first word that was not kept.
    cut_len: Option<usize>,
}

impl Request {
    /// How many words were sent, with the name.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether every word was kept.
    pub fn is_whole(&self) -> bool {
        self.cut_len.is_none()
    }

    /// A word that was not kept, or not sent, is empty.
    pub fn word(&self, at: usize) -> &[u8] {
        let Some(&end) = self.ends.get(at) else { return b"" };
        &self.bytes[at.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    /// Whether the word at `at` is `keyword`, in any case.
    pub fn says(&self, at: usize, keyword: &str) -> bool {
        self.word(at).eq_ignore_ascii_case(keyword.as_bytes())
    }

    /// The words that were kept, from `first` on.
    pub fn words_from(&self, first: usize) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (first..self.ends.len()).map(|at| self.word(at))
    }

    /// The lengths of the words that were kept, and of the first that was not.
    pub fn lens(&self) -> impl Iterator<Item = usize> {
        self.words_from(0).map(<[u8]>::len).chain(self.cut_len)
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(SPARE_LEN);
        self.ends.clear();
        self.ends.shrink_to(SPARE_LEN / size_of::<usize>());
        (self.count, self.cut_len) = (0, None);
    }

    /// Reserves nothing: memory is spent only on bytes that have arrived.
    pub(super) fn begin_word(&mut self, len: usize, bounds: &Bounds) {
        self.count += 1;
        let end = self.bytes.len() + len;
        if self.is_whole() && len <= bounds.kept_len && end <= bounds.command_len {
            self.ends.push(end);
        } else {
            self.cut_len.get_or_insert(len);
        }
    }

    pub(super) fn extend_word(&mut self, bytes: &[u8]) {
        if self.is_whole() {
            self.bytes.extend_from_slice(bytes);
        }
    }

    #[cfg(test)]
    pub(super) fn memory(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<usize>()
    }
}
