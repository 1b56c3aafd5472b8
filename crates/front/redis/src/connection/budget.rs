//! A server-wide allowance of unsent output.
//!
//! Replies are charged once they exist, and never refused. So the budget can be overdrawn by one
//! batch for each connection, and what it bounds is who may start another.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Budget {
    total: usize,
    spent: AtomicUsize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, spent: AtomicUsize::new(0) }
    }

    pub fn has_room(&self) -> bool {
        self.spent.load(Relaxed) < self.total
    }

    pub fn share(&self) -> Share<'_> {
        Share { budget: self, len: 0 }
    }
}

/// One connection's part of the budget, given back when it is dropped.
pub struct Share<'a> {
    budget: &'a Budget,
    len: usize,
}

impl Share<'_> {
    pub fn resize(&mut self, len: usize) {
        if len > self.len {
            self.budget.spent.fetch_add(len - self.len, Relaxed);
        } else if len < self.len {
            self.budget.spent.fetch_sub(self.len - len, Relaxed);
        }
        self.len = len;
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.resize(0);
    }
}
