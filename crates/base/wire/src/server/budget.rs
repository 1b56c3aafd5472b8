//! A server-wide allowance of bytes in memory. Who finds it spent waits, in order of arrival.

use parking_lot::{Condvar, Mutex};

/// Up to this much is free, so that small calls never queue behind large ones. The limit on
/// connections bounds their sum.
pub const SMALL_LEN: usize = 256 << 10;

pub struct Budget {
    total: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    leased: usize,
    next_ticket: u64,
    now_serving: u64,
}

/// A share of the bytes in flight, given back when it is dropped.
pub struct Lease<'a> {
    budget: &'a Budget,
    len: usize,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        Self { total, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Who asks for more than there is gets all of it.
    pub fn lease(&self, len: usize) -> Lease<'_> {
        if len <= SMALL_LEN {
            return Lease { budget: self, len: 0 };
        }
        let (len, mut state) = (len.min(self.total), self.state.lock());
        let ticket = state.next_ticket;
        state.next_ticket += 1;
        while state.now_serving != ticket || len > self.total - state.leased {
            self.changed.wait(&mut state);
        }
        state.now_serving += 1;
        state.leased += len;
        self.changed.notify_all();
        Lease { budget: self, len }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        if self.len > 0 {
            self.budget.state.lock().leased -= self.len;
            self.budget.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_large_lease_waits_for_room_and_a_small_one_does_not() {
        let budget = Budget::new(3 << 20);
        let first = budget.lease(2 << 20);
        thread::scope(|scope| {
            let second = scope.spawn(|| budget.lease(9 << 20).len);
            while budget.state.lock().next_ticket < 2 {
                thread::yield_now();
            }
            drop(budget.lease(SMALL_LEN));
            assert_eq!(budget.state.lock().leased, 2 << 20);
            drop(first);
            assert_eq!(second.join().unwrap(), 3 << 20);
        });
        assert_eq!(budget.state.lock().leased, 0);
    }
}
